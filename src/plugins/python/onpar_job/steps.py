"""The clock of a job's steps, and of what else its Python does in them."""

from __future__ import annotations

import atexit
import functools
import gc
import math
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from time import monotonic_ns
from types import FrameType
from typing import Any, TypeVar, cast

from .link import Link

Function = TypeVar("Function", bound=Callable[..., Any])
Row = dict  # One step, with the keys of StepRow in recording/steps.h.

_LIBRARY_FOLDERS = (
    os.path.dirname(os.__file__) + os.sep,
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    "<frozen",
)
_RANKS = (
    ("RANK", "WORLD_SIZE", "LOCAL_RANK"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"),
)
# Between two steps the job has pushed our code out of the CPU's caches, so short steps are sent together.
_FLUSH_EVERY_NS = 100_000_000
_MOST_PENDING = 256
_EARLY_STEPS = 13
_NOTABLE_NS = 1_000_000


def is_library(file: str) -> bool:
    return "-packages/" in file or file.startswith(_LIBRARY_FOLDERS)


def line_of(frame: FrameType) -> str:
    """As PyTorch's profiler names a frame, but with the line that runs."""
    return f"{os.path.basename(frame.f_code.co_filename)}({frame.f_lineno}): {frame.f_code.co_name}"


def users_line() -> str:
    frame: FrameType | None = sys._getframe()
    while frame is not None and is_library(frame.f_code.co_filename):
        frame = frame.f_back
    return line_of(frame) if frame is not None else ""


def guarded(hook: Function) -> Function:
    """An error of ours ends the observing, and never the job."""

    @functools.wraps(hook)
    def run(*arguments: Any) -> Any:
        if job.is_on:
            try:
                return hook(*arguments)
            except Exception as error:
                job.step_aside(error)
        return None

    return cast(Function, run)


class Device:
    """What a framework adds to a step. This one knows only the host."""

    def mark(self, row: Row[str, Any]) -> None:
        """The host has launched the last of the step."""

    def gather(self) -> None:
        """Starts copying what the latest steps left on the device."""

    def complete(self, row: Row[str, Any]) -> bool:
        """Adds what the device has by now, without waiting. False if it is not done."""
        return True

    def wait(self) -> None:
        """Until the device has caught up."""

    def restart_clock(self) -> None:
        """The next step starts now."""

    def place(self) -> dict[str, int]:
        """The rank and world size, if the framework knows them."""
        return {}

    def facts(self) -> dict[str, Any]:
        return {}


class Job:
    def __init__(self) -> None:
        self.is_on = True
        self.is_trial = False
        self.device = Device()
        self.link: Link | None = None
        self.orders: dict[str, Callable[[Any], None]] = {"stop_after": self._stop_after}
        # Each runs on the job's thread after every step, with its number, until it returns False.
        self.between_steps: list[Callable[[int], bool]] = []
        self.spans: list[tuple[str, int, int]] | None = None  # Kept while a window is open.
        self._begin()
        os.register_at_fork(after_in_child=self._forked)
        atexit.register(self._finish)

    def _begin(self) -> None:
        self.row: Row[str, Any] = {}
        self.number = 0
        self.kind = ""
        self.thread = threading.main_thread().ident
        self._started = self._flushed = self._collecting = monotonic_ns()
        self._phases: list[tuple[str, int, str]] = []
        self._pending: deque[Row[str, Any]] = deque()
        self._beat: tuple[int, str] = (0, "starting")

    def _forked(self) -> None:
        # Freeing one of the parent's CUDA events would abort the child. A frozen cycle is never freed.
        inherited: list[Any] = [*vars(self).values(), *self.between_steps]
        inherited.append(inherited)
        gc.freeze()
        if self.link:
            self.link.forget()
            gc.callbacks.remove(self._on_collection)
        self.link = self.spans = None
        self.between_steps.clear()
        self._begin()

    def connect(self) -> Link:
        """At the first sign of a model, so that launchers and loader workers never do."""
        if not self.link:
            self.link = Link(self._obey, self._send_beat)
            gc.callbacks.append(self._on_collection)
            self.introduce()
        return self.link

    def introduce(self) -> None:
        link = self.connect()
        names = next((names for names in _RANKS if os.environ.get(names[0], "").isdigit()), ("", "", ""))
        values = zip(("rank", "world_size", "local_rank"), (os.environ.get(name, "") for name in names))  # noqa: B905
        place = {key: int(value) for key, value in values if value.isdigit()}
        link.send("hello", {"pid": os.getpid(), "stack_signal": link.stack_signal, **place, **self.device.place()})
        link.flush()

    def step_aside(self, error: Exception) -> None:
        self.is_on = False
        try:
            link = self.connect()
            link.send("aside", f"{type(error).__name__}: {error}"[:300])
            link.flush(1)
        except Exception:
            pass  # The recorder is gone, and nobody is left to tell.

    def _obey(self, kind: str, body: Any) -> None:
        try:
            self.orders[kind](body)
        except Exception as error:
            self.step_aside(error)

    def _send_beat(self) -> None:
        phases = self._phases[:1]
        beat = (self.number, phases[0][0] if phases else "step" if self.number else "starting")
        if self.link and beat != self._beat:
            self._beat = beat
            self.link.send("beat", {"step": beat[0], "phase": beat[1]})

    def flush(self, within_s: float = 0) -> None:
        self._send_beat()
        self._flushed = monotonic_ns()
        if self.link:
            self.link.flush(within_s)

    def add(self, key: str, amount: float) -> None:
        self.row[key] = self.row.get(key, 0) + amount

    def spent(self, what: str, start: int, line: str = "", detail: str = "") -> None:
        """Charges the time since `start` to this step. What lies inside a phase is the phase's."""
        end = monotonic_ns()
        if self.spans is not None:
            self.spans.append((what, start, end))
        if self._phases:
            return
        self.add(what + "_ms", (end - start) / 1e6)
        if self.link and (line or detail):
            pause = {"step": self.number + 1, "kind": what, "ms": (end - start) / 1e6, "line": line, "detail": detail}
            self.link.send("pause", pause)

    def is_in(self, phase: str) -> bool:
        return bool(self._phases) and any(name == phase for name, _, _ in self._phases)

    def enter(self, phase: str, line: str | None = None) -> None:
        self._phases.append((phase, monotonic_ns(), users_line() if line is None else line))
        self.flush()

    def leave(self, phase: str, detail: str = "") -> None:
        index = max((index for index, (name, _, _) in enumerate(self._phases) if name == phase), default=None)
        if index is not None:
            _, start, line = self._phases.pop(index)
            self.spent(phase, start, line, detail)
            self.flush()

    def _on_collection(self, phase: str, info: dict[str, int]) -> None:
        if phase == "start":
            self._collecting = monotonic_ns()
        elif self.is_on and self.number:
            is_notable = monotonic_ns() - self._collecting > _NOTABLE_NS
            line, detail = (users_line(), f"generation {info['generation']}") if is_notable else ("", "")
            self.spent("gc", self._collecting, line, detail)

    def end_step(self, kind: str) -> None:
        link = self.connect()
        now = monotonic_ns()
        is_first = kind != self.kind
        if is_first:
            self._send_complete()
            self.kind, self.number, self.thread = kind, 0, threading.get_ident()
            self.introduce()
        self.number += self.row.get("covers", 1)
        row, self.row = self.row, {}
        row.update(number=self.number, kind=kind, at_s=time.time(), ms=(now - self._started) / 1e6)
        if self.spans is not None:
            self.spans.append((f"ProfilerStep#{self.number}", self._started, now))
        self._started = now
        self.device.mark(row)
        self._pending.append(row)
        if is_first or self.number == 10:
            link.send("facts", {name: str(value) for name, value in self.device.facts().items()})
        if self.between_steps:
            for action in list(self.between_steps):
                if not action(self.number):
                    self.between_steps.remove(action)
        if now - self._flushed > _FLUSH_EVERY_NS or len(self._pending) > _MOST_PENDING or self.number < _EARLY_STEPS:
            self._send_complete()
            self.flush()
            self.is_on = link.is_open or self.spans is not None

    def _send_complete(self) -> None:
        self.device.gather()
        while self.link and self._pending and self.device.complete(self._pending[0]):
            row = self._pending.popleft()
            if not math.isfinite(row.get("loss", 0)):
                del row["loss"]
                row["loss_is_nan"] = True
            self.link.send("step", row)

    def settle(self) -> None:
        self.device.wait()
        self._send_complete()

    def _stop_after(self, last: int) -> None:
        def stop(number: int) -> bool:
            if number < last or not self.link:
                return True
            self.close_window()
            self.link.send("stopped", True)
            self.flush(5)
            for stream in (sys.stdout, sys.stderr):
                stream.flush()
            while self.link.is_open:  # onpar ends the job once every rank is here.
                time.sleep(0.05)
            return False

        self.between_steps.append(stop)

    def restart_clock(self) -> None:
        self._started = monotonic_ns()
        self.device.restart_clock()

    def close_window(self) -> None:
        self.orders.get("close_window", lambda _: None)(None)
        self.settle()

    def _finish(self) -> None:
        if not self.link or not self.is_on:
            return
        try:
            # A job that dies may have left its device stuck, so nothing is waited for then.
            if not hasattr(sys, "last_value"):
                self.orders.get("close_window", lambda _: None)(None)
            for _ in range(20):
                self._send_complete()
                time.sleep(0.005 * bool(self._pending))
        except Exception as error:
            self.step_aside(error)
        self.is_on = False
        self.flush(2)


job = Job()
