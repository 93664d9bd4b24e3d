#!/usr/bin/env python3
"""Times `onpar load` beside AIPerf and guidellm against a fast loopback server, client and server on a core each.

usage: load.py [--onpar build/onpar] [--peers aiperf guidellm] [--repeats 3]

A client's rate is the extra stream events of a long run over a short one, divided by the extra CPU time of all its
processes. That leaves out start-up, and holds on a machine that is doing other work. The rate by the server's clock is
shown beside it. Exits 1 if a target is missed. The peers are installed on first use; guidellm takes 6 GB.
"""

import argparse
import contextlib
import ctypes
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import load_peers
from measure import ROOT, measure

TOKENS = 512
CONCURRENCY = 32
REQUESTS = {"onpar": (2000, 20000), "aiperf": (64, 640), "guidellm": (64, 640)}
LEAST_RATIO = 20
OPEN_STREAMS = 5000
MOST_MEMORY_MB = 200
MOST_ADDED_MS = 1

CORES = sorted(os.sched_getaffinity(0))
CLIENT_CORE, SERVER_CORE = ["taskset", "-c", str(CORES[0])], ["taskset", "-c", str(CORES[-1])]
PR_SET_CHILD_SUBREAPER = 36


@contextlib.contextmanager
def server(tokens: int, gap: float = 0) -> Iterator[str]:
    command = [*SERVER_CORE, sys.executable, str(ROOT / "benchmarks/load_server.py"), str(tokens), str(gap)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout is not None
        yield child.stdout.readline().strip()


def cpu_seconds_of(command: list[str], log: Path) -> float:
    """Of the command and all that it started, even those that it did not wait for."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with log.open("w") as output:
        child = subprocess.Popen(
            [*CLIENT_CORE, *command], stdout=output, stderr=output, process_group=0, cwd=log.parent
        )
    child.wait()
    with contextlib.suppress(ChildProcessError):
        while True:
            os.waitpid(-child.pid, 0)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def onpar_command(onpar: str, url: str, *flags: object) -> list[str]:
    return [onpar, "load", url, "--model", "m", "--json", *map(str, flags)]


def run_client(name: str, onpar: str, url: str, requests: int) -> tuple[float, float]:
    """CPU seconds, and seconds by the server's clock."""
    job = load_peers.Job(url, "m", [f"word {index}" for index in range(requests)], TOKENS, CONCURRENCY)
    with tempfile.TemporaryDirectory() as path:
        folder, log = Path(path), Path(path) / "log"
        if name == "onpar":
            prompts, _ = load_peers.write_inputs(job, folder, "prompt", "output_length")
            flags = ("--prompts", prompts, "--concurrency", CONCURRENCY, "--warmup", 0)
            cpu_seconds = cpu_seconds_of(onpar_command(onpar, url, *flags), log)
            tokens = json.loads(log.read_text())["load"]["chunks"]
        else:
            figures_in: Callable[[Path], load_peers.Figures] = getattr(load_peers, f"{name}_figures")
            cpu_seconds = cpu_seconds_of(getattr(load_peers, f"{name}_command")(job, folder), log)
            tokens = figures_in(folder).output_tokens
    if tokens != requests * TOKENS:
        sys.exit(f"{name} counted {tokens} tokens of {requests * TOKENS}")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/seconds") as page:
        return cpu_seconds, float(page.read())


def event_rates(names: list[str], onpar: str, repeats: int) -> dict[str, tuple[float, float]]:
    """Events a CPU second, and a second of the clock."""
    rates: dict[str, list[tuple[float, float]]] = {name: [] for name in names}
    with server(TOKENS) as url:
        for _ in range(repeats):
            for name in names:
                few, many = REQUESTS[name]
                short_cpu, _ = run_client(name, onpar, url, few)
                long_cpu, seconds = run_client(name, onpar, url, many)
                rates[name].append(((many - few) * TOKENS / (long_cpu - short_cpu), many * TOKENS / seconds))
    return {
        name: (statistics.median(cpu for cpu, _ in pairs), statistics.median(clock for _, clock in pairs))
        for name, pairs in rates.items()
    }


def run_onpar(onpar: str, tokens: int, gap: float, *flags: object) -> tuple[Any, float, float]:
    """Its figures, CPU seconds and peak megabytes."""
    with server(tokens, gap) as url:
        run = measure([*CLIENT_CORE, *onpar_command(onpar, url, *flags)])
    figures = json.loads(run.output)["load"]
    if figures["failed"]:
        sys.exit(f"requests failed: {figures['errors']}")
    return figures, run.cpu_seconds, run.memory_mb


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--onpar", default=str(ROOT / "build/onpar"))
    parser.add_argument("--peers", nargs="*", default=list(load_peers.VERSIONS), choices=list(load_peers.VERSIONS))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    onpar = str(Path(arguments.onpar).resolve())
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    rates = event_rates(["onpar", *arguments.peers], onpar, arguments.repeats)
    print(f"{CONCURRENCY} streams of {TOKENS} events, median of {arguments.repeats}")
    print(f"{'':10}{'events/CPU-s':>14}{'events/s':>12}")
    for name, (by_cpu, by_clock) in rates.items():
        print(f"{name:10}{by_cpu:14,.0f}{by_clock:12,.0f}")
    is_met = True
    if arguments.peers:
        ratios = [rates["onpar"][kind] / max(rates[name][kind] for name in arguments.peers) for kind in (0, 1)]
        print(f"{ratios[0]:.0f} times the faster peer by CPU time, and {ratios[1]:.0f} times by the clock")
        print(f"the target is {LEAST_RATIO} times")
        is_met = ratios[0] >= LEAST_RATIO

    flags = ("--concurrency", OPEN_STREAMS, "--requests", 2 * OPEN_STREAMS, "--warmup", 0)
    figures, cpu_seconds, memory_mb = run_onpar(onpar, 64, 0.1, *flags)
    streams = figures["client"]["most_in_flight"]
    print(f"{streams:,} open streams take {memory_mb:.0f} MB; the target is {MOST_MEMORY_MB}")
    print(f"with a packet for each event, onpar reads {figures['chunks'] / cpu_seconds:,.0f} events a CPU second")

    # The server answers at once, so all of the time to the first token is an upper bound on what the client adds.
    rate = round(rates["onpar"][1] / TOKENS / 2)
    figures, _, _ = run_onpar(onpar, TOKENS, 0, "--rate", rate, "--duration", "10s")
    added_ms = figures["ttft_ms"]["p50"]
    print(f"at half its top rate, {rate:,} requests a second, the median time from due to the first token is")
    print(f"{added_ms:.2f} ms, the server's share included; the target is {MOST_ADDED_MS} ms")
    return 0 if is_met and streams == OPEN_STREAMS and memory_mb < MOST_MEMORY_MB and added_ms < MOST_ADDED_MS else 1


if __name__ == "__main__":
    sys.exit(main())
