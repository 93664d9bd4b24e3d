"""onpar's eyes inside a job. It observes and carries out orders; record/ranks.h has the other end and judges.

link      the socket, and the thread that hears orders
steps     the clock of steps and phases, which knows no framework
windows   timelines, operators and Python stacks over a few steps
pytorch   the hooks into PyTorch and what is built on it
jax_jit   the hooks into JAX
trial     steps on the tuner's order
"""

from __future__ import annotations

import importlib
import os
import re
from collections.abc import Callable
from typing import Any

from . import trial
from .steps import job

_FRAMEWORKS = {"torch": ("PyTorch", ".pytorch", (2, 1), 3), "jax": ("JAX", ".jax_jit", (0, 4), 1)}


def observe(framework: Any, after_import: Callable[[str, Callable[[Any], None]], None]) -> None:
    name, hooks, oldest, too_new = _FRAMEWORKS[framework.__name__]
    try:
        version = tuple(int(part) for part in re.findall(r"\d+", framework.__version__)[:2])
        if not oldest <= version < (too_new,):
            raise RuntimeError(f"{name} {framework.__version__} is not from {oldest[0]}.{oldest[1]} to {too_new - 1}.x")
        importlib.import_module(hooks, __name__).install(after_import)
        if "ONPAR_TRIAL" in os.environ:
            trial.seed(framework)
            trial.install()
    except Exception as error:
        job.step_aside(error)
