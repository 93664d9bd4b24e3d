"""One result of each kind, made by the program wherever it can make one without a GPU."""

import gzip
import json
import random
from pathlib import Path

from browser import ROOT, onpar

SLOW, HEALTHY = (ROOT / f"examples/{name}.pt.trace.json.gz" for name in ("exposed-copy", "healthy"))


def write(name, lines):
    Path(name).write_text("\n".join(lines) + "\n")
    return name


def pairs(nodes):
    noise = random.Random(1)
    rows = [
        f"gpu{first:04},gpu{second:04},{(190 if 5 in (first, second) else 380) + noise.uniform(-3, 3):.1f}"
        for first in range(nodes)
        for second in range(first)
    ]
    return write(f"pairs{nodes}.csv", ["node_a,node_b,busbw", *rows])


def sweep(name, top_gbs):
    lines = ["# Collective test starting: all_reduce_perf"]
    lines += [f"#  Rank {rank} Group 0 Pid 1 on n1 device {rank} [0x1b] NVIDIA H100 80GB HBM3" for rank in range(8)]
    lines += ["# size count type redop root time algbw busbw #wrong time algbw busbw #wrong"]
    for size in (2**power for power in range(10, 34)):
        us = 20 + size * 1.75 / top_gbs / 1000
        timing = f"{us:.2f} {size / us / 1000:.2f} {size * 1.75 / us / 1000:.2f} 0"
        lines.append(f"{size} {size // 4} float sum -1 {timing} {timing}")
    return write(name, [*lines, "# Out of bounds values : 0 OK", "# Avg bus bandwidth : 100"])


def saved(name, *words):
    onpar(*words, "-o", f"{name}.json")
    return json.loads(Path(f"{name}.json").read_text())


def fleet(audit):
    """One node's audit, spread over a thousand nodes of which every seventh has a fault of its own."""
    result = json.loads(json.dumps(audit))
    node = result["audit"]["nodes"][0]
    checks = ["gpu.xid", "gpu.ecc", "pcie.link-width", "nvlink.links", "net.port-rate"]
    failed = {at: checks[at % 5] for at in range(0, 1000, 7)}
    result["audit"]["nodes"] = [
        node | {"name": f"gpu{at:04}", "fail": [failed[at]] if at in failed else []} for at in range(1000)
    ]
    result["findings"][:0] = [
        {"id": check, "status": "fail", "subject": f"gpu{at:04}", "summary": f"Fault {at}.", "fix": "Drain the node."}
        for at, check in failed.items()
    ]
    return result | {"verdict": "fail", "summary": f"1,000 nodes, {len(failed)} failing."}


def thousand_ranks(traces):
    result = json.loads(json.dumps(traces))
    run = result["diagnose"]["run"]
    run["timelines"] = [run["timelines"][0] | {"rank": rank} for rank in range(8000)]
    return result


def make_all():
    steps = write(
        "steps.csv", ["step,step_time_ms", *(f"{at},{1000 + at % 7 + 150 * (at > 120)}" for at in range(200))]
    )
    trials = [{"setting": f"NCCL_MIN_NCHANNELS={2**at}", "speedup": 1 + at / 25} for at in range(5)]
    results = {
        "traces": saved("traces", "diagnose", SLOW, "--reference", HEALTHY, "--gpus", "512", "--price", "2.5"),
        "alone": saved("alone", "diagnose", SLOW),
        "log": saved("log", "diagnose", steps, "--reference-step", "1s"),
        "sweep": saved("sweep", "diagnose", sweep("slow.log", 300), "--reference", sweep("good.log", 475)),
        "pairs": saved("pairs", "diagnose", pairs(12)),
        "thousand-pairs": saved("thousand-pairs", "diagnose", pairs(1000)),
        "hang": saved("hang", "diagnose", ROOT / "tests/fuzz/seeds/failure_log/timeouts"),
        "campaign": saved("campaign", "diagnose", ROOT / "tests/fuzz/seeds/failure_log/campaign", "--gpus", "8"),
        "audit": saved("audit", "audit"),
        # From the fake libraries: four GPUs, of which one is slow.
        "bench": json.loads((ROOT / "tests/fuzz/seeds/report_page/bench.json").read_text()),
        "prove": saved("prove", "prove", "histogram", "--size", "1310720B", "--only", "count=17,1310720"),
        # A search for capacity, against a loopback server of four slots.
        "load": json.loads((ROOT / "tests/fuzz/seeds/report_page/load.json").read_text()),
        "accept": json.loads((ROOT / "examples/pack/result.json").read_text()),
        "generic": {"schema": "onpar.result/1", "command": "later", "verdict": "pass", "summary": "16% faster."}
        | {"later": {"speedup": 1.16, "kept": {"NCCL_MIN_NCHANNELS": "16"}, "trials": trials}},
    }
    results["tune-tiers"] = json.loads((ROOT / "examples/gpt-tuned.json").read_text())
    tunings = ROOT / "tests/tune/h200"
    for name, file in (("tune-job", "job"), ("tune-nccl", "nccl-2.28.9")):
        results[name] = json.loads(gzip.decompress((tunings / f"{file}.json.gz").read_bytes()))
    results["diff"] = saved("diff", "diff", tunings / "nccl-2.28.3.json.gz", tunings / "nccl-2.28.9.json.gz")
    for kind in ("serve", "train", "burst", "cost"):
        results[kind] = saved(kind, "plan", kind, ROOT / f"examples/{kind}.toml")
    results["thousand-nodes"] = fleet(results["audit"])
    results["thousand-ranks"] = thousand_ranks(results["traces"])
    return results
