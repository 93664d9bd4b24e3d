#!/usr/bin/env python3
"""Holds `onpar tune` to its targets on one real GPU, in about seven minutes.

usage: tune_gpu.py --nccl FILE --nccl FILE [--onpar build/onpar] [--out tune-gpu] [--only job,nccl] [--budget 5min]

Run it with a Python that has PyTorch. The first NCCL must be the one that PyTorch loads, and the second another
version. Collectives have two ranks on GPU 0, which proves the mechanism and no fabric. Exits 1 if a target is missed.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

EXAMPLE = Path(__file__).resolve().parent.parent / "examples" / "serial_copy.py"
STEP_PATTERN = r"step (?P<step>\d+) took (?P<ms>[\d.]+) ms"

# One 64 MiB bucket of gradients. It knows nothing of onpar.
DDP_JOB = """
import statistics, time, torch
torch.distributed.init_process_group("nccl")
layer = torch.nn.Linear(4096, 4096, bias=False, device="cuda")
model = torch.nn.parallel.DistributedDataParallel(layer, bucket_cap_mb=64)
inputs, times = torch.randn(64, 4096, device="cuda"), []
for _ in range(25):
    start = time.perf_counter()
    model(inputs).sum().backward()
    torch.cuda.synchronize()
    times.append(time.perf_counter() - start)
print("median", 1e3 * statistics.median(times[5:]))
torch.distributed.destroy_process_group()
"""


class Checks:
    def __init__(self, onpar: str, out: Path) -> None:
        self.onpar, self.out, self.missed = onpar, out, 0

    def expect(self, holds: bool, text: str) -> None:
        print("ok  " if holds else "MISS", text, flush=True)
        self.missed += not holds

    def result(self, *words: str | Path, job: tuple[str | Path, ...] = ()) -> Any:
        command = [self.onpar, *words, "--json", *(("--", *job) if job else ())]
        result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
        print("    ", result["summary"], flush=True)
        return result

    def job(self, budget: str) -> None:
        flags = ("--step-pattern", STEP_PATTERN, "--steps", "20", "--budget", budget, "--memory", self.out / "job.db")
        tune = self.result("tune", "job", *flags, "-o", self.out / "job", job=(sys.executable, EXAMPLE))["tune"]
        self.expect(tune["kept"].get("ONPAR_PREFETCH") == "on", f"prefetch is kept: {tune['kept']}")
        self.expect((tune["low"] or 0) > 1, f"the step is shorter: {tune['speedup']} times as fast")
        self.expect(tune["output_check"] == "losses" and tune["tolerance"] == 0, "the losses were compared exactly")
        before, after = ((tune[key] or {}).get("exposed_transfer_ms") for key in ("step_before", "step_after"))
        is_cut = bool(before) and after is not None and before >= 10 * after
        self.expect(is_cut, f"exposed transfer is cut tenfold: {before} to {after} ms")

    def tuning(self, library: str, folder: Path, *scope: str) -> None:
        flags = ("tune", "nccl", "--ranks-per-gpu", "2", "--devices", "0", "--nccl-library", library)
        start = time.monotonic()
        tune = self.result(*flags, *scope, "--memory", self.out / "nccl.db", "-o", folder)["tune"]
        seconds = time.monotonic() - start
        self.expect(seconds < 120, f"it takes under 2 minutes: {seconds:.0f} s, {len(tune['trials'])} rounds")
        cells = {(cell["collective"], cell["bytes"]): cell for cell in tune["cells"]}
        speedup = cells.get(("all_reduce", 64 << 20), {}).get("speedup") or 0
        self.expect(speedup >= 2, f"a 64 MiB all-reduce is twice as fast: {speedup} times")
        slower = [key for key, cell in cells.items() if (cell["high"] or 1) < 0.98]
        self.expect(bool(cells) and not slower, f"no size is slower beyond the noise: {slower}")
        # A time is reported under a choice's name only if the plugin applied it. LL is known to be far slower here.
        swept = [timing for trial in tune["trials"] if trial["phase"] == "sweep" for timing in trial["measured"]]
        usual = {(each["collective"], each["bytes"]): each["time_us"] for each in swept if each["choice"] == "default"}
        ratios = [
            each["time_us"] / usual[each["collective"], each["bytes"]] for each in swept if "/LL" in each["choice"]
        ]
        self.expect(max(ratios, default=0) > 2, f"the plugin acts: LL takes {max(ratios, default=0):.1f} times as long")
        self.expect(self.result(*flags, "--check", folder)["verdict"] == "pass", "each rank loads the same files")

    def ddp_ms(self, setup: Path | None) -> float:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2"}
        shared |= {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
        script = '. "$0" && exec timeout 30 "$@"'
        command = ["sh", "-c", script, str(setup or os.devnull), sys.executable, "-c", DDP_JOB]
        ranks = [
            subprocess.Popen(
                command, env=os.environ | shared | {"RANK": rank, "NCCL_HOSTID": f"rank-{rank}"}, stdout=subprocess.PIPE
            )
            for rank in "01"
        ]
        return max([float(rank.communicate()[0].split(b"median")[-1].split()[0]) for rank in ranks])

    def nccl(self, libraries: list[str]) -> None:
        folders = [self.out / f"nccl-{index}" for index in range(2)]
        self.tuning(libraries[0], folders[0])
        self.tuning(libraries[1], folders[1], "--collectives", "all_reduce", "--sizes", "256K,4M,64M")
        changes = self.result("diff", *folders)["diff"]["environment"]
        self.expect(any(change["path"] == "nccl" for change in changes), f"diff names the two versions: {changes}")
        setup = folders[0] / "env.sh"
        first, tuned_first, tuned_last, last = (self.ddp_ms(each) for each in (None, setup, setup, None))
        plain, tuned = [first, last], [tuned_first, tuned_last]
        gain = statistics.mean(plain) / statistics.mean(tuned)
        self.expect(max(tuned) < min(plain) and gain > 1.1, f"DDP gains from the written files: {plain} to {tuned} ms")


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--onpar", default="build/onpar")
    parser.add_argument("--nccl", action="append", default=[])
    parser.add_argument("--out", type=Path, default=Path("tune-gpu"))
    parser.add_argument("--only", default="job,nccl")
    parser.add_argument("--budget", default="5min")
    options = parser.parse_args()
    parts = options.only.split(",")
    if not set(parts) <= {"job", "nccl"} or ("nccl" in parts and len(options.nccl) != 2):
        parser.error("the parts are job and nccl, and nccl needs two --nccl files")
    options.out.mkdir(parents=True)
    checks = Checks(options.onpar, options.out.resolve())
    if "nccl" in parts:
        checks.nccl(options.nccl)
    if "job" in parts:
        checks.job(options.budget)
    return 1 if checks.missed else 0


if __name__ == "__main__":
    sys.exit(main())
