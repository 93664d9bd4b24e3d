#!/usr/bin/env python3
"""Times `onpar diagnose` beside HolisticTraceAnalysis (HTA) on one large trace and on eight ranks of it.

HTA loads the traces and makes its temporal, idle and overlap breakdowns. Both read the same gzipped files and may use
every core. Exits 1 if a target is missed.
"""

import argparse
import gzip
import json
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import ROOT, interleave

LEAST_SPEED_RATIO = 50
MOST_MEMORY_RATIO = 1 / 5
PEER = ["HolisticTraceAnalysis==0.5.0", "pandas==1.5.3", "numpy==1.26.4"]
PEER_PROGRAM = """
import logging, sys, warnings
logging.disable(); warnings.simplefilter("ignore")
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis(trace_dir=sys.argv[1])
analysis.get_comm_comp_overlap(visualize=False)
analysis.get_idle_time_breakdown(ranks=analysis.t.get_ranks(), visualize=False)
print(len(analysis.get_temporal_breakdown(visualize=False)))
"""


def write_ranks(trace: bytes, folder: Path, count: int) -> None:
    folder.mkdir()
    cut = trace.index(b'"traceEvents"')
    for rank in range(count):
        head = re.sub(rb'"rank": \d+', b'"rank": %d' % rank, trace[:cut])
        head = re.sub(rb'"world_size": \d+', b'"world_size": 8', head)
        (folder / f"rank{rank}.json.gz").write_bytes(gzip.compress(head + trace[cut:], 6))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--onpar", default=str(ROOT / "build/onpar"))
    parser.add_argument(
        "--trace",
        type=Path,
        default=ROOT / "../shared/corpus/traces/kineto/ddp_v100_rank1_54mb.json.gz",
        help="a gzipped PyTorch trace of one rank of a distributed job",
    )
    arguments = parser.parse_args()
    if not arguments.trace.exists():
        parser.error(f"{arguments.trace} is not here; name a trace with --trace")
    tools = subprocess.check_output([ROOT / "scripts/python-tools", "hta", *PEER], text=True).strip()
    trace = gzip.decompress(arguments.trace.read_bytes())

    met = True
    print(f"{'median of 3':22}{'onpar s':>9}{'HTA s':>8}{'ratio':>7}{'onpar MB':>10}{'HTA MB':>8}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as scratch:
        for ranks in (1, 8):
            folder = Path(scratch) / str(ranks)
            write_ranks(trace, folder, ranks)
            commands = {
                "onpar": [arguments.onpar, "diagnose", str(folder), "--json"],
                "HTA": [f"{tools}/python", "-c", PEER_PROGRAM, str(folder)],
            }
            ours, theirs = interleave(commands, 3).values()
            seen = len(json.loads(ours[0].output)["diagnose"]["run"]["timelines"])
            if seen != ranks or theirs[0].output.split()[-1:] != [b"%d" % ranks]:
                sys.exit(f"one of the two did not analyse all {ranks} ranks")
            our_s, their_s = (statistics.median(run.seconds for run in runs) for runs in (ours, theirs))
            our_mb, their_mb = (max(run.memory_mb for run in runs) for runs in (ours, theirs))
            label = f"{ranks} x {len(trace) / 1e6:.0f} MB"
            print(f"{label:22}{our_s:9.3f}{their_s:8.2f}{their_s / our_s:7.0f}", end="")
            print(f"{our_mb:10.0f}{their_mb:8.0f}{our_mb / their_mb:7.2f}")
            met &= their_s / our_s >= LEAST_SPEED_RATIO and our_mb / their_mb < MOST_MEMORY_RATIO
    print(f"the targets are {LEAST_SPEED_RATIO} times the speed and under {MOST_MEMORY_RATIO} of the memory")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
