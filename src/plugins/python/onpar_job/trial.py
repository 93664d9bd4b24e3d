"""A trial of the tuner's: the job takes as many steps as it is told, and waits. It may be told to switch changes."""

from __future__ import annotations

import os
import queue
import random
import sys
from typing import Any

from .steps import job

_orders: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
_steps_left = 1


def seed(framework: Any) -> None:
    """So that the trials of a job that sets no seed can be compared."""
    rank = int(os.environ.get("RANK", "0"))
    random.seed(rank)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(rank)
    if framework.__name__ == "torch":
        framework.manual_seed(rank)


def _wait_for_order(_: int) -> bool:
    global _steps_left  # noqa: PLW0603
    _steps_left -= 1
    if _steps_left > 0:
        return True
    link, changes = job.connect(), sys.modules.get("onpar_changes")
    job.close_window()
    link.send("waiting", changes.report() if changes else {})
    job.flush(5)
    while link.is_open:
        try:
            order = _orders.get(timeout=1)
        except queue.Empty:
            continue
        _steps_left = int(order["steps"])
        if changes and "settings" in order:
            changes.switch(order["settings"])
        if "window" in order:
            job.orders["open_window"](order["window"])
        job.restart_clock()
        return _steps_left > 0
    return False


def install() -> None:
    job.orders["go"] = _orders.put
    job.is_trial = True
    if _wait_for_order not in job.between_steps:
        job.between_steps.append(_wait_for_order)
