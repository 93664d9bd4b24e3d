"""Runs a command and reports what it took."""

import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    memory_mb: float  # Of the largest process.
    output: bytes


def measure(command: list[str]) -> Run:
    # GNU time forks the command, so that the peak does not start from this interpreter's own.
    with tempfile.NamedTemporaryFile("r") as usage:
        start = time.perf_counter()
        done = subprocess.run(
            ["time", "-qf", "%U %S %M", "-o", usage.name, *command], stdout=subprocess.PIPE, check=False
        )
        seconds = time.perf_counter() - start
        user, system, kibibytes = map(float, usage.read().split())
    return Run(seconds, user + system, kibibytes * 1024 / 1e6, done.stdout)


def interleave(commands: dict[str, list[str]], repeats: int) -> dict[str, list[Run]]:
    runs: dict[str, list[Run]] = {name: [] for name in commands}
    for _ in range(repeats):
        for name, command in commands.items():
            runs[name].append(measure(command))
    return runs
