#!/usr/bin/env python3
"""Tries `onpar record` and `diagnose` on a GPU with examples/train.py. It needs PyTorch, and takes a few minutes.

faults    plants five faults, and checks that each is named first
overhead  times a compute-bound job with and without the recorder, interleaved, and holds the recorder's step split
          against the PyTorch profiler's in the same process
"""

import argparse
import contextlib
import gzip
import json
import re
import statistics
import subprocess
import sys
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from measure import ROOT

TRAIN = [sys.executable, str(ROOT / "examples/train.py")]
TWO_RANKS = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", *TRAIN[1:]]
COMPUTE_BOUND = [*TRAIN, "--width=4096", "--layers=2", "--steps=240", "--serial-copy"]
BUSY_CPU = ["taskset", "-c", "1", "sh", "-c", "while :; do :; done"]
BUSY_GPU = "import torch; x = torch.ones(4096, 4096, device='cuda')\nwhile True: (x @ x).sum().item()"
PARTS = ["compute_ms", "exposed_comm_ms", "exposed_transfer_ms", "idle_ms"]


@contextlib.contextmanager
def beside(command: list[str] | None) -> Iterator[None]:
    with subprocess.Popen(command or ["true"]) as process:
        try:
            yield
        finally:
            process.kill()


class Trial:
    def __init__(self, onpar: str, folder: Path) -> None:
        self.onpar, self.folder = onpar, folder

    def record(self, name: str, job: list[str], *flags: str) -> Path:
        command = [self.onpar, "record", "-o", str(self.folder / name), *flags, "--", *job]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True, timeout=120)
        return self.folder / name

    def diagnose(self, *arguments: str | Path) -> Any:
        command: list[str | Path] = [self.onpar, "diagnose", *arguments, "--json"]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)

    def faults(self) -> bool:
        healthy = self.record("healthy", [*TRAIN, "--steps=500"])
        two_ranks = self.record("two-ranks", [*TWO_RANKS, "--steps=150", "--layers=2"])
        short = [*TRAIN, "--steps=300"]
        cases = [
            ("serial-copy", [*TRAIN, "--steps=450", "--serial-copy"], None, "step.exposed-transfer"),
            ("one-core", ["taskset", "-c", "1", *short], BUSY_CPU, "sampled.cpu-wait"),
            ("launch-blocking", ["env", "CUDA_LAUNCH_BLOCKING=1", *short], None, "runtime.debug-variables"),
            ("shared-gpu", short, [sys.executable, "-c", BUSY_GPU], "sampled.shared-gpu"),
            (
                "slow-protocol",
                ["env", "NCCL_PROTO=LL", *TWO_RANKS, "--steps=15", "--layers=2"],
                None,
                "runtime.nccl-overrides",
            ),
        ]
        met = True
        for name, job, neighbour, wanted in cases:
            with beside(neighbour):
                run = self.record(name, job)
            result = self.diagnose(run, "--reference", two_ranks if name == "slow-protocol" else healthy)
            chain: Any = next(iter(result["diagnose"]["chains"]), {"symptoms": [], "signal": None, "settings": []})
            named = [link["id"] for link in [*chain["symptoms"][:1], chain["signal"], *chain["settings"][:1]] if link]
            print(f"{name:16} {' <- '.join(named)}: {result['summary']}", flush=True)
            met &= wanted in named
        return met

    def overhead(self, pairs: int = 3) -> bool:
        trace = self.folder / "profiler.json"
        slower: dict[bool, list[float]] = {False: [], True: []}
        for pair in range(pairs):
            plain = re.findall(r"\(ms\): ([\d.]+)", subprocess.check_output(COMPUTE_BOUND, text=True))
            job = [*COMPUTE_BOUND, f"--profile={trace}"] if pair == 0 else COMPUTE_BOUND
            steps = steps_of(self.record(f"overhead{pair}", job, "--timeline-at=12s", "--timeline-for=2s"))
            for inside, ratios in slower.items():
                # The same steps on both sides, since the clock falls as the GPU warms up.
                chosen = [index for index, (_, where) in enumerate(steps) if where == inside and index >= 20]
                ratios.append(
                    sum(steps[index][0] for index in chosen) / sum(float(plain[index]) for index in chosen) - 1
                )
            print(
                f"pair {pair}: {slower[False][-1]:+.2%} outside the window, {slower[True][-1]:+.2%} inside", flush=True
            )
        outside, within = (statistics.mean(ratios) for ratios in slower.values())
        print(f"mean: {outside:+.2%} outside and {within:+.2%} inside; the targets are 1% and 3%")
        return self.splits_agree(self.folder / "overhead0", trace) and outside < 0.01 and within < 0.03

    def splits_agree(self, run: Path, trace: Path) -> bool:
        ours, theirs = (self.diagnose(path)["diagnose"]["run"]["step"] for path in (run, trace))
        for key in ["mean_ms", *PARTS]:
            print(f"{key:20} recorder {ours[key]:7.2f}  profiler {theirs[key]:7.2f}")
        worst = max(abs(ours[key] - theirs[key]) for key in PARTS) / theirs["mean_ms"]
        print(f"the parts agree to {worst:.1%} of the step; the target is 3%")
        return bool(worst <= 0.03)


def steps_of(run: Path) -> list[tuple[float, bool]]:
    """Each step's time, and whether it ended inside the timeline's window."""
    timeline = json.loads(gzip.decompress(next(run.rglob("timeline.json.gz")).read_bytes()))
    opens = timeline["baseTimeNanoseconds"] / 1e9
    closes = opens + timeline["traceEvents"][-1]["ts"] / 1e6
    lines = re.findall(r"^(\S+) .*\(ms\): ([\d.]+)", next(run.rglob("output.log")).read_text(), re.M)
    return [(float(ms), opens < datetime.fromisoformat(stamp).timestamp() <= closes) for stamp, ms in lines]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="a new folder for the recordings")
    parser.add_argument("parts", nargs="*", default=["faults", "overhead"])
    parser.add_argument("--onpar", default=str(ROOT / "build/onpar"))
    arguments = parser.parse_args()
    trial = Trial(arguments.onpar, arguments.folder)
    results = [getattr(trial, part)() for part in arguments.parts]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
