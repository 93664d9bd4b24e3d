"""What PyTorch's device and profiler give: a step's time on the GPU, its loss and memory, and operators with shapes."""

from __future__ import annotations

import os
import time
import warnings
from typing import Any

import torch

from .steps import Device, Row, job
from .windows import Window

_LOSS_SLOTS = 4096
_MEMORY_EVERY_S = 0.5


def uses_gpu() -> bool:
    return bool(torch.cuda.is_initialized())


def is_capturing() -> bool:
    return uses_gpu() and bool(torch.cuda.is_current_stream_capturing())


def _is_distributed() -> bool:
    return bool(torch.distributed.is_available() and torch.distributed.is_initialized())


class TorchDevice(Device):
    """Only the job's own thread calls CUDA: a call from another would break a graph that is being captured."""

    def __init__(self) -> None:
        self.noted: dict[str, Any] = {}
        self.uses_graphs = False
        self._before: tuple[Any, int] | None = None  # The event that ended the step before, and its GPU.
        self._spare: dict[int, list[Any]] = {}
        self._slots: dict[Any, Any] = {}
        self._slots_used = 0
        self._counts: dict[str, int] = {}
        self._memory_read = 0.0

    def keep_loss(self, loss: Any) -> None:
        """A copy to pinned memory waits for nothing, and is read once the step's event has passed."""
        if not loss.is_cuda:
            if loss.device.type == "cpu":
                job.add("loss", loss.item())
            return
        if is_capturing():
            return
        if loss.dtype not in self._slots:
            self._slots[loss.dtype] = torch.zeros(_LOSS_SLOTS, dtype=loss.dtype, device="cpu", pin_memory=True).unbind()
        self._slots_used += 1
        slot = self._slots[loss.dtype][self._slots_used % _LOSS_SLOTS]
        slot.copy_(loss.detach() if loss.dim() == 0 else loss.detach().view(()), non_blocking=True)
        job.row.setdefault("losses", []).append(slot)

    def mark(self, row: Row[str, Any]) -> None:
        if not uses_gpu():
            return
        # A rank that never chose its GPU would otherwise get a context on the first one.
        gpu = torch._C._cuda_getDevice()
        if not torch._C._cuda_hasPrimaryContext(gpu) or is_capturing():
            return
        spare = self._spare.setdefault(gpu, [])
        event = spare.pop() if spare else torch.cuda.Event(enable_timing=True)
        event.record(torch.cuda.current_stream(gpu))
        row["event"] = (event, gpu)
        if row["at_s"] - self._memory_read > _MEMORY_EVERY_S or job.number < 10:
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
        marked = row.get("event")
        if marked and (is_capturing() or not marked[0].query()):
            return False
        losses = row.pop("losses", None)
        if marked:
            del row["event"]
            if losses:
                row["loss"] = sum([slot.item() for slot in losses])
            if self._before and self._before[1] == marked[1]:
                row["host_ms"], row["ms"] = row["ms"], self._before[0].elapsed_time(marked[0])
                self._spare[marked[1]].append(self._before[0])
        self._before = marked
        return True

    def wait(self) -> None:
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
