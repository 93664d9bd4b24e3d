"""Which changes are wanted, which have acted, and which have stepped aside."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

AfterImport = Callable[[str, Callable[[Any], None]], None]

NAMES = (
    *("PREFETCH", "PIN", "WORKERS", "ASYNC_COPY", "NO_NAN_FILTER", "GC_FREEZE", "KEEP_CACHE", "GRAPHS"),
    *("DDP_BUCKETS", "NO_SYNC", "FSDP_PREFETCH", "COMPRESS"),
    *("FUSED_OPTIMIZER", "PAD", "CHANNELS_LAST", "CUDNN_BENCHMARK", "SDPA", "COMPILE", "TF32", "BF16"),
)


class Unfit(Exception):
    """A change cannot be made to this job. Its text says why."""


def is_users(file: str) -> bool:
    ours = os.path.dirname(os.path.dirname(__file__))
    return "-packages/" not in file and not file.startswith((os.path.dirname(os.__file__), ours, "<frozen"))


def _say(text: str) -> None:
    """In one write, since ranks share a log."""
    sys.stderr.write(f"onpar: {text}\n")


class Switches:
    def __init__(self) -> None:
        self.wanted: dict[str, str] = {}
        self.acted: set[str] = set()
        self.aside: dict[str, str] = {}
        self.is_screening = False  # Any change may then be switched on later.
        self.on_switch: list[Callable[[], None]] = []
        self.traits: list[Callable[[], Iterable[str]]] = []  # Each says what the job has that a change could act on.

    def may_want(self, *names: str) -> bool:
        return self.is_screening or any(name in self.wanted for name in names)

    def is_on(self, name: str) -> bool:
        return name in self.wanted and name not in self.aside

    def act(self, name: str) -> None:
        if name not in self.acted:
            self.acted.add(name)
            _say(f"ONPAR_{name} is in use")

    def step_aside(self, name: str, why: object) -> None:
        text = str(why).strip().split("\n")[0][:200]
        self.aside[name] = text if isinstance(why, (str, Unfit)) else f"{type(why).__name__}: {text}"
        _say(f"ONPAR_{name} steps aside: {self.aside[name]}")

    @contextlib.contextmanager
    def trying(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.step_aside(name, error)


switches = Switches()
