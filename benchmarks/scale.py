#!/usr/bin/env python3
"""Times each command that reads files, and each way to show its result, at a usual size and at ten times that.

usage: scale.py [--onpar PROGRAM] [KIND...]
Exits 1 if ten times the input takes over 20 times the CPU time or the memory.
"""

import argparse
import datetime
import os
import random
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import inputs
from audit import write_fleet
from hang_simulation import Call, Job
from large_traces import write_job, write_names
from measure import ROOT, Run, measure

MOST_GROWTH = 20
LEAST_SECONDS = 0.02  # GNU time counts in hundredths.
START = datetime.datetime(2026, 1, 1)


def ranks(folder: Path, count: int) -> list[str]:
    write_job(ROOT / "tests/recordings/ddp+slow-rank", folder, count)
    return ["diagnose", str(folder)]


def kernels(folder: Path, count: int) -> list[str]:
    write_names(folder / "run.json", count, 12)
    write_names(folder / "good.json", count, 10)
    return ["diagnose", str(folder / "run.json"), "--reference", str(folder / "good.json")]


def steps(folder: Path, count: int) -> list[str]:
    inputs.log_of(inputs.megatron)(folder, count)
    return ["diagnose", str(folder), "--reference-step", "450ms"]


def restarts(folder: Path, count: int) -> list[str]:
    for start in range(count):
        lines = [f" successfully loaded checkpoint from /ckpt at iteration {start * 150}\n"]
        for step in range(1, 201):
            time = START + datetime.timedelta(seconds=start * 3000 + step * 10)
            lines.append(f" [{time}] iteration {start * 150 + step}/ 900000 | ")
            lines.append(f"elapsed time per iteration (ms): {random.gauss(10000, 20):.1f} | lm loss: 2.1 |\n")
        lines.append(f"srun: error: Node failure on gpu{start % 64:03}\n")
        (folder / f"slurm-{1000 + start}.out").write_text("".join(lines))
    return ["diagnose", str(folder), "--gpus", "512", "--price", "2"]


def timeouts(folder: Path, count: int) -> list[str]:
    with (folder / "job.log").open("w") as log:
        for rank in range(1, count):
            lead = f"[rank{rank}]:[E626 06:24:44.903881913 ProcessGroupNCCL.cpp:616]"
            log.write(
                f"{lead} [Rank {rank}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=808, "
                "OpType=ALLREDUCE, NumelIn=98, NumelOut=98, Timeout(ms)=600000) ran for 600020 milliseconds\n"
                f"{lead} [PG ID 0 PG GUID 0(default_pg) Rank {rank}] Exception (either an error or timeout) detected "
                "by watchdog at work: 808, last enqueued NCCL work: 811, last completed NCCL work: 807.\n"
            )
    return ["diagnose", str(folder)]


def dumps(folder: Path, count: int) -> list[str]:
    job, calls = Job(1, 1, count, 1), 200 * [Call("0", "all_reduce", 4096)]
    (folder / "trace_rank_0").write_bytes(job.dump(0, calls[:-1], 199, False))
    (folder / "trace_rank_1").write_bytes(job.dump(1, calls, 199, False))
    for rank in range(2, count):
        os.link(folder / "trace_rank_1", folder / f"trace_rank_{rank}")
    return ["diagnose", str(folder)]


def pairs(folder: Path, count: int) -> list[str]:
    nodes = round((2 * count) ** 0.5)
    with (folder / "pairs.csv").open("w") as table:
        table.write("node_a,node_b,busbw_GBps,collective\n")
        for first in range(nodes):
            speed = 40 if first == 0 else 90
            table.writelines(
                f"n{first},n{to},{random.gauss(speed, 0.5):.1f},alltoall\n" for to in range(first + 1, nodes)
            )
    return ["diagnose", str(folder)]


def stacks(folder: Path, count: int) -> list[str]:
    lines = (
        f"python;main;f{line % 997};g{line};{'do_numa_page' if line % 3 else 'memcpy'} 9\n" for line in range(count)
    )
    (folder / "cpu.folded").write_text("".join(lines))
    return ["diagnose", str(folder)]


def nodes(folder: Path, count: int) -> list[str]:
    write_fleet(folder, count)
    return ["audit", str(folder)]


KINDS: dict[Callable[[Path, int], list[str]], int] = {
    ranks: 128,
    kernels: 2_000,
    steps: 100_000,
    restarts: 100,
    timeouts: 4_096,
    dumps: 512,
    pairs: 50_000,
    stacks: 50_000,
    nodes: 100,
}


def time_outputs(onpar: str, call: list[str], out: Path) -> dict[str, Run]:
    result, certificate, key = (str(out / name) for name in ("result.json", "certificate.json", "ours"))
    measure([onpar, "keygen", "-o", key])
    commands = {
        "text": call,
        "json": [*call, "--json", "-o", result],
        **{form: [*call, "--format", form] for form in ("prometheus", "junit") if call[0] == "audit"},
        "html": ["report", result, "-o", str(out / "report.html")],
        "markdown": ["report", result, "--format", "markdown"],
        "sign": ["sign", result, "--key", key + ".key", "-o", certificate],
        "verify": ["verify", certificate, "--key", key + ".pub"],
        "diff": ["diff", result, certificate, "--key", key + ".pub"],
    }
    return {name: measure([onpar, *command]) for name, command in commands.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--onpar", default=str(ROOT / "build/onpar"))
    parser.add_argument("kinds", nargs="*")
    options = parser.parse_args()
    random.seed(0)
    missed = False
    for write, size in KINDS.items():
        if options.kinds and write.__name__ not in options.kinds:
            continue
        runs = []
        for count in (size, 10 * size):
            with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as out:
                runs.append(time_outputs(options.onpar, write(Path(folder), count), Path(out)))
        print(f"{size:,} and {10 * size:,} {write.__name__}")
        for name, usual in runs[0].items():
            large = runs[1][name]
            growth = max(large.cpu_seconds / max(usual.cpu_seconds, LEAST_SECONDS), large.memory_mb / usual.memory_mb)
            problem = "no output" if not large.output else "MISSED" if growth > MOST_GROWTH else ""
            missed |= bool(problem)
            print(
                f"  {name:11}{usual.seconds:7.3f} s{large.seconds:7.3f} s"
                f"{usual.memory_mb:6.0f} MB{large.memory_mb:6.0f} MB{len(large.output):11,} bytes  {problem}",
                flush=True,
            )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
