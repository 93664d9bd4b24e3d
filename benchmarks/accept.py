#!/usr/bin/env python3
"""Times the judging, reporting and signing of 1,024 simulated nodes, beside `onpar audit` on their snapshots alone.

usage: accept.py [--build build]

The simulation in tests/accept leaves a pack with five planted faults. `onpar accept --resume` then has nothing to
launch, and judges all of it again. It also times the prolog. Exits 1 if a target is missed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import ROOT, interleave

REPEATS = 3
MOST_SECONDS = 30
MOST_MEMORY_MB = 1000
MOST_PROLOG_SECONDS = 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    build = parser.parse_args().build.resolve()
    onpar = str(build / "onpar")

    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        simulation = [build / "tests/accept_test", "--gtest_filter=Cluster.AThousand*"]
        subprocess.run(simulation, env=os.environ | {"ONPAR_SIMULATED_PACK": "pack"}, check=True, capture_output=True)
        subprocess.run([onpar, "keygen", "-o", "ours"], check=True, capture_output=True)
        Path("spec.toml").write_text("version = 1\n")
        prolog = (ROOT / "packaging/slurm/prolog").read_text()
        Path("prolog").write_text(prolog.replace("/usr/local/bin/onpar", onpar).replace("/var/log/onpar", folder))
        resume = ["accept", "spec.toml", "--on", "slurm", "-o", "pack", "--resume", "--sign", "ours.key", "--json"]
        commands = {
            "accept": ["env", "PATH=/none", onpar, *resume],  # So that no Slurm could be asked for nodes.
            "audit": [onpar, "audit", "pack/evidence/snapshots", "--json"],
            "verify": [onpar, "verify", "pack", "--key", "ours.pub"],
            "prolog": ["sh", "prolog"],
        }
        runs = interleave(commands, REPEATS)
        sizes = {path.name: path.stat().st_size / 1e6 for path in Path("pack").rglob("*") if path.is_file()}
        pack_mb = sum(path.stat().st_size for path in Path("pack").rglob("*") if path.is_file()) / 1e6

    figures = json.loads(runs["accept"][0].output)["accept"]
    drained = [row["node"] for row in figures["drain"]]
    if drained != ["gpu0007", "gpu0012", "gpu0053"] or not runs["verify"][0].output.startswith(b"VERIFIED"):
        print(f"onpar did not give the planted nodes in a pack that verifies: {drained}")
        return 1

    network = figures["network"]
    print(f"{len(figures['nodes'])} nodes, {network['jobs']} tests of the fabric in {network['rounds']} rounds")
    print(f"the pack has {pack_mb:.0f} MB, and its report {sizes['report.html']:.1f} MB")
    print(f"median of {REPEATS}\n{'':8}{'s':>7}{'CPU s':>7}{'peak MB':>9}")
    seconds = {name: statistics.median(run.seconds for run in repeats) for name, repeats in runs.items()}
    cpu = {name: statistics.median(run.cpu_seconds for run in repeats) for name, repeats in runs.items()}
    memory = {name: max(run.memory_mb for run in repeats) for name, repeats in runs.items()}
    for name in runs:
        print(f"{name:8}{seconds[name]:7.2f}{cpu[name]:7.2f}{memory[name]:9.0f}")
    print(f"accept takes {cpu['accept'] / cpu['audit']:.1f} times the audit's CPU time")
    print(f"the targets are {MOST_SECONDS} s and {MOST_MEMORY_MB} MB, and {MOST_PROLOG_SECONDS} s for the prolog")
    is_fast = seconds["accept"] < MOST_SECONDS and seconds["prolog"] < MOST_PROLOG_SECONDS
    return 0 if is_fast and memory["accept"] < MOST_MEMORY_MB else 1


if __name__ == "__main__":
    sys.exit(main())
