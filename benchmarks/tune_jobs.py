#!/usr/bin/env python3
"""Holds `onpar tune job` against torch.compile alone and against hand-tuned twins: tune_jobs.py FOLDER [PART...]

search    Tunes each unedited job with every tier allowed. They run side by side, and take turns on the GPU.
time      Times each job plain, compiled, as its twin and under launch.sh, by the lines that the job prints. All warm
          up side by side and are stopped, and then each has the machine to itself.

$ONLY names the jobs to run. It needs about 16 cores and 80 GB on the GPU, and exits 1 if a target is missed.
"""

import contextlib
import json
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from measure import ROOT

ONPAR = os.environ.get("ONPAR") or shutil.which("onpar") or str(ROOT / "build/onpar")
TWO_RANKS = "-m torch.distributed.run --standalone --nproc-per-node=2"
STEP_LINE = re.compile(r"^iter (\d+)|^Epoch: \[0\]\[ *(\d+)")
WAYS = ("plain", "compiled", "twin", "tuned")
JOBS_AT_A_TIME = 3


@dataclass
class Job:
    command: str
    twin: str = "--twin"
    is_held_out: bool = False  # Written after the tuner was finished.
    warm_steps: int = 8


JOBS = {
    "gpt": Job(
        "gpt.py --steps 20000", "--bf16 --sdpa --fused --vocab 50304 --pin --log-every 10 --compile reduce-overhead"
    ),
    "resnet": Job(
        "resnet.py --steps 20000 --bs 64",
        "--workers 14 --pin --nosync --bf16 --benchmark --gpu-normalize --channels-last",
    ),
    "trainer": Job("trainer.py"),
    "lightning": Job("lightning_vit.py"),
    "lora": Job("lora.py --steps 20000 --batch 4 --no-tf32", "--tf32 --bf16 --fused --compile"),
    "unet": Job(
        "unet.py --steps 20000 --batch 24 --no-bf16", "--tf32 --bf16 --sdpa --channels-last --fused --compile --graphs"
    ),
    "generate": Job("generating.py", warm_steps=4),
    "ddp": Job(f"{TWO_RANKS} accumulating.py", warm_steps=4),
    "small-gpt": Job("small_gpt.py"),
    "convnext": Job("timm_finetune.py", is_held_out=True),
    "bert": Job("bert_classifier.py", is_held_out=True),
    "towers": Job("contrastive.py", is_held_out=True),
}


def command_of(job: Job, more: str = "") -> list[str]:
    return [sys.executable, *job.command.split(), *more.split()]


def search(folder: Path, name: str) -> None:
    flags = ["--allow", "sampling", "--memory", str(folder / f"{name}.db"), "-o", str(folder / name)]
    flags += ["--budget", os.environ.get("BUDGET", "30min")]
    with open(folder / f"{name}.txt", "w") as text:
        subprocess.run([ONPAR, "tune", "job", *flags, "--", *command_of(JOBS[name])], stdout=text, check=False)


class Run:
    """A job that is stopped whenever it is not being timed."""

    def __init__(self, command: list[str], warm_steps: int, log: Path) -> None:
        with open(log, "w") as errors:
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True)
        while 0 <= self.next_step() < warm_steps:
            pass
        self.send(signal.SIGSTOP)

    def send(self, number: int) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            root = psutil.Process(self.process.pid)
            for process in (root, *root.children(recursive=True)):
                process.send_signal(number)

    def next_step(self) -> int:
        assert self.process.stdout
        found = next(filter(None, map(STEP_LINE.search, self.process.stdout)), None)
        return int(found[1] or found[2]) if found else -1

    def step_ms(self, seconds: float) -> float:
        self.send(signal.SIGCONT)
        unseen = time.perf_counter() + seconds / 3  # Lines from before the stop, and a loader's head start.
        while (first := self.next_step()) >= 0 and time.perf_counter() < unseen:
            pass
        start, last = time.perf_counter(), first
        while last >= 0 and time.perf_counter() < start + seconds:
            last = self.next_step()
        took = time.perf_counter() - start
        self.send(signal.SIGKILL)
        self.process.wait()
        return 1000 * took / (last - first) if last > first else float("nan")


def timed(folder: Path, names: list[str]) -> dict[str, dict[str, float]]:
    def start(name: str, way: str) -> Run:
        job = JOBS[name]
        more = {"compiled": "--compile", "twin": job.twin}.get(way, "")
        command = [str(folder / name / "launch.sh")] if way == "tuned" else command_of(job, more)
        return Run(command, job.warm_steps, folder / f"{name}.{way}.log")

    with ThreadPoolExecutor(len(names) * len(WAYS)) as pool:
        starting = {name: {way: pool.submit(start, name, way) for way in WAYS} for name in names}
    seconds = {name: 3.6 if name == "resnet" else 1.2 for name in names}
    return {name: {way: run.result().step_ms(seconds[name]) for way, run in starting[name].items()} for name in names}


def summarise(folder: Path, times: dict[str, dict[str, float]]) -> bool:
    print(f"{'ms a step':12}", *(f"{way:>9}" for way in WAYS), " search, s (waiting)")
    for name, ms in times.items():
        tune: Any = json.loads((folder / name / "result.json").read_text())["tune"]
        took = f"{tune['search_s']:.0f} ({tune.get('waited_s', 0):.0f})"
        print(f"{name:12}", *(f"{ms[way]:9.2f}" for way in WAYS), f"{took:>12}", *tune["kept"])
    meets = all(ms["tuned"] <= ms["plain"] for ms in times.values())
    for is_held_out in (False, True):
        some = [ms for name, ms in times.items() if JOBS[name].is_held_out == is_held_out]
        if some:
            _, compiled, twin, tuned = (statistics.geometric_mean(ms["plain"] / ms[way] for ms in some) for way in WAYS)
            print(f"{len(some)} {'held-out ' * is_held_out}jobs: {tuned:.2f} times as fast (target 4),", end=" ")
            print(f"{tuned / compiled:.2f} times compiling's (2), {tuned / twin:.0%} of the twins' (80%)")
            meets &= tuned >= max(4, 2 * compiled, 0.8 * twin)
    return meets


def main(folder: Path, parts: list[str]) -> int:
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(ROOT / "benchmarks/jobs")
    os.environ |= {"PYTHONUNBUFFERED": "1", "OMP_NUM_THREADS": "1"}
    names = os.environ.get("ONLY", " ".join(JOBS)).split()
    if "resnet" in names and not os.path.exists("/tmp/jpegs"):
        subprocess.run([sys.executable, "make_jpegs.py", "/tmp/jpegs", "1024"], check=True)
    if "search" in parts:
        with ThreadPoolExecutor(len(names)) as pool:
            list(pool.map(lambda name: search(folder, name), names))
    times: dict[str, dict[str, float]] = {}
    names = [name for name in names if (folder / name / "launch.sh").exists()]
    for first in range(0, len(names), JOBS_AT_A_TIME) if "time" in parts else ():
        times |= timed(folder, names[first : first + JOBS_AT_A_TIME])
        (folder / "times.json").write_text(json.dumps(times))
    return 0 if not times or summarise(folder, times) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:] or ["search", "time"]))
