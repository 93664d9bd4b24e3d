#!/usr/bin/env python3
"""Times `onpar diagnose` on a generated NCCL log of 1 GB, beside grep on the same file.

usage: nccl_log.py [--onpar build/onpar] [--megabytes 1000]

The log is constructed: 1,024 hosts start up, then log every call among a job's own lines. The last host falls back to
sockets at the very end, so the right finding shows that the whole file was read. Exits 1 if a target is missed.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from measure import ROOT, interleave

HOSTS = 1024
REPEATS = 3
LEAST_MB_A_SECOND = 500
MOST_MEMORY_MB = 100


def prefix(host: int, gpu: int) -> str:
    return f"gpu-{host:04}:{4100 + gpu}:{4200 + gpu} [{gpu}] NCCL INFO"


def start_up(host: int) -> str:
    nics = " ".join(f"[{nic}]mlx5_{nic}:1/IB" for nic in range(8))
    return "".join(
        f"{prefix(host, gpu)} NET/IB : Using {nics} [RO]; OOB eth0:192.0.2.1<0>\n"
        f"{prefix(host, gpu)} Using network IB\n"
        f"{prefix(host, gpu)} comm 0x55d3e5475a60 rank {8 * host + gpu} nRanks {8 * HOSTS} nNodes {HOSTS} "
        f"localRanks 8 localRank {gpu} MNNVL 0\n"
        for gpu in range(8)
    )


def steady_state(host: int) -> str:
    lines = []
    for gpu in range(8):
        rank, start = 8 * host + gpu, prefix(host, gpu)
        call = (
            f"{start} AllReduce: opCount {rank:x} sendbuff 0x7f2c4e000000 recvbuff 0x7f2c4e000000 count 6553600 "
            f"datatype 9 op 0 root 0 comm 0x55d3e5475a60 [nranks={8 * HOSTS}] stream 0x55d3e4c1f2a0"
        )
        lines += [
            f"{start} Channel 0{gpu}/0 : {rank}[{gpu}] -> {rank + 8}[{gpu}] [send] via NET/IB/{gpu}/GDRDMA",
            f"{start} Channel 0{gpu}/0 : {rank}[{gpu}] -> {rank + 1}[{(gpu + 1) % 8}] via P2P/CUMEM",
            call,
            f"{start} AllReduce: 13107200 Bytes -> Algo RING proto LL128 channel{{Lo..Hi}}={{0..15}}",
            call,
        ]
    lines.append(f"[rank{8 * host}]: loaded shard {host} of the data set, with 48211 documents in it")
    return "\n".join(lines) + "\n"


def write_log(path: Path, megabytes: int) -> None:
    with path.open("w") as log:
        log.writelines(start_up(host) for host in range(HOSTS))
        while log.tell() < megabytes * 10**6:
            log.writelines(steady_state(host) for host in range(HOSTS))
        log.write(f"{prefix(HOSTS - 1, 0)} Channel 00/0 : 8184[0] -> 0[0] [send] via NET/Socket/0\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--onpar", default=str(ROOT / "build/onpar"))
    parser.add_argument("--megabytes", type=int, default=1000)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "nccl.log"
        write_log(log, arguments.megabytes)
        megabytes = log.stat().st_size / 1e6
        commands = {
            "onpar": [arguments.onpar, "diagnose", str(log), "--json"],
            "grep": ["env", "LC_ALL=C", "grep", "-c", "-E", "NCCL (INFO|WARN) .*via NET/Socket", str(log)],
        }
        runs = interleave(commands, REPEATS)

    found = [(finding["id"], finding["subject"]) for finding in json.loads(runs["onpar"][0].output)["findings"]]
    if ("nccl.socket-fallback", f"gpu-{HOSTS - 1}") not in found:
        print(f"onpar missed the fault at the end of the log: {found}")
        return 1

    print(f"{megabytes:.0f} MB, median of {REPEATS}\n{'':8}{'MB/s':>8}{'MB/CPU-s':>10}{'peak MB':>9}")
    speeds, memory = {}, {}
    for name, repeats in runs.items():
        speeds[name] = megabytes / statistics.median(run.cpu_seconds for run in repeats)
        memory[name] = max(run.memory_mb for run in repeats)
        by_clock = megabytes / statistics.median(run.seconds for run in repeats)
        print(f"{name:8}{by_clock:8.0f}{speeds[name]:10.0f}{memory[name]:9.0f}")
    print(f"onpar reads at {speeds['onpar'] / speeds['grep']:.2f} times grep's speed, by CPU time")
    print(f"the targets are {LEAST_MB_A_SECOND} MB a CPU second and {MOST_MEMORY_MB} MB")
    return 0 if speeds["onpar"] >= LEAST_MB_A_SECOND and memory["onpar"] < MOST_MEMORY_MB else 1


if __name__ == "__main__":
    sys.exit(main())
