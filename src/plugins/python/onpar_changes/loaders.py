"""More workers, pinned batches and prefetch for a DataLoader. Its own attributes stay what they were."""

from __future__ import annotations

import functools
import importlib
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .switches import AfterImport, switches

_NAMES = ("WORKERS", "PIN", "PREFETCH")
_traits: set[str] = set()
_settings_used: weakref.WeakKeyDictionary[Any, dict[str, Any]] = weakref.WeakKeyDictionary()


def _prefetch() -> Any:
    return importlib.import_module("onpar_prefetch")


def _settings_for(loader: Any) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    if not loader.pin_memory and torch.cuda.is_available():
        _traits.add("unpinned_loader")
        if switches.is_on("PIN"):
            settings["pin_memory"] = True
            switches.act("PIN")
    # Workers split an iterable dataset, and each reads ahead of whatever position a checkpoint saves.
    if _prefetch().position_in(loader) is None:
        # Lasting workers would keep the random numbers of a batch that was drawn ahead and never used.
        _traits.update(["indexed_loader"] + ["fresh_workers"] * (not loader.persistent_workers))
        workers = min(int(switches.wanted["WORKERS"]), len(loader)) if switches.is_on("WORKERS") else 0
        if workers > loader.num_workers:
            settings |= {"num_workers": workers, "prefetch_factor": loader.prefetch_factor or 2}
            switches.act("WORKERS")
    return settings


def _batches(loader: Any, plain: Callable[[Any], Iterator[Any]], may_prefetch: bool) -> Any:
    settings = _settings_for(loader)
    own = {name: vars(loader)[name] for name in settings}
    vars(loader).update(settings)
    if switches.is_screening and _settings_used.get(loader, settings) != settings:
        loader._iterator = None  # Its persistent workers.
    _settings_used[loader] = settings
    try:
        if not may_prefetch or not switches.is_on("PREFETCH"):
            return plain(loader)
        return _prefetch().ahead(loader, plain, functools.partial(switches.act, "PREFETCH"))
    finally:
        vars(loader).update(own)


class _Restarting:
    """While changes are screened, a switch starts the epoch again. Nothing that such a run computes is kept."""

    def __init__(self, start: Callable[[], Any], length: int | None) -> None:
        self._start, self._left = start, length
        self._switched = self._switches()
        self._batches = start()

    @staticmethod
    def _switches() -> list[str | None]:
        return [switches.wanted.get(name) for name in _NAMES]

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_batches"), name)

    def __iter__(self) -> _Restarting:
        return self

    def __len__(self) -> int:
        return len(self._batches)

    def __next__(self) -> Any:
        if self._left is not None:
            self._left -= 1
            if self._left < 0:
                raise StopIteration
        if self._switched != self._switches():
            self._switched, self._batches = self._switches(), self._start()
        return next(self._batches)


def _draws_at_random(loader: Any) -> bool:
    before = _prefetch().state_around(loader)
    loader.collate_fn([loader.dataset[0]]) if loader.batch_sampler else loader.dataset[0]
    return bool(_prefetch().state_around(loader) != before)


def install(_: AfterImport) -> None:
    if not switches.may_want(*_NAMES):
        return
    plain = torch.utils.data.DataLoader.__iter__
    # A job that imports the module itself wraps its own loaders.
    may_prefetch = "onpar_prefetch" not in sys.modules

    @functools.wraps(plain)
    def iterate(loader: Any) -> Any:
        if torch.utils.data.get_worker_info() is not None:
            return plain(loader)
        start = functools.partial(_batches, loader, plain, may_prefetch)
        if not switches.is_screening:
            return start()
        _traits.add("loader")
        is_indexed = _prefetch().position_in(loader) is None
        try:
            _traits.update(["random_loader"] if is_indexed and _draws_at_random(loader) else [])
        except Exception:
            _traits.add("random_loader")
        return _Restarting(start, len(loader) if is_indexed else None)

    torch.utils.data.DataLoader.__iter__ = iterate
    switches.traits.append(lambda: _traits)
