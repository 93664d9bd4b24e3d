"""Enough of PyTorch for onpar_prefetch. A tensor can be read only by a stream that has waited for its copy."""

import contextlib
import threading
from collections import namedtuple
from types import SimpleNamespace

strided = "strided"
device = namedtuple("device", "type index")
_local = threading.local()


class Stream:
    def __init__(self, device):
        self.device, self.copied, self.awaited = device, [], []

    def record_event(self):
        return list(self.copied)

    def wait_event(self, event):
        self.awaited += event


_compute = Stream(device("cuda", 0))


class Tensor:
    def __init__(self, value, place=None, pinned=False):
        self.value, self.device, self.pinned = value, place or device("cpu", 0), pinned
        self.layout, self.is_cuda, self.users = strided, place is not None, []

    def pin_memory(self):
        return Tensor(self.value, pinned=True)

    def to(self, place, non_blocking):
        assert self.pinned and non_blocking and _local.stream is not _compute
        _local.stream.copied.append(Tensor(self.value, place))
        return _local.stream.copied[-1]

    def record_stream(self, stream):
        self.users.append(stream)

    def read(self):
        assert not self.is_cuda or (self in _compute.awaited and _compute in self.users)
        return f"{self.device.type}:{self.value}"


@contextlib.contextmanager
def _on(stream):
    _local.stream = stream
    yield


class DataLoader:
    def __init__(self, batches):
        self.batches = batches

    def __iter__(self):
        return iter(self.batches)


cuda = SimpleNamespace(
    Stream=Stream,
    stream=_on,
    device=contextlib.nullcontext,
    current_stream=lambda _: _compute,
    current_device=lambda: 0,
    device_count=lambda: 2,
    is_initialized=lambda: True,
)
utils = SimpleNamespace(data=SimpleNamespace(DataLoader=DataLoader, get_worker_info=lambda: None))
