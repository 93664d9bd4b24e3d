#!/usr/bin/env python3
"""Runs `onpar bench` on a real GPU, beside nvbandwidth, PyTorch and nccl-tests, and holds it to its targets.

usage: bench_gpu.py [--onpar build/onpar] [--nvbandwidth FILE] [--nccl-tests FOLDER] [--only PART,...]

The parts are suite, transfers, products and collectives. nccl-tests must be built with MPI=1. Everything runs on GPU 0,
in turns with its peer; collectives have two ranks on that GPU. Exits 1 if a target is missed or a peer is missing.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

Figures = dict[str, float]

COLLECTIVES = ["all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce", "alltoall", "sendrecv"]
COLLECTIVE_BYTES = 64 << 20
BANDWIDTHS = [f"gpu.memory.{name}" for name in ("read", "write", "copy", "triad")] + [
    f"gpu.transfer.pinned.{way}" for way in ("h2d", "d2h", "both")
]

# The same shapes, data and pauses as onpar's. It is a process of its own, so that the GPU is idle afterwards.
TORCH_PRODUCTS = """
import json, statistics, time, torch

def tflops(product, repeats):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(500_000)  # Keeps the cost of launching out of the time.
    start.record()
    for _ in range(repeats):
        product()
    end.record()
    end.synchronize()
    return 2 * 8192**3 * repeats / start.elapsed_time(end) / 1e9

def for_seconds(seconds, sample):
    until, values = time.monotonic() + seconds, []
    while time.monotonic() < until:
        values.append(sample())
    return statistics.median(values)

a, b = (torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16) for _ in range(2))
a8, b8, one = a.to(torch.float8_e4m3fn), b.to(torch.float8_e4m3fn), torch.ones((), device="cuda")
figures = {}
for name, product, repeats in (
    ("bf16", lambda: torch.matmul(a, b.T), 1),
    ("fp8", lambda: torch._scaled_mm(a8, b8.T, one, one, out_dtype=torch.bfloat16), 2),
):
    tflops(product, 3)
    figures[f"gpu.matmul.{name}.burst"] = for_seconds(0.3, lambda: time.sleep(0.012) or tflops(product, repeats))
    for_seconds(0.7, lambda: tflops(product, 32 * repeats))
    figures[f"gpu.matmul.{name}.sustained"] = for_seconds(1, lambda: tflops(product, 32 * repeats))
print(json.dumps(figures))
"""


def timed(command: list[str]) -> tuple[str, float]:
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{command[0]} exited with {done.returncode}: {(done.stderr or done.stdout)[:1000]}")
    return done.stdout, time.perf_counter() - start


def listed(values: list[float]) -> str:
    return ", ".join(f"{value:.2f}" for value in values)


class Comparison:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.misses = 0

    def onpar(self, *words: str) -> tuple[dict[str, Any], Figures, float]:
        output, seconds = timed([self.arguments.onpar, "bench", "--devices", "0", "--json", *words])
        document = json.loads(output)
        return document, {test["id"]: test["value"] for test in document["bench"]["tests"]}, seconds

    def hold(self, what: str, ours: float, theirs: float, least: float = 0, most: float = float("inf")) -> None:
        is_met = least <= ours / theirs <= most
        self.misses += not is_met
        target = f"{least:.0%} to {most:.0%}" if least and most < 10 else f"{least:.0%}+" if least else f"to {most:.0%}"
        print(f"{what:52}{ours:10.2f}{theirs:10.2f}{ours / theirs:9.1%}  {target:12}{'' if is_met else 'MISSED'}")

    def suite(self) -> None:
        document, figures, seconds = self.onpar()
        print(json.dumps(document["environment"]), document["summary"], sep="\n")
        self.hold("the default suite, s", seconds, 60, most=1)
        read = next(test for test in document["bench"]["tests"] if test["id"] == "gpu.memory.read")
        self.hold("gpu.memory.read against the data sheet", figures["gpu.memory.read"], read["ceiling"], least=0.9)

    def nvbandwidth(self, *tests: str) -> tuple[Figures, float]:
        output, seconds = timed([self.arguments.nvbandwidth, "-t", *tests])
        return {name: float(value) for name, value in re.findall(r"^SUM (\S+) ([\d.]+)", output, re.M)}, seconds

    def transfers(self) -> None:
        h2d, d2h, local = "host_to_device_memcpy_ce", "device_to_host_memcpy_ce", "device_local_copy"
        with_d2h, with_h2d = "host_to_device_bidirectional_memcpy_ce", "device_to_host_bidirectional_memcpy_ce"
        ours, theirs = defaultdict(list), defaultdict(list)
        for repeat in range(5):
            _, figures, seconds = self.onpar("gpu.memory", "gpu.transfer")
            for name, value in {**figures, "all": seconds}.items():
                ours[name].append(value)
            if repeat % 2 == 0:
                figures, seconds = self.nvbandwidth(h2d, d2h, with_d2h, local)
                for name, value in {**figures, "same": seconds}.items():
                    theirs[name].append(value)
                ours["same"].append(self.onpar("gpu.transfer.pinned", "gpu.memory.copy")[2])
        theirs[with_h2d].append(self.nvbandwidth(with_h2d)[0][with_h2d])

        our, their = ({name: statistics.median(each) for name, each in side.items()} for side in (ours, theirs))
        self.hold("host to GPU against nvbandwidth", our["gpu.transfer.pinned.h2d"], their[h2d], least=0.99)
        self.hold("GPU to host", our["gpu.transfer.pinned.d2h"], their[d2h], least=0.99)
        self.hold("both ways", our["gpu.transfer.pinned.both"], their[with_d2h] + their[with_h2d], least=0.99)
        self.hold("local copy, reads plus writes", our["gpu.memory.copy"], 2 * their[local], least=0.99)
        self.hold("those four, s", our["same"], their["same"], most=1 / 3)
        print(f"{'all of gpu.memory and gpu.transfer, s':52}{our['all']:10.2f}")
        for name in BANDWIDTHS:
            self.hold(f"{name}, lowest and highest of five", min(ours[name]), max(ours[name]), least=0.99)
        for name, values in theirs.items():
            print(f"  nvbandwidth's {name}: {listed(values)}")

    def products(self) -> None:
        ours, theirs = [], []
        for _ in range(self.arguments.repeats):
            ours.append(self.onpar("gpu.matmul.bf16", "gpu.matmul.fp8")[1])
            theirs.append(json.loads(timed([sys.executable, "-c", TORCH_PRODUCTS])[0]))
        for name in ours[0]:
            our, their = (statistics.median(run[name] for run in side) for side in (ours, theirs))
            self.hold(f"{name} against PyTorch", our, their, least=0.98)

    def nccl_tests(self, collective: str, library: str) -> float:
        variables = ["NCCL_SOCKET_IFNAME=lo", "NCCL_IB_DISABLE=1", "NCCL_TESTS_DEVICE=0", f"LD_PRELOAD={library}"]
        program = [f"{self.arguments.nccl_tests}/{collective}_perf", "-b", "64M", "-e", "64M"]
        first, second = (["-np", "1", "env", f"NCCL_HOSTID=rank-{rank}", *variables, *program] for rank in (0, 1))
        as_root = ["--allow-run-as-root"] if os.geteuid() == 0 else []
        output, _ = timed(["mpirun", *as_root, "--bind-to", "none", *first, ":", *second])
        row = next(line.split() for line in output.splitlines() if line.split()[:1] == [str(COLLECTIVE_BYTES)])
        # The bandwidth has only two decimals, and the time has six digits.
        return float(row[5]) / 1e3

    def collectives(self) -> None:
        names = self.arguments.collectives.split(",")
        ours, theirs = defaultdict(list), defaultdict(list)
        for _ in range(self.arguments.repeats):
            document, _, _ = self.onpar(*(f"nccl.{name}" for name in names), "--ranks-per-gpu=2", "--sizes=64M")
            library = next(each["path"] for each in document["bench"]["libraries"] if each["name"] == "nccl")
            for run in document["bench"]["collectives"]:
                ours[run["collective"]].append(run["rows"][0]["time_us"] / 1e3)
                theirs[run["collective"]].append(self.nccl_tests(run["collective"], library))
        for name in names:
            our, their = statistics.median(ours[name]), statistics.median(theirs[name])
            self.hold(f"{name} at 64 MiB against nccl-tests, ms", our, their, least=0.95, most=1.05)
            print(f"  onpar: {listed(ours[name])}; nccl-tests: {listed(theirs[name])}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--onpar", default=str(Path(__file__).parent.parent / "build/onpar"))
    parser.add_argument("--nvbandwidth", default="nvbandwidth")
    parser.add_argument("--nccl-tests", default="nccl-tests/build")
    parser.add_argument("--only", default="suite,transfers,products,collectives")
    parser.add_argument("--collectives", default=",".join(COLLECTIVES))
    parser.add_argument("--repeats", type=int, default=3, help="of products and collectives")
    comparison = Comparison(parser.parse_args())

    parts = {
        "suite": comparison.suite,
        "transfers": comparison.transfers,
        "products": comparison.products,
        "collectives": comparison.collectives,
    }
    print(f"{'':52}{'onpar':>10}{'peer':>10}{'ratio':>9}  target")
    for name in comparison.arguments.only.split(","):
        try:
            parts[name]()
        except (OSError, RuntimeError) as failure:
            comparison.misses += 1
            print(f"{name} could not be compared: {failure}")
        sys.stdout.flush()
    return 1 if comparison.misses else 0


if __name__ == "__main__":
    sys.exit(main())
