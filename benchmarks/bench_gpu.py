#!/usr/bin/env python3
"""Runs `onpar bench` on a real GPU, beside nvbandwidth, PyTorch and nccl-tests, and holds it to its targets.

usage: bench_gpu.py [--onpar build/onpar] [--nvbandwidth FILE] [--nccl-tests FOLDER] [--only PART,...]

The parts are suite, transfers, products and collectives. nccl-tests must be built with MPI=1. Everything runs on GPU 0,
in pairs with its peer; collectives have two ranks on that GPU. A target is held against the pairs' mean ratio. Exits 1
if one is missed or a peer is missing.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

from pairs import LEAST_PAIRS, Figures, Pairs, Series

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


def spread(values: list[float]) -> str:
    return f"{1 - min(values) / max(values):.2%} ({', '.join(f'{value:.2f}' for value in values)})"


class Comparison:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.misses = 0
        self.nccl = ""  # The file that onpar found, which nccl-tests is given too.

    def onpar(self, *words: str) -> tuple[dict[str, Any], Figures, float]:
        output, seconds = timed([self.arguments.onpar, "bench", "--devices", "0", "--json", *words])
        document = json.loads(output)
        return document, {test["id"]: test["value"] for test in document["bench"]["tests"]}, seconds

    def expect(self, is_met: bool, what: str, found: str | Series, target: str) -> None:
        self.misses += not is_met
        print(f"{'ok    ' if is_met else 'MISSED'} {what:32}{found}; target: {target}", flush=True)

    def suite(self) -> None:
        document, _, seconds = self.onpar()
        print(json.dumps(document["environment"]), document["summary"], sep="\n")
        self.expect(seconds < 60, "the default suite", f"{seconds:.1f} s", "under 60")
        read = next(test for test in document["bench"]["tests"] if test["id"] == "gpu.memory.read")
        share = read["value"] / read["ceiling"]
        self.expect(share >= 0.9, "gpu.memory.read", f"{share:.1%} of the data sheet", "90%")

    def nvbandwidth(self, *tests: str) -> tuple[list[float], float]:
        output, seconds = timed([self.arguments.nvbandwidth, "-t", *tests])
        sums = dict(re.findall(r"^SUM (\S+) ([\d.]+)", output, re.M))
        return [float(sums[test]) for test in tests], seconds

    def our_transfers(self) -> Figures:
        _, figures, seconds = self.onpar("gpu.transfer.pinned", "gpu.memory.copy")
        return figures | {"seconds": seconds}

    def their_transfers(self) -> Figures:
        (h2d, d2h, with_d2h, local), seconds = self.nvbandwidth(
            "host_to_device_memcpy_ce",
            "device_to_host_memcpy_ce",
            "host_to_device_bidirectional_memcpy_ce",
            "device_local_copy",
        )
        # It reports one direction of a two-way test, and counts a copy's bytes once. The second run is not timed.
        (with_h2d,), _ = self.nvbandwidth("device_to_host_bidirectional_memcpy_ce")
        return {
            "gpu.transfer.pinned.h2d": h2d,
            "gpu.transfer.pinned.d2h": d2h,
            "gpu.transfer.pinned.both": with_d2h + with_h2d,
            "gpu.memory.copy": 2 * local,
            "seconds": seconds,
        }

    def transfers(self) -> None:
        compared = Pairs(self.our_transfers, self.their_transfers).add(self.arguments.transfer_pairs).series
        seconds = compared.pop("seconds")
        for name, series in compared.items():
            self.expect(series.ratio() >= 0.99, name, series, "0.99 of nvbandwidth")
        self.expect(seconds.ratio() <= 1 / 3, "those four, s", seconds, "a third")

        runs = [self.onpar("gpu.memory", "gpu.transfer.pinned")[1] for _ in range(5)]
        for name in BANDWIDTHS:
            values = [run[name] for run in runs]
            self.expect(min(values) >= 0.99 * max(values), name, f"five runs spread over {spread(values)}", "1%")
            if name in compared:
                # A shared host changes by the second, so only runs in turns tell its spread from onpar's.
                for program, paired in (("onpar", compared[name].ours), ("nvbandwidth", compared[name].theirs)):
                    print(f"{'':39}in the first five pairs, {program}: {spread(paired[:5])}")

    def products(self) -> None:
        pairs = Pairs(
            lambda: self.onpar("gpu.matmul.bf16", "gpu.matmul.fp8")[1],
            lambda: json.loads(timed([sys.executable, "-c", TORCH_PRODUCTS])[0]),
        )
        for name, series in pairs.add(LEAST_PAIRS).series.items():
            self.expect(series.ratio() >= 0.98, name, series, "0.98 of PyTorch")

    def our_collective(self, name: str) -> Figures:
        bench = self.onpar(f"nccl.{name}", "--ranks-per-gpu=2", "--sizes=64M")[0]["bench"]
        self.nccl = next(each["path"] for each in bench["libraries"] if each["name"] == "nccl")
        return {name: bench["collectives"][0]["rows"][0]["time_us"] / 1e3}

    def their_collective(self, name: str) -> Figures:
        variables = ["NCCL_SOCKET_IFNAME=lo", "NCCL_IB_DISABLE=1", "NCCL_TESTS_DEVICE=0", f"LD_PRELOAD={self.nccl}"]
        program = [f"{self.arguments.nccl_tests}/{name}_perf", "-b", "64M", "-e", "64M"]
        first, second = (["-np", "1", "env", f"NCCL_HOSTID=rank-{rank}", *variables, *program] for rank in (0, 1))
        as_root = ["--allow-run-as-root"] if os.geteuid() == 0 else []
        output, _ = timed(["mpirun", *as_root, "--bind-to", "none", *first, ":", *second])
        row = next(line.split() for line in output.splitlines() if line.split()[:1] == [str(COLLECTIVE_BYTES)])
        # The bandwidth has only two decimals, and the time has six digits.
        return {name: float(row[5]) / 1e3}

    def collectives(self) -> None:
        """Over sockets a run can be a tenth off the next. The time goes to whichever ratio is least sure."""
        until = time.monotonic() + self.arguments.collective_seconds
        compared = {
            name: Pairs(partial(self.our_collective, name), partial(self.their_collective, name)).add(5)
            for name in self.arguments.collectives.split(",")
        }
        while time.monotonic() < until:
            name = max(compared, key=lambda each: compared[each].reach())
            # So that a run that is cut short still leaves its figures.
            print(f"{'so far':7}{name:32}{compared[name].add().series[name]}", file=sys.stderr)
        for name, pairs in compared.items():
            series = pairs.series[name]
            self.expect(0.95 <= series.ratio() <= 1.05, f"{name} at 64 MiB, ms", series, "0.95 to 1.05 of nccl-tests")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--onpar", default=str(Path(__file__).parent.parent / "build/onpar"))
    parser.add_argument("--nvbandwidth", default="nvbandwidth")
    parser.add_argument("--nccl-tests", default="nccl-tests/build")
    parser.add_argument("--only", default="suite,transfers,products,collectives")
    parser.add_argument("--collectives", default=",".join(COLLECTIVES))
    parser.add_argument("--transfer-pairs", type=int, default=9, choices=range(5, 100), metavar="5..99")
    parser.add_argument("--collective-seconds", type=float, default=420)
    comparison = Comparison(parser.parse_args())

    parts = {
        "suite": comparison.suite,
        "transfers": comparison.transfers,
        "products": comparison.products,
        "collectives": comparison.collectives,
    }
    print(f"{'':39}{'onpar':>10}{'peer':>10}   ratio, with its 95% interval")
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
