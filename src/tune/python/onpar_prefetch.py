"""Copies the next batch to the GPU while this one is being used.

    for inputs, labels in onpar_prefetch.Prefetcher(loader):
        ...

The batches arrive on the GPU, so the loop's own `.to(device)` does nothing. Two batches are on the GPU at a time.
"""

from __future__ import annotations

import copy
import os
import sys
from collections.abc import Callable, Iterable, Iterator, MutableMapping, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Generic, TypeVar, cast

import torch

Batch = TypeVar("Batch")


def _map_tensors(function: Callable[[Any], Any], batch: Any) -> Any:
    if isinstance(batch, torch.Tensor):
        return function(batch)
    if isinstance(batch, MutableMapping):
        mapped = copy.copy(batch)
        for key, value in batch.items():
            mapped[key] = _map_tensors(function, value)
        return mapped
    if isinstance(batch, tuple) and hasattr(batch, "_fields"):
        return type(batch)(*(_map_tensors(function, item) for item in batch))
    if type(batch) in (list, tuple):
        return type(batch)(_map_tensors(function, item) for item in batch)
    return batch


def _own_device() -> Any:
    """A rank that never called set_device still means its own GPU."""
    rank = os.environ.get("LOCAL_RANK", "")
    if torch.cuda.current_device() == 0 and rank.isdigit() and int(rank) < torch.cuda.device_count():
        return torch.device("cuda", int(rank))
    return torch.device("cuda", torch.cuda.current_device())


class _Ahead(Generic[Batch]):
    """Batches are drawn on the caller's thread, so that random numbers are drawn in the same order in every run.

    Pinning is a copy on the host, as slow as the transfer, so it goes to a thread of its own.
    """

    def __init__(self, batches: Iterator[Batch], stream: Any) -> None:
        self._batches = batches
        self._stream = stream
        self._copier = ThreadPoolExecutor(1, thread_name_prefix="onpar-prefetch")
        self._coming: Future[tuple[Batch, Any]] | None = None

    def __iter__(self) -> _Ahead[Batch]:
        return self

    def __len__(self) -> int:
        return len(cast(Sized, self._batches))

    def __next__(self) -> Batch:
        coming = self._draw() if self._coming is None else self._coming
        self._coming = None
        batch, copied = coming.result()
        self._coming = self._draw()  # Only now, since a loader may fill the same buffer again.
        stream = torch.cuda.current_stream(self._stream.device)
        stream.wait_event(copied)
        # Without this, the allocator could give the memory to the next copy while kernels still read it.
        _map_tensors(lambda tensor: tensor.record_stream(stream) if tensor.is_cuda else None, batch)
        return batch

    def _draw(self) -> Future[tuple[Batch, Any]]:
        try:
            batch = next(self._batches)
        except Exception as failure:  # The end too. It is raised where the job would have met it.
            failed: Future[tuple[Batch, Any]] = Future()
            failed.set_exception(failure)
            return failed
        return self._copier.submit(self._copy, batch)

    def _copy(self, batch: Batch) -> tuple[Batch, Any]:
        def send(tensor: Any) -> Any:
            if tensor.device.type != "cpu" or tensor.layout != torch.strided:
                return tensor
            return tensor.pin_memory().to(self._stream.device, non_blocking=True)

        with torch.cuda.device(self._stream.device), torch.cuda.stream(self._stream):
            return _map_tensors(send, batch), self._stream.record_event()


class Prefetcher(Generic[Batch]):
    """Wraps any iterable of tensors, or of lists, tuples and dictionaries of them."""

    def __init__(self, loader: Iterable[Batch], device: Any = None) -> None:
        self._loader = loader
        self._stream = torch.cuda.Stream(_own_device() if device is None else device)

    def __iter__(self) -> Iterator[Batch]:
        return _Ahead(iter(self._loader), self._stream)

    def __len__(self) -> int:
        return len(cast(Sized, self._loader))


def install() -> None:
    """Prefetches for every DataLoader that is iterated once the process is using a GPU."""
    plain = torch.utils.data.DataLoader.__iter__
    streams: dict[Any, Any] = {}  # The allocator keeps a pool for each stream, so epochs share one.

    def ahead(loader: Any) -> Any:
        if not torch.cuda.is_initialized() or torch.utils.data.get_worker_info() is not None:
            return plain(loader)
        device = _own_device()
        if device not in streams:
            streams[device] = torch.cuda.Stream(device)
            print(f"onpar: prefetching to {device}", file=sys.stderr, flush=True)
        return _Ahead(plain(loader), streams[device])

    torch.utils.data.DataLoader.__iter__ = ahead
