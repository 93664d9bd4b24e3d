"""Speeds up a PyTorch job from outside. Each change is switched on by a variable, such as ONPAR_TF32=on.

switches     which changes are wanted, have acted, or have stepped aside
models       the call of each outermost module, around which most changes are made
traced       what torch.compile must see into
attention    hand-written attention, found in a compiled graph
graphs       CUDA graphs of a model's forward and backward pass, which python_state guards
generation   Hugging Face's generate()
optimizers, loaders, distributed, host
"""

from __future__ import annotations

import gc
import os
from collections.abc import Callable
from typing import Any

import torch

from . import distributed, generation, host, loaders, models, optimizers
from .switches import NAMES, switches

_PARTS = (host, models, generation, optimizers, loaders, distributed)


def install(after_import: Callable[[str, Callable[[Any], None]], None]) -> None:
    values = {name: os.environ.get("ONPAR_" + name, "") for name in NAMES}
    switches.wanted = {name: value for name, value in values.items() if value not in ("", "off")}
    switches.is_screening = "ONPAR_SCREENING" in os.environ
    # A loader's new worker would abort if it collected one of the parent's graphs or events.
    os.register_at_fork(after_in_child=gc.freeze)
    for part in _PARTS if torch.__version__ >= (2, 4) else (loaders,):
        part.install(after_import)
    switch({"ONPAR_" + name: value for name, value in switches.wanted.items()})


def switch(settings: dict[str, str]) -> None:
    """Between two steps."""
    switches.wanted = {name: settings["ONPAR_" + name] for name in NAMES if "ONPAR_" + name in settings}
    switches.aside.clear()
    for action in switches.on_switch:
        action()


def report() -> dict[str, Any]:
    """With the keys of ChangesReport in record/ranks.h."""
    return {
        "acted": ["ONPAR_" + name for name in switches.acted],
        "aside": {"ONPAR_" + name: why for name, why in switches.aside.items()},
        "traits": sorted({trait for find in switches.traits for trait in find()}),
    }
