#!/usr/bin/env python3
"""Times a live `onpar audit`, and an audit of 1,000 snapshots beside gzip inflating the same files.

usage: audit.py [--onpar build/onpar] [--nodes 1000]

The snapshots are copies of hgx-h100.json.gz, a constructed 8-GPU node with a job and a window. The last has another
BIOS, so the right finding shows that all were compared. Exits 1 if a target is missed.
"""

import argparse
import gzip
import json
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from measure import ROOT, Run, interleave

REPEATS = 3
MOST_LIVE_SECONDS = 1
MOST_SECONDS_A_THOUSAND = 10
MOST_MEMORY_MB = 500


def write_fleet(folder: Path, nodes: int) -> list[str]:
    model = gzip.decompress((Path(__file__).parent / "hgx-h100.json.gz").read_bytes())
    paths = [folder / f"gpu{node:04}.json.gz" for node in range(nodes)]
    for path in paths:
        text = model.replace(b'"name": "node"', f'"name": "{path.name[:-8]}"'.encode(), 1)
        path.write_bytes(gzip.compress(text.replace(b"1.6.7", b"1.4.0") if path == paths[-1] else text, 1))
    return [str(path) for path in paths]


def seconds(runs: list[Run]) -> float:
    return statistics.median(run.seconds for run in runs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--onpar", default=str(ROOT / "build/onpar"))
    parser.add_argument("--nodes", type=int, default=1000)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        commands = {
            "live": [arguments.onpar, "audit", "--json"],
            "fleet": [arguments.onpar, "audit", folder, "--json"],
            "gzip -t": ["gzip", "-t", *write_fleet(Path(folder), arguments.nodes)],
        }
        if shutil.which("nvidia-smi"):
            commands["nvidia-smi -q"] = ["nvidia-smi", "-q"]
        runs = interleave(commands, REPEATS)

    findings = json.loads(runs["fleet"][0].output)["findings"]
    alarms = [(finding["id"], finding["subject"]) for finding in findings if finding["status"] in ("fail", "warn")]
    if alarms != [("parity.differs", f"gpu{arguments.nodes - 1:04}")]:
        print(f"onpar did not find just the odd node: {alarms}")
        return 1

    print(f"{arguments.nodes} nodes, median of {REPEATS}\n{'':14}{'s':>7}{'CPU s':>7}{'peak MB':>9}")
    cpu = {name: statistics.median(run.cpu_seconds for run in repeats) for name, repeats in runs.items()}
    memory = {name: max(run.memory_mb for run in repeats) for name, repeats in runs.items()}
    for name, repeats in runs.items():
        print(f"{name:14}{seconds(repeats):7.2f}{cpu[name]:7.2f}{memory[name]:9.0f}")
    print(f"the fleet takes {cpu['fleet'] / cpu['gzip -t']:.1f} times gzip's CPU time")
    most_seconds = MOST_SECONDS_A_THOUSAND * arguments.nodes / 1000
    print(f"the targets are {MOST_LIVE_SECONDS} s live, and {most_seconds:g} s and {MOST_MEMORY_MB} MB for the fleet")
    is_fast = seconds(runs["live"]) < MOST_LIVE_SECONDS and seconds(runs["fleet"]) < most_seconds
    return 0 if is_fast and memory["fleet"] < MOST_MEMORY_MB else 1


if __name__ == "__main__":
    sys.exit(main())
