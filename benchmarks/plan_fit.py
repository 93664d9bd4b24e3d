#!/usr/bin/env python3
"""Fits the constants of `onpar plan` to published runs, and prints the errors with each model left out of the fit.

usage: plan_fit.py [serve] [train] [--write] [--onpar build/onpar] [--corpus ../shared/corpus]

It needs NumPy. A plan lists the time that each constant contributes, which is also the derivative. So the script plans
every run, solves for new constants by robust least squares on the logarithm, and plans again. A penalty holds each
constant near its prior, and each engine's or chip's factor near 1. Then it does the same without each model, and plans
that model's runs with those constants. A run that gets no forecast counts as 100% wrong. --write replaces
src/commands/plan/constants.json. Exits 1 if a median misses its target.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np  # type: ignore[import-not-found, unused-ignore]
from measure import ROOT
from plan_runs import Run, serving_runs, training_runs

SHIPPED = ROOT / "src/commands/plan/constants.json"
Constants = dict[str, dict[str, float]]
Array = Any


@dataclass
class Problem:
    kind: str
    priors: dict[str, float]
    penalties: dict[str, float]  # Of each group of runs that has a factor.
    figures: dict[str, tuple[float, float, float]]  # The error past which a run counts less; its weight; its target.


# Factors on the data sheet's rates, or else microseconds; scheduling, prefill setup and the front end are in ms.
SERVE = Problem(
    "serve",
    {
        "weight reads": 1.1, "GEMMs": 1.5, "expert reads": 1, "uneven experts": 0.5, "widening experts": 0.3,
        "expert GEMMs": 2, "KV reads": 1.2, "decode attention": 1, "4-bit weights": 0.3, "expert tiles": 0.5,
        "8-bit KV": 0.3, "prefill attention": 1.7, "elementwise kernels": 1, "routing": 1, "all-reduce": 1.5,
        "small all-reduce": 1, "all-reduce latency": 3, "kernel latency": 3, "eager launches": 200,
        "scheduling": 0.5, "sampling": 10, "prefill setup": 3, "front end": 10, "handover": 1000, "tokenizer": 2,
    },
    {"all": 40, "vllm": 150, "sglang": 150, "trtllm": 150, "hopper": 1500, "blackwell": 1500},
    {"TTFT": (0.15, 1, 0.30), "TPOT": (0.05, 1, 0.10)},
)  # fmt: skip

# Factors on the parts of a step. "all" stays 1, as transformers and older chips were measured apart.
TRAIN = Problem(
    "train",
    dict.fromkeys(
        [
            "GEMMs", "expert GEMMs", "expert tiles", "attention", "memory-bound kernels", "routing",
            "casts to narrow formats", "waiting for the host", "optimizer", "tensor parallelism",
            "context parallelism", "expert parallelism", "pipeline transfers", "data parallelism",
        ],
        1,
    ),
    {
        "tuned": 20, "torchtitan": 60, "hopper": 100, "blackwell": 100, "h100-500w": 100, "gb200": 200, "gb300": 200,
        "fp8": 100, "fp8-rowwise": 20, "mxfp8": 100, "nvfp4": 40,
    },
    {"step": (0.08, 1, 0.12)},
)  # fmt: skip


def parts_of(kind: str, plan: Any) -> list[dict[str, float]]:
    """For each figure, the share of it that would grow with each constant."""
    if kind == "serve":
        parts = plan["forecast"]["parts"] if plan.get("forecast") else []
        return [{part["name"]: part[key] for part in parts} for key in ("ttft_ms", "tpot_ms")]
    step = {part["part"]: part["seconds"] for part in plan.get("step", [])}
    if "waiting for the host" in step:  # The kernels then hide behind their launches.
        hidden = list(TRAIN.priors)[: list(TRAIN.priors).index("waiting for the host")]
        step["waiting for the host"] += sum(step.pop(name, 0) for name in hidden)
    # The bubble is so many more micro-batches.
    bubble = step.pop("pipeline bubble", 0)
    repeated = [name for name in step if name not in ("optimizer", "data parallelism")]
    whole = sum(step[name] for name in repeated)
    return [{name: seconds * (1 + bubble / whole if name in repeated else 1) for name, seconds in step.items()}]


class Fit:
    def __init__(self, problem: Problem, runs: list[Run], onpar: str) -> None:
        self.problem, self.runs, self.onpar = problem, runs, onpar
        self.truth = np.log([run.truth for run in runs])
        self.models = np.array([run.model for run in runs])
        self.groups = np.array([[group in run.groups for group in problem.penalties] for run in runs], float)
        counts = np.array([np.sum(self.models == model) for model in self.models])
        self.weights = np.sqrt(230 / counts)  # So that no model decides alone.

    def constants(self, logs: Array) -> Constants:
        found = {}
        for column, (name, prior) in zip(logs.T, self.problem.priors.items(), strict=True):
            factors = {"all": 1.0, **dict(zip(self.problem.penalties, np.exp(column), strict=True))}
            factors["all"] *= prior
            found[f"{self.problem.kind} {name}"] = {group: float(f"{value:.4g}") for group, value in factors.items()}
        return found

    def start(self, constants: Constants) -> Array:
        rows = [(constants[f"{self.problem.kind} {name}"], prior) for name, prior in self.problem.priors.items()]
        groups = self.problem.penalties
        return np.log([[own.get(it, 1) / (prior if it == "all" else 1) for own, prior in rows] for it in groups])

    def plan(self, logs: Array, chosen: Array) -> Array:
        """By run, figure and constant. All zero for a run with no forecast."""
        with tempfile.NamedTemporaryFile("w") as file, ThreadPoolExecutor(os.cpu_count()) as pool:
            json.dump(self.constants(logs), file)
            file.flush()

            def one(index: int) -> list[list[float]]:
                command = [self.onpar, "plan", self.problem.kind, "--json", "--constants", file.name]
                output = subprocess.run(command + self.runs[index].flags, stdout=subprocess.PIPE, check=False).stdout
                figures = parts_of(self.problem.kind, json.loads(output)["plan"] if output else {})
                return [[parts.get(name, 0) for name in self.problem.priors] for parts in figures]

            return np.array(list(pool.map(one, np.flatnonzero(chosen))))

    def solve(self, parts: Array, planned_at: Array, chosen: Array) -> Array:
        """From the priors, so that nothing of a model that is left out stays behind."""
        chosen = chosen & (parts.sum(2).min(1) > 0)
        parts, groups, truth = parts[chosen], self.groups[chosen], self.truth[chosen]
        penalty = np.repeat(list(self.problem.penalties.values()), planned_at.shape[1])
        logs = np.zeros_like(planned_at)
        for _ in range(60):
            scaled = parts * np.exp(groups @ (logs - planned_at))[:, None, :]
            curvature, slope = np.diag(penalty.astype(float)), penalty * logs.ravel()
            for figure, (scale, weight, _) in enumerate(self.problem.figures.values()):
                totals = scaled[:, figure].sum(1)
                errors = np.log(totals) - truth[:, figure]
                shares = scaled[:, figure] / totals[:, None]
                jacobian = (groups[:, :, None] * shares[:, None, :]).reshape(len(totals), -1)
                weights = weight * self.weights[chosen] / (scale**2 + errors**2)
                curvature += jacobian.T @ (jacobian * weights[:, None])
                slope += jacobian.T @ (weights * errors)
            step = np.linalg.solve(curvature, slope).reshape(logs.shape)
            logs -= step * min(1, 0.5 / np.abs(step).max())
        return logs

    def ratios(self, parts: Array) -> Array:
        """The truth over the forecast, for each figure."""
        with np.errstate(divide="ignore"):
            return np.exp(self.truth) / parts.sum(2)


def median_error(ratios: Array) -> float:
    return float(np.median(np.abs(1 / ratios - 1)))


def ends_of(ratios: Array) -> Array:
    return np.quantile(ratios[np.isfinite(ratios)], [0.1, 0.9])


def ranges(fit: Fit, ratios: dict[str, Array], label: str) -> Constants:
    """Prints a row for each figure. Each model is held against the range that the others give."""
    found = {}
    for figure, own in ratios.items():
        inside = 0
        for model in set(fit.models):
            low, high = ends_of(own[fit.models != model])
            inside += np.sum((fit.models == model) & (own >= low) & (own <= high))
        low, high = ends_of(own)
        known = own[~np.isnan(own)]
        print(f"| {figure} {label}| {len(known)} | {median_error(known):.1%} | {low:.2f} to {high:.2f}", end="")
        print(f" | {inside / len(known):.0%} |")
        for end, value in (("low", low), ("high", high)):
            found[f"{fit.problem.kind} range {figure} {label}{end}"] = {"all": round(float(value), 3)}
    return found


def with_throughput(runs: list[Run], ratios: Array) -> dict[str, Array]:
    truth = np.array([run.truth for run in runs]) * [[1, run.output - 1] for run in runs]
    with np.errstate(divide="ignore"):
        slower = truth.sum(1) / (truth / ratios).sum(1)
    return {"TTFT": ratios[:, 0], "TPOT": ratios[:, 1], "throughput": np.where(np.isinf(slower), slower, 1 / slower)}


def is_nearby(run: Run, other: Run) -> bool:
    """The same lengths, and up to twice or half the clients."""
    return (run.prompt, run.output) == (other.prompt, other.output) and 0.5 <= run.clients / other.clients <= 2


def narrowed(runs: list[Run], ratios: Array, nearby: bool) -> Array:
    """Each run's forecast, scaled by another run of the same deployment, drawn at random."""
    random, scaled = np.random.default_rng(1), np.full_like(ratios, np.nan)
    for index, run in enumerate(runs):
        others = [at for at, other in enumerate(runs) if other.deployment == run.deployment and at != index]
        others = [at for at in others if is_nearby(run, runs[at]) == nearby]
        if others and np.isfinite(ratios[index]).all():
            scaled[index] = ratios[index] / ratios[random.choice(others)]
    return scaled


def fit_all(fit: Fit, constants: Constants, passes: int) -> bool:
    everything = np.ones(len(fit.runs), bool)
    logs = fit.start(constants)
    for _ in range(passes):
        planned_at, parts = logs, fit.plan(logs, everything)
        logs = fit.solve(parts, planned_at, everything)
    fitted, left_out = fit.ratios(parts), np.zeros_like(parts)
    figures, models = list(fit.problem.figures), sorted(set(fit.models))
    for model in models:
        own = fit.models == model
        left_out[own] = fit.plan(fit.solve(parts, planned_at, ~own), own)
    ratios = fit.ratios(left_out)

    print(f"\n| Left out | Runs | {' | '.join(figures)} |\n|---|--:|{'--:|' * len(figures)}")
    rows = {model: ratios[fit.models == model] for model in models} | {"(all, none left out)": fitted}
    for name, own in rows.items():
        print(f"| {name} | {len(own)} | {' | '.join(f'{median_error(it):.1%}' for it in own.T)} |")
    print("\n| Figure | Runs | Median error | Range | Inside |\n|---|--:|--:|---|--:|")
    constants |= fit.constants(logs)
    if fit.problem is SERVE:
        constants |= ranges(fit, with_throughput(fit.runs, ratios), "")
        for label, nearby in (("narrowed ", False), ("nearby ", True)):
            constants |= ranges(fit, with_throughput(fit.runs, narrowed(fit.runs, ratios, nearby)), label)
    else:
        constants |= ranges(fit, {"step": ratios[:, 0]}, "")
    return all(median_error(own) <= it[2] for own, it in zip(ratios.T, fit.problem.figures.values(), strict=True))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kinds", nargs="*", default=["serve", "train"])
    parser.add_argument("--onpar", default=str(ROOT / "build/onpar"))
    parser.add_argument("--corpus", type=Path, default=os.environ.get("ONPAR_CORPUS", ROOT / "../shared/corpus"))
    parser.add_argument("--passes", type=int, default=2, help="how often to plan every run")
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()

    constants, met = json.loads(SHIPPED.read_text()), True
    with tempfile.TemporaryDirectory() as scratch:
        for problem, runs_in in ((SERVE, serving_runs), (TRAIN, training_runs)):
            if problem.kind in arguments.kinds:
                fit = Fit(problem, list(runs_in(arguments.corpus, Path(scratch))), arguments.onpar)
                met &= fit_all(fit, constants, arguments.passes)
    if arguments.write:
        lines = [f"  {json.dumps(name)}: {json.dumps(factors)}" for name, factors in constants.items()]
        SHIPPED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
