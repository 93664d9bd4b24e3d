"""Copies the next batch to the GPU while this one is being used.

    for inputs, labels in onpar_prefetch.Prefetcher(loader):
        ...

A Prefetcher's batches arrive on the GPU. Under ONPAR_PREFETCH=on, every DataLoader's stay on the host, and the job's
own `.to(device)` finds its copy made. Either way two batches are on the GPU at a time.
"""

from __future__ import annotations

import copy
import functools
import itertools
import os
import random
import sys
from collections.abc import Callable, Iterable, Iterator, MutableMapping, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Generic, TypeVar, cast

import torch

Batch = TypeVar("Batch")

_RANK_VARIABLES = ("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID")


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


def _tensors_in(batch: Any) -> list[Any]:
    if isinstance(batch, torch.Tensor):
        return [batch]
    items = batch.values() if isinstance(batch, MutableMapping) else batch if isinstance(batch, (list, tuple)) else ()
    return [tensor for item in items for tensor in _tensors_in(item)]


def _is_on_host(tensor: Any) -> bool:
    return bool(tensor.device.type == "cpu" and tensor.layout == torch.strided and not tensor.is_nested)


def _own_device() -> Any:
    """A rank that never called set_device still means its own GPU."""
    rank = next((os.environ[name] for name in _RANK_VARIABLES if name in os.environ), "")
    if torch.cuda.current_device() == 0 and rank.isdigit() and int(rank) < torch.cuda.device_count():
        return torch.device("cuda", int(rank))
    return torch.device("cuda", torch.cuda.current_device())


def _gpu_in(device: Any) -> Any:
    """With its number. None for any other device."""
    if device is None or device.type != "cuda":
        return None
    return torch.device("cuda", torch.cuda.current_device() if device.index is None else device.index)


@functools.cache
def _say(text: str) -> None:
    print(f"onpar: {text}", file=sys.stderr, flush=True)


class _Link:
    """The way to one GPU. Pinning is a copy on the host, as slow as the transfer, so it has a thread of its own."""

    def __init__(self, device: Any) -> None:
        self._stream = torch.cuda.Stream(device)
        self._copier = ThreadPoolExecutor(1, thread_name_prefix="onpar-prefetch")
        begin = torch.cuda.CUDAGraph.capture_begin

        # An allocation on any thread would spoil a graph that is being captured.
        @functools.wraps(begin)
        def begin_when_idle(*arguments: Any, **options: Any) -> Any:
            self._copier.submit(int).result()
            return begin(*arguments, **options)

        torch.cuda.CUDAGraph.capture_begin = begin_when_idle

    def is_usable(self) -> bool:
        return not torch.cuda.is_current_stream_capturing()

    def send(self, tensor: Any) -> Future[tuple[Any, Any]]:
        def pin_and_copy() -> tuple[Any, Any]:
            with torch.cuda.device(self._stream.device), torch.cuda.stream(self._stream):
                return tensor.pin_memory().to(self._stream.device, non_blocking=True), self._stream.record_event()

        return self._copier.submit(pin_and_copy)

    def receive(self, sent: Future[tuple[Any, Any]]) -> Any:
        tensor, copied = sent.result()
        stream = torch.cuda.current_stream(self._stream.device)
        stream.wait_event(copied)
        # Without this, the allocator could give the memory to the next copy while kernels still read it.
        tensor.record_stream(stream)
        return tensor


@functools.cache
def _link_to(device: Any) -> _Link:
    """The allocator keeps a pool for each stream, so loaders and epochs share one."""
    return _Link(device)


def _datasets_in(dataset: Any) -> list[Any]:
    inner = [vars(dataset).get("dataset")] if isinstance(dataset, torch.utils.data.Dataset) else []
    if isinstance(dataset, torch.utils.data.ConcatDataset):
        inner = dataset.datasets
    return [dataset, *(each for part in inner if part is not None for each in _datasets_in(part))]


def position_in(loader: Any) -> str | None:
    """What may save its place in a checkpoint. That place would be a batch ahead, and a resume would skip the batch."""
    data = torch.utils.data
    if hasattr(loader, "state_dict"):
        return "it has a state_dict"
    if not isinstance(loader, data.DataLoader):
        return None
    if any(hasattr(each, "state_dict") for each in _datasets_in(loader.dataset)):
        return "its dataset has a state_dict"
    if isinstance(loader.dataset, data.IterableDataset):
        return "its dataset is iterable"
    samplers = (loader.sampler, loader.batch_sampler, getattr(loader.batch_sampler, "sampler", None))
    for sampler in samplers:
        is_plain = sampler is None or type(sampler) in (list, tuple, range)
        if not is_plain and not type(sampler).__module__.startswith("torch.utils.data."):
            return "its sampler is not one of PyTorch's"
    return None


def random_state() -> list[Any]:
    """Of the generators on the host."""
    state = [random.getstate(), torch.get_rng_state().tolist()]
    if numpy := sys.modules.get("numpy"):
        _, keys, *rest = numpy.random.get_state()
        state += [keys.tolist(), *rest]
    return state


def state_around(loader: Any) -> list[Any]:
    """What a loader with no workers can move as it draws, and a checkpoint may hold."""
    state, numpy = random_state(), sys.modules.get("numpy")
    for owner in (*_datasets_in(loader.dataset), loader.collate_fn):
        for value in getattr(owner, "__dict__", {}).values():
            if isinstance(value, (int, float, str)):
                state.append(repr(value))
            elif isinstance(value, random.Random):
                state.append(value.getstate())
            elif isinstance(value, torch.Generator):
                state.append(value.get_state().tolist())
            elif numpy and isinstance(value, numpy.random.Generator):
                state.append(repr(value.bit_generator.state))
            elif numpy and isinstance(value, numpy.random.RandomState):
                state.append(repr(value.get_state()))
    return state


def _drawn(batches: Iterator[Any], prepare: Callable[[Any], Any]) -> Future[Any]:
    """On the caller's thread, so that things happen in the same order in every run."""
    outcome: Future[Any] = Future()
    try:
        outcome.set_result(prepare(next(batches)))
    except Exception as failure:  # The end too. It is raised where the job would have met it.
        outcome.set_exception(failure)
    return outcome


class Prefetcher(Generic[Batch]):
    """Wraps any iterable of tensors, or of lists, tuples and dictionaries of them.

    It draws one batch ahead, except from a loader that may save its position.
    """

    def __init__(self, loader: Iterable[Batch], device: Any = None) -> None:
        self._loader = loader
        self._link = _link_to(_own_device() if device is None else _gpu_in(torch.device(device)))

    def __len__(self) -> int:
        return len(cast(Sized, self._loader))

    def __iter__(self) -> Iterator[Batch]:
        batches = iter(self._loader)
        position = position_in(self._loader)
        if position:
            _say(f"a loader is not read ahead, since {position}")
        coming = None
        while True:
            try:
                batch, sent = (coming or _drawn(batches, self._send)).result()
            except StopIteration:
                return
            batch = self._receive(batch, sent)
            # Only now, since a loader may fill the same buffer again.
            coming = None if position else _drawn(batches, self._send)
            yield batch

    def _send(self, batch: Any) -> tuple[Any, dict[int, Any]]:
        return batch, {id(tensor): self._link.send(tensor) for tensor in _tensors_in(batch) if _is_on_host(tensor)}

    def _receive(self, batch: Any, sent: dict[int, Any]) -> Any:
        return _map_tensors(lambda each: self._link.receive(sent[id(each)]) if id(each) in sent else each, batch)


class _Route:
    """Where the job sends the tensor at one place in a loader's batches."""

    def __init__(self, on_use: Callable[[], None]) -> None:
        self.on_use = on_use
        self.device: Any = None
        self.is_sound: bool | None = None  # Whether the first copy made ahead was what the job asked for.


class _HostTensor(torch.Tensor):  # type: ignore[misc]
    """A loader's own tensor, whose copy may be on its way to the GPU. Whatever is made from it is a plain tensor."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    _route: _Route
    _sent: tuple[Any, Future[tuple[Any, Any]]] | None
    _as_sent: tuple[int, int]

    @staticmethod
    def on(route: _Route, tensor: Any, is_ahead: bool) -> Any:
        wrapped = tensor.as_subclass(_HostTensor)
        wrapped._route, wrapped._sent, wrapped._as_sent = route, None, (wrapped._version, wrapped.data_ptr())
        if is_ahead and route.device is not None and route.is_sound is not False:
            wrapped._sent = (route.device, _link_to(route.device).send(tensor))
        return wrapped

    def _plain(self) -> Any:
        return self.as_subclass(torch.Tensor)

    def _source_for(self, device: Any) -> Any:
        """The copy, if there is a true one on that device."""
        gpu, route = _gpu_in(device), self._route
        if gpu is None:
            return self
        sent, self._sent, route.device = self._sent, None, gpu
        is_same = self._as_sent == (self._version, self.data_ptr()) and not self.requires_grad
        if not sent or sent[0] != gpu or not is_same or not _link_to(gpu).is_usable() or sent[1].exception():
            return self
        arrived = _link_to(gpu).receive(sent[1])
        if route.is_sound is None:  # A write through NumPy or .data leaves no other trace.
            route.is_sound = torch.equal(arrived, self._plain().to(gpu))
        if not route.is_sound:
            return self
        route.on_use()
        return arrived

    def to(self, *arguments: Any, **options: Any) -> Any:
        if torch.compiler.is_compiling() or "copy" in options or len(arguments) > 2:
            return torch.Tensor.to(self, *arguments, **options)
        device = torch._C._nn._parse_to(*arguments, **options)[0]
        return torch.Tensor.to(self._source_for(device), *arguments, **options)

    def cuda(self, device: Any = None, *arguments: Any, **options: Any) -> Any:
        source = self
        if not torch.compiler.is_compiling():
            source = self._source_for(torch.device("cuda" if device is None else device))
        return torch.Tensor.cuda(source, device, *arguments, **options)

    def numpy(self, **options: Any) -> Any:
        self._sent = None
        return self._plain().numpy(**options)

    def __repr__(self, **options: Any) -> str:
        return repr(self._plain())

    def __format__(self, spec: str) -> str:
        return format(self._plain(), spec)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._plain().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return copy.deepcopy(self._plain(), memo)


class _Ahead:
    """A DataLoader's iterator. The first two batches show what the job sends where, and whether a draw can be seen."""

    def __init__(self, loader: Any, batches: Iterator[Any], on_use: Callable[[], None]) -> None:
        self._batches = batches
        self._on_use = on_use
        self._has_workers = loader.num_workers > 0
        self._loader = loader
        self._left = len(loader)
        self._routes: dict[int, _Route] = {}
        self._first: list[Any] | None = None
        self._draws_unseen: bool | None = None
        self._coming: Future[Any] | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_batches"), name)

    def __iter__(self) -> _Ahead:
        return self

    def __len__(self) -> int:
        return len(cast(Sized, self._batches))

    def __next__(self) -> Any:
        coming, self._coming = self._coming, None
        self._left -= 1
        if coming:
            batch = coming.result()
        else:
            batch = self._probe() if self._draws_unseen is None else next(self._batches)
            if self._draws_unseen is not False:
                batch = self._wrap(batch, is_ahead=False)
        gpus = {route.device for route in self._routes.values() if route.is_sound is not False} - {None}
        # Not past the end, where a sampler draws random numbers and the workers are stopped.
        if self._draws_unseen and self._left > 0 and gpus and all(_link_to(gpu).is_usable() for gpu in gpus):
            self._coming = _drawn(self._batches, lambda drawn: self._wrap(drawn, is_ahead=True))
        return batch

    def _probe(self) -> Any:
        if self._first is None:
            batch = next(self._batches)
            self._first = _tensors_in(batch)
            return batch
        has_workers = self._has_workers
        before = has_workers or state_around(self._loader)
        batch = next(self._batches)
        first, second = (
            {tensor.data_ptr() for tensor in tensors if _is_on_host(tensor)} - {0}
            for tensors in (self._first, _tensors_in(batch))
        )
        self._first = []
        self._draws_unseen = not first & second and before == (has_workers or state_around(self._loader))
        if not self._draws_unseen:
            _say("a loader is left alone, since a draw moves random numbers or a counter, or reuses a buffer")
        return batch

    def _wrap(self, batch: Any, is_ahead: bool) -> Any:
        places = itertools.count()

        def wrap(tensor: Any) -> Any:
            route = self._routes.setdefault(next(places), _Route(self._on_use))
            is_plain = type(tensor) is torch.Tensor and not tensor.requires_grad and not tensor.is_inference()
            return _HostTensor.on(route, tensor, is_ahead) if is_plain and _is_on_host(tensor) else tensor

        return _map_tensors(wrap, batch)


def ahead(loader: Any, plain: Callable[[Any], Iterator[Any]], on_use: Callable[[], None]) -> Iterator[Any]:
    """The batches of plain(loader), read one ahead if the job cannot see that."""
    if torch.is_inference_mode_enabled():
        return plain(loader)
    if position := position_in(loader):
        _say(f"a loader is left alone, since {position}")
        return plain(loader)
    return _Ahead(loader, plain(loader), on_use)
