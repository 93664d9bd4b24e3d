#!/usr/bin/env python3
"""Prints the error of `onpar plan` against every ground truth, as a table, and times some plans.

usage: plan_errors.py [--onpar build/onpar] [--corpus ../shared/corpus]

The published figures are from vLLM's start-up logs as llm-d collected them, torchtitan's performance page, the Llama 3
paper, and Calculon's copy of "Reducing Activation Recomputation in Large Transformer Models". Exits 1 if a figure with
a target misses it.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PROJECT = Path(__file__).parent.parent
GIB = 2**30
LOADS = ("--concurrency 512", "--rate 5/s")
STACKS = ("torchtitan", "megatron")
HUGE = "--gpu h100-sxm --gpus 16384 --sequence 128k"
TIMED = [
    ("forecast", "serve", [f"--gpu b200 --tp 8 --prompt 1k --context 2k {load}" for load in LOADS], 0.02),
    ("search of every chip", "serve", [f"--ttft 2s --tpot 50ms {load}" for load in LOADS], 2),
    ("search for 16,384 GPUs", "train", [f"{HUGE} --stack {it}" for it in STACKS], 1),
]

VLLM = [
    ("llama-3.1-8b", "--tp 1", 476_016),
    ("llama-3.1-8b", "--tp 1 --kv-dtype fp8", 952_032),
    ("llama-3.1-8b", "--tp 1 --weights fp8", 529_248),
    ("llama-3.1-8b", "--tp 1 --weights gptq", 554_704),
    ("llama-3.1-8b", "--tp 2", 1_044_688),
    ("llama-3.1-8b", "--tp 4", 2_209_792),
    ("llama-3.1-70b", "--tp 2 --weights fp8", 244_304),
    ("qwen2.5-7b", "--tp 1", 1_096_000),
    ("qwen3-8b", "--tp 1", 418_688),
    ("mixtral-8x7b", "--tp 2", 465_936),
    ("gpt-oss-20b", "--tp 1", 1_277_184),
    ("llama-4-scout-fp8", "--tp 4 --weights bf16", 365_968),
]
OLD_VLLM_GIB = [("llama-3.1-8b", 51.38), ("qwen3-0.6b", 64.45), ("qwen3-32b", 4.45)]

# Input and output tokens, requests at once, and the measured milliseconds to the first token and for each.
SERVING = [
    ("qwen3-32b", "--gpu h100-sxm --tp 2", (1024, 1024, 32), (237, 20.1)),
    ("qwen3-32b", "--gpu h100-sxm --tp 1 --weights fp8", (1024, 128, 32), (357, 36.2)),
    ("deepseek-v3", "--gpu h200-sxm --tp 8", (1024, 1024, 16), (286, 16.6)),
]

# Layers, hidden size and heads; the layout; and the seconds of a step with full and with selective recompute.
MEGATRON = [
    ("22B", (48, 6144, 64), "--gpus 8 --pp 1 --chunks 1 --global-batch 4 --micro-batch 4", (1.42, 1.10)),
    ("175B", (96, 12288, 96), "--gpus 64 --pp 8 --chunks 3 --global-batch 64 --micro-batch 1", (18.13, 13.75)),
    ("530B", (105, 20480, 128), "--gpus 280 --pp 35 --chunks 3 --global-batch 280 --micro-batch 1", (49.05, 37.83)),
    ("1T", (128, 25600, 160), "--gpus 512 --pp 64 --chunks 1 --global-batch 512 --micro-batch 1", (94.42, 71.49)),
]

# GiB reserved, and tokens a second on a GPU. The source gives no micro-batch for the 405B. Its gain of 28% from
# interleaving two chunks is that of 8 micro-batches.
SMALL = "--tp 1 --pp 1 --micro-batch 2 --recompute selective"
LARGE = "--tp 8 --compile --fp8 --recompute full"
TORCHTITAN = [
    ("8B on 8", "8b", f"--gpus 8 {SMALL}", (82.4, 5762)),
    ("8B on 8, compiled", "8b", f"--gpus 8 {SMALL} --compile", (77.0, 6667)),
    ("8B on 8, compiled, FP8", "8b", f"--gpus 8 {SMALL} --compile --fp8", (76.8, 8532)),
    ("8B on 128", "8b", f"--gpus 128 {SMALL}", (67.0, 5605)),
    ("70B on 256", "70b", f"--gpus 256 {LARGE} --pp 1 --micro-batch 16", (71.9, 829)),
    ("405B on 512", "405b", f"--gpus 512 {LARGE} --pp 8 --chunks 2 --micro-batch 4 --global-batch 256", (72.7, 128)),
]
LLAMA_3_TFLOPS = [(8192, 1, 8192, 430), (16384, 1, 8192, 400), (16384, 16, 131072, 380)]


@dataclass
class Case:
    name: str
    truth: float
    estimate: float

    @property
    def error(self) -> float:
        return self.estimate / self.truth - 1


@dataclass
class Group:
    title: str
    target: float | None
    cases: list[Case]


@dataclass
class Planner:
    onpar: str
    corpus: Path

    def plan(self, kind: str, model: str | dict[str, Any], flags: str) -> Any:
        with tempfile.NamedTemporaryFile("w") as file:
            file.write(json.dumps(model))
            file.flush()
            path = self.corpus / f"models/{model}.json" if isinstance(model, str) else file.name
            command = [self.onpar, "plan", kind, "--model", str(path), *flags.split(), "--json"]
            return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)["plan"]


def serving(planner: Planner) -> Iterator[Group]:
    def pool(model: str, flags: str) -> Any:
        return planner.plan("serve", model, f"--gpu h100-sxm {flags}")

    cases = [Case(f"{m} `{f}`", tokens, pool(m, f"--utilization 0.95 {f}")["kv_tokens"]) for m, f, tokens in VLLM]
    yield Group("vLLM 0.19, KV tokens", 0.03, cases)
    cases = [Case(model, gib, pool(model, "--tp 1 --runtime vllm-0.11")["kv_pool_gib"]) for model, gib in OLD_VLLM_GIB]
    yield Group("vLLM 0.11, KV GiB", 0.03, cases)
    tokens = pool("qwen3-235b-a22b-fp8", "--tp 4 --runtime sglang --utilization 0.93")["kv_tokens"]
    yield Group("SGLang, KV tokens", 0.03, [Case("qwen3-235b-a22b-fp8", 367_404, tokens)])

    first, each = Group("Forecast of TTFT, ms", None, []), Group("Forecast of TPOT, ms", None, [])
    for model, flags, (prompt, answer, requests), (ttft, tpot) in SERVING:
        load = f"--prompt {prompt} --context {prompt + answer} --concurrency {requests}"
        forecast = planner.plan("serve", model, f"{flags} {load}")["forecast"]
        first.cases.append(Case(f"{model} `{flags}`", ttft, forecast["ttft_ms"]["value"]))
        each.cases.append(Case(f"{model} `{flags}`", tpot, forecast["tpot_ms"]["value"]))
    yield from (first, each)


def one_gpu(planner: Planner, chip: str, rows: list[Any]) -> Iterator[Group]:
    peaks = Group(f"transformers on {chip}, peak GiB", 0.05, [])
    steps = Group(f"transformers on {chip}, step ms", None, [])
    for row in rows:
        recompute = "full" if row["full_recompute"] else "none"
        batch = f"--micro-batch {row['micro_batch']} --sequence {row['sequence']} --recompute {recompute}"
        plan = planner.plan("train", row["config"], f"--gpu {chip} --stack transformers --optimizer adamw-bf16 {batch}")
        name = (
            f"{plan['model_type']} {plan['parameters'] / 1e9:.1f}B {row['micro_batch']}x{row['sequence']} {recompute}"
        )
        peaks.cases.append(Case(name, row["peak_allocated_bytes"] / GIB, plan["peak_allocated_bytes"] / GIB))
        steps.cases.append(Case(name, row["step_ms"], plan["step_s"]["likely"] * 1000))
    yield from (peaks, steps)


def clusters(planner: Planner) -> Iterator[Group]:
    steps = Group("Megatron on A100, step s", 0.1, [])
    for name, (layers, hidden, heads), layout, seconds in MEGATRON:
        model = {"model_type": "gpt2", "n_layer": layers, "n_embd": hidden, "n_head": heads, "n_positions": 2048}
        for recompute, split, truth in zip(("full", "selective"), ("no", "yes"), seconds, strict=True):
            flags = f"--gpu a100-80-sxm --stack megatron --tp 8 --cp 1 --attention unfused --recompute {recompute}"
            plan = planner.plan(
                "train", {**model, "vocab_size": 51200}, f"{flags} --sequence-parallel {split} {layout}"
            )
            steps.cases.append(Case(f"{name} {recompute}", truth, plan["step_s"]["likely"]))
    yield steps

    memory, speed = Group("torchtitan, reserved GiB", 0.1, []), Group("torchtitan, tokens/s a GPU", None, [])
    for name, size, layout, (gib, tokens) in TORCHTITAN:
        flags = f"--gpu h100-500w --sequence 8192 --cp 1 {layout}"
        plan = planner.plan("train", f"llama-3.1-{size}", flags)
        memory.cases.append(Case(name, gib, plan["peak_reserved_bytes"] / GIB))
        speed.cases.append(Case(name, tokens, plan["tokens_per_second"]["likely"] / int(layout.split()[1])))
    yield from (memory, speed)

    llama = Group("Llama 3 405B, TFLOP/s a GPU", None, [])
    for gpus, context, sequence, tflops in LLAMA_3_TFLOPS:
        layout = f"--gpus {gpus} --tp 8 --pp 16 --cp {context} --sequence {sequence} --batch-tokens 16M"
        flags = f"--gpu h100-sxm --stack megatron --chunks 8 --recompute none --micro-batch 1 {layout}"
        estimate = planner.plan("train", "llama-3.1-405b", flags)["mfu"]["likely"] * 989
        llama.cases.append(Case(f"{gpus:,} GPUs, CP {context}", tflops, estimate))
    yield llama


def json_lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def cpu_seconds(planner: Planner, kind: str, model: str, flags: str) -> float:
    """Of the whole process, as the median of three."""

    def once() -> float:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        planner.plan(kind, model, flags)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    return statistics.median(once() for _ in range(3))


def is_quick(planner: Planner) -> bool:
    met = True
    print()
    for title, kind, calls, target in TIMED:
        models = ("llama-3.1-405b", "deepseek-v3", "qwen3-next-80b-a3b")
        seconds = max(cpu_seconds(planner, kind, model, flags) for model in models for flags in calls)
        print(f"The slowest {title} took {seconds:.3f} s; the target is {target} s.")
        met &= seconds <= target
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--onpar", default=str(PROJECT / "build/onpar"))
    parser.add_argument("--corpus", type=Path, default=os.environ.get("ONPAR_CORPUS", PROJECT / "../shared/corpus"))
    parser.add_argument("--each", action="store_true", help="give each case a row")
    arguments = parser.parse_args()
    planner = Planner(arguments.onpar, arguments.corpus)

    folder = planner.corpus / "h100/memory"
    on_h100 = json_lines(folder / "measured.jsonl")
    for row in on_h100:
        row["config"] = json.loads((folder / f"{row['model']}.config.json").read_text())
    on_h200 = json_lines(PROJECT / "tests/recordings/plan/training.jsonl")
    groups = [*serving(planner), *one_gpu(planner, "h100-sxm", on_h100), *one_gpu(planner, "h200-sxm", on_h200)]
    groups += clusters(planner)

    print("| Ground truth | Target | Mean | Each error, % |\n|---|---|---|---|")
    for group in groups:
        mean = statistics.mean(abs(case.error) for case in group.cases)
        errors = " ".join(f"{100 * case.error:+.{1 if group.target else 0}f}" for case in group.cases)
        print(f"| {group.title} | {f'{group.target:.0%}' if group.target else ''} | {mean:.1%} | {errors} |")
        for case in group.cases if arguments.each else []:
            print(f"| {case.name}: {case.truth:,.2f}, planned {case.estimate:,.2f} | | | {100 * case.error:+.1f} |")
    missed = [case for group in groups for case in group.cases if group.target and abs(case.error) > group.target]
    return 0 if is_quick(planner) and not missed else 1


if __name__ == "__main__":
    sys.exit(main())
