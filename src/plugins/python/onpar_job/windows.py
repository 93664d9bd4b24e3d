"""A closer look at a few steps. Windows open and close between steps, and leave nothing switched on."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from time import monotonic_ns
from typing import Any

from .link import file_for_onpar
from .steps import is_library, job, line_of

# The names by which onpar's trace analysis knows these pauses.
_RANGES = {"loader": "enumerate(DataLoader)", "gc": "Python GC", "compile": "entire_frame_compile"}
_SAMPLE_EVERY_S = 0.003
_MOST_SAMPLES = 100_000


class Window:
    """Its order has the keys of WindowOrder in record/ranks.h."""

    def __init__(self, order: dict[str, Any]) -> None:
        self.order = order
        self.report: dict[str, Any] = {"purpose": order["purpose"], "first": job.number + 1}
        self.file = file_for_onpar(job.number + 1)
        self.refusal: str | None = None

    def next_step(self) -> None:
        pass

    def close(self) -> None:
        raise NotImplementedError


class _Stacks(threading.Thread):
    """Samples the user's own frames on the job's thread."""

    def __init__(self) -> None:
        super().__init__(name="onpar stacks", daemon=True)
        self.samples: list[tuple[int, tuple[str, ...]]] = []
        self.is_wanted = True
        self.start()

    def run(self) -> None:
        while self.is_wanted and len(self.samples) < _MOST_SAMPLES:
            frame = sys._current_frames().get(job.thread or 0)
            lines = []
            while frame is not None:
                if not is_library(frame.f_code.co_filename):
                    lines.append(line_of(frame))
                frame = frame.f_back
            self.samples.append((monotonic_ns(), tuple(reversed(lines))))
            time.sleep(_SAMPLE_EVERY_S)

    def spans(self) -> list[tuple[str, int, int]]:
        """A sample stands for the time since the one before: one that waited for the GIL sees who held it."""
        spans = []
        running: list[tuple[str, int]] = []
        before = self.samples[0][0] if self.samples else 0
        for now, lines in [*self.samples, (0, ())]:
            kept = len(os.path.commonprefix([[line for line, _ in running], list(lines)]))
            spans += [(line, start, before) for line, start in running[kept:]]
            running[kept:] = [(line, before) for line in lines[kept:]]
            before = now
        return spans

    def ms_by_line(self) -> Counter[str]:
        total: Counter[str] = Counter()
        for (before, _), (now, lines) in zip(self.samples, self.samples[1:]):  # noqa: B905
            if lines:
                total[lines[-1]] += (now - before) // 1000
        return Counter({line: us // 1000 for line, us in total.items()})


def _recorder() -> Any:
    """The library that the CUDA driver has loaded, if it has."""
    try:
        library = ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"], os.RTLD_NOLOAD)
        library.onpar_open_window.restype = library.onpar_close_window.restype = ctypes.c_char_p
    except (KeyError, OSError, AttributeError):
        return None
    return library


class _Timeline(Window):
    """Kernels and launches straight from CUPTI, which hardly slows the host."""

    def __init__(self, order: dict[str, Any]) -> None:
        super().__init__(order)
        self._library = _recorder()
        if self._library:
            job.settle()
            self._note(self._library.onpar_open_window())
        self._stacks = _Stacks()
        job.spans = []

    def _note(self, refusal: bytes | None) -> None:
        if refusal:
            self.refusal = refusal.decode(errors="replace")
            self._library = None

    def next_step(self) -> None:
        if self._library and self._library.onpar_window_is_full(ctypes.c_size_t(self.order["most_bytes"])):
            self.order["steps"] = 0

    def close(self) -> None:
        ranges, job.spans = job.spans or [], None
        self._stacks.is_wanted = False
        self._stacks.join()
        steps = max(job.number + 1 - self.report["first"], 1)
        lines = self._stacks.ms_by_line().most_common(20)
        self.report["lines"] = [{"line": line, "ms": ms / steps} for line, ms in lines]
        if not self._library:
            return
        job.settle()
        # The first step holds the opening, and starts with an empty queue.
        first = f"ProfilerStep#{self.report['first']}"
        text = "".join(f"r {start} {end} {_RANGES.get(name, name)}\n" for name, start, end in ranges if name != first)
        text += "".join(f"p {start} {end} {line}\n" for line, start, end in self._stacks.spans())
        size = ctypes.c_size_t(self.order["most_bytes"])
        self._note(self._library.onpar_close_window(os.fsencode(self.file), size, text.encode(errors="replace")))


class Windows:
    def __init__(self) -> None:
        self.kinds: dict[str, Callable[[dict[str, Any]], Window]] = {"timeline": _Timeline, "spell": _Timeline}
        self.refusal = ""
        self._waiting: list[dict[str, Any]] = []
        self._open: Window | None = None
        self._started: set[tuple[str, int]] = set()
        job.orders.update(windows=self._take, open_window=self._open_now, close_window=self.close)
        os.register_at_fork(after_in_child=self._forked)

    def _forked(self) -> None:
        self._parents = self._open  # Its profiler is not the child's to free.
        self._waiting, self._open = [], None

    def _take(self, orders: list[dict[str, Any]]) -> None:
        self._waiting = sorted((it for it in orders if it["purpose"] in self.kinds), key=lambda it: it["first"])
        if self._after_step not in job.between_steps:
            job.between_steps.insert(0, self._after_step)

    def _open_now(self, order: dict[str, Any]) -> None:
        if order["purpose"] in self.kinds:
            self._take([])
            self._start(order)

    def _after_step(self, number: int) -> bool:
        if self._open:
            self._open.next_step()
            if number + 1 >= self._open.report["first"] + self._open.order["steps"]:
                self.close()
            else:
                job.row["in_window"] = True
            return True
        for order in self._waiting:
            if number + 1 >= order["first"] and (job.kind, order["id"]) not in self._started:
                library = _recorder()
                if library and library.onpar_window_is_open():  # One of time, from before the job's first step.
                    break
                self._started.add((job.kind, order["id"]))
                self._start(order)
                break
        return True

    def _start(self, order: dict[str, Any]) -> None:
        job.enter("window", "")
        try:
            if self.refusal:
                raise RuntimeError(self.refusal)
            self._open = self.kinds[order["purpose"]](order)
        except Exception as error:
            job.connect().send("window", {"purpose": order["purpose"]}, refusal=str(error)[:300])
        job.leave("window")

    def close(self, _: Any = None) -> None:
        window, self._open = self._open, None
        if not window:
            return
        job.enter("window", "")
        try:
            window.close()
        except Exception as error:
            window.refusal = str(error)[:300]
        job.connect().send("window", {**window.report, "last": job.number}, refusal=window.refusal)
        job.leave("window")


windows = Windows()
