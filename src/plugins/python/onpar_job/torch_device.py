"""What PyTorch's device and profiler give: a step's time on the GPU, its loss and memory, and operators with shapes."""

from __future__ import annotations

import itertools
import os
import time
import warnings
from typing import Any

import torch

from .steps import Device, Row, job
from .windows import Window

_WATCHED_STEPS = 10
_LONG_STEP_MS = 40
_MEMORY_EVERY_S = 0.5


def uses_gpu() -> bool:
    return bool(torch.cuda.is_initialized())


def _is_distributed() -> bool:
    return bool(torch.distributed.is_available() and torch.distributed.is_initialized())


class TorchDevice(Device):
    """Only the job's own thread calls CUDA: a call from another would break a graph that is being captured."""

    def __init__(self) -> None:
        self.noted: dict[str, Any] = {}
        self.uses_graphs = False
        self.is_capturing = False
        self._before: tuple[Any, int] | None = None  # The event that ended the step before, and its GPU.
        self._spare: dict[int, list[Any]] = {}
        self._streams: dict[Any, Any] = {}
        self._held: list[tuple[Row[str, Any], Any, int]] = []  # Losses on the GPU, with their versions.
        self._watched: tuple[Any, int] = (None, 0)
        self._copies_at_once = self._has_long_steps = False
        self._counts: dict[str, int] = {}
        self._memory_read = 0.0

    def keep_loss(self, loss: Any) -> None:
        """It is copied later, with those of the next few steps. That waits for nothing either."""
        if not loss.is_cuda:
            if loss.device.type == "cpu":
                job.add("loss", loss.item())
        elif not self.is_capturing:
            self._held.append((job.row, loss.detach(), 0 if loss.is_inference() else loss._version))
            # A graph reuses the memory of its outputs.
            if self._copies_at_once or self.uses_graphs or self._has_long_steps or job.number < _WATCHED_STEPS:
                self._watch_for_changes()
                self.gather()

    def _watch_for_changes(self) -> None:
        """A job that goes on to scale or all-reduce its loss in place must have it copied before that."""
        loss, version = self._watched
        self._copies_at_once |= loss is not None and not loss.is_inference() and loss._version != version
        self._watched = (None, 0) if self.uses_graphs else self._held[-1][1:]

    def gather(self) -> None:
        if not self._held or self.is_capturing:
            return
        held = [it for it in self._held if it[1].is_inference() or it[1]._version == it[2]]
        self._copies_at_once |= len(held) < len(self._held)
        self._held = []
        for _, alike in itertools.groupby(held, lambda it: (it[1].device, it[1].dtype, it[1].shape)):
            rows, losses, _ = zip(*alike)  # noqa: B905
            stacked = (torch.stack(losses) if len(losses) > 1 else losses[0]).to("cpu", non_blocking=True)
            copied = torch.cuda.Event()
            copied.record(self._stream(losses[0].get_device()))
            for place, row in enumerate(rows):
                row.setdefault("losses", []).append((stacked, place, copied))

    def _stream(self, gpu: int) -> Any:
        key = torch._C._cuda_getCurrentStream(gpu)
        if key not in self._streams:
            self._streams[key] = torch.cuda.current_stream(gpu)
        return self._streams[key]

    def mark(self, row: Row[str, Any]) -> None:
        if self.is_capturing or not (self._spare or uses_gpu()):
            return
        gpu = torch._C._cuda_getDevice()
        spare = self._spare.get(gpu)
        if spare is None:
            # A rank that never chose its GPU would otherwise get a context on the first one.
            if not torch._C._cuda_hasPrimaryContext(gpu):
                return
            spare = self._spare[gpu] = []
        event = spare.pop() if spare else torch.cuda.Event(enable_timing=True)
        torch._C._CudaEventBase.record(event, self._stream(gpu))
        row["event"] = (event, gpu)
        self._has_long_steps = row.get("ms", 0) > _LONG_STEP_MS
        if row["at_s"] - self._memory_read > _MEMORY_EVERY_S or job.number < _WATCHED_STEPS:
            self._memory_read = row["at_s"]
            self._read_memory(row, gpu)

    def _read_memory(self, row: Row[str, Any], gpu: int) -> None:
        try:
            stats = torch._C._cuda_memoryStats(gpu)
        except RuntimeError:  # A pluggable allocator keeps none.
            return
        row["peak_bytes"] = stats["allocated_bytes"]["all"]["peak"]
        counts = {"allocator_retries": stats["num_alloc_retries"], "device_frees": stats["segment"]["all"]["freed"]}
        row.update(
            {key: count - self._counts[key] for key, count in counts.items() if count > self._counts.get(key, count)}
        )
        self._counts = counts

    def complete(self, row: Row[str, Any]) -> bool:
        marked, losses = row.get("event"), row.get("losses", ())
        if (marked or losses) and (self.is_capturing or not (marked[0] if marked else losses[0][2]).query()):
            return False
        if losses:
            if not losses[-1][2].query():
                return False
            row["loss"] = sum([(it if it.numel() == 1 else it[place]).item() for it, place, _ in row.pop("losses")])
        if marked:
            del row["event"]
            if self._before and self._before[1] == marked[1]:
                row["host_ms"], row["ms"] = row["ms"], self._before[0].elapsed_time(marked[0])
                self._spare[marked[1]].append(self._before[0])
        self._before = marked
        return True

    def wait(self) -> None:
        self.gather()
        for gpu in self._spare:
            torch.cuda.synchronize(gpu)

    def restart_clock(self) -> None:
        row: Row[str, Any] = {"at_s": 0}
        self.mark(row)
        self._before = row.get("event")

    def place(self) -> dict[str, int]:
        if not _is_distributed():
            return {}
        return {"rank": torch.distributed.get_rank(), "world_size": torch.distributed.get_world_size()}

    def facts(self) -> dict[str, Any]:
        backends = torch.backends
        facts = {
            "framework": f"PyTorch {torch.__version__}",
            "cudnn.benchmark": backends.cudnn.benchmark,
            "deterministic": torch.are_deterministic_algorithms_enabled() or backends.cudnn.deterministic,
            "anomaly_detection": torch.is_anomaly_enabled(),
            "cuda_graphs": self.uses_graphs,
            "threads": torch.get_num_threads(),
        }
        for name, backend in (("matmul", backends.cuda.matmul), ("cudnn", backends.cudnn)):
            try:
                facts[name + ".allow_tf32"] = backend.allow_tf32
            except RuntimeError:  # The job used the newer setting, and the two may not be mixed.
                facts[name + ".allow_tf32"] = getattr(backend, "conv", backend).fp32_precision == "tf32"
        if self._spare:
            facts["chip"] = torch.cuda.get_device_name(next(iter(self._spare)))
            if job.is_trial:
                facts["gpu"] = getattr(torch.cuda.get_device_properties(next(iter(self._spare))), "uuid", "")
        if _is_distributed():
            facts["backend"] = torch.distributed.get_backend()
        return {**facts, **self.noted}


device = TorchDevice()


class Operators(Window):
    """PyTorch's profiler slows the host, so this window is for shapes and not for times."""

    is_starting = False

    def __init__(self, order: dict[str, Any]) -> None:
        super().__init__(order)
        if not uses_gpu():
            raise RuntimeError("the job uses no GPU")
        job.settle()
        self._profiler = self._start(record_shapes=True, with_flops=True)
        self._range: Any = None

    @staticmethod
    def _start(**options: bool) -> Any:
        activities = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA]
        Operators.is_starting = True
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                profiler = torch.profiler.profile(activities=activities, **options)
                profiler.start()
        finally:
            Operators.is_starting = False
        return profiler

    def next_step(self) -> None:
        self._end_range()
        if job.number + 1 < self.report["first"] + self.order["steps"]:
            self._range = torch.autograd.profiler.record_function(f"ProfilerStep#{job.number + 1}")
            self._range.__enter__()

    def _end_range(self) -> None:
        if self._range:
            self._range.__exit__(None, None, None)
        self._range = None

    def close(self) -> None:
        self._end_range()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self._profiler.stop()
                self._profiler.export_chrome_trace(self.file)
        finally:
            del self._profiler
            self._detach()

    def _detach(self) -> None:
        """CUPTI slows every launch until it is torn down. Before CUDA 12.6 that crashes a job with graphs."""
        cuda = tuple(int(part) for part in (torch.version.cuda or "0").split(".")[:2])
        if "TEARDOWN_CUPTI" in os.environ or cuda == (0,) or (cuda < (12, 6) and device.uses_graphs):
            return
        # Kineto tears down at the next CUDA call of any thread, such as NCCL's, and frees what a trace still points
        # to. So that is left to a second, empty profile.
        empty = self._start()
        os.environ["TEARDOWN_CUPTI"] = "1"
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                empty.stop()
            for _ in range(10):
                time.sleep(0.02)
                torch.cuda.synchronize()
        finally:
            os.environ.pop("TEARDOWN_CUPTI", None)
