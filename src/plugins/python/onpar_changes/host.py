"""PyTorch's global flags, the garbage collector, the allocator's cache, and needless waits for the GPU."""

from __future__ import annotations

import functools
import gc
import sys
from collections.abc import Iterator
from typing import Any

import torch

from .switches import AfterImport, is_users, switches

_FREEZE_AT_CALLS = (1, 4)  # The second is after any compiling, which makes many objects.
_own_flags: dict[str, Any] = {}  # The job's values of the flags that have been changed.
_seen: set[str] = set()
_calls = 0


def _set_flag(name: str, owner: Any, flag: str) -> None:
    """At each call of a model, since the job may set its own value at any time."""
    if not switches.is_on(name):
        if name in _own_flags:
            setattr(owner, flag, _own_flags.pop(name))
        return
    with switches.trying(name):
        if name == "CUDNN_BENCHMARK" and (owner.deterministic or torch.are_deterministic_algorithms_enabled()):
            switches.step_aside(name, "the job asks for deterministic kernels")
        elif not getattr(owner, flag):
            _own_flags[name] = False
            setattr(owner, flag, True)
            switches.act(name)


def before_model() -> None:
    global _calls  # noqa: PLW0603
    _set_flag("TF32", torch.backends.cuda.matmul, "allow_tf32")
    _set_flag("CUDNN_BENCHMARK", torch.backends.cudnn, "benchmark")
    if switches.is_on("GC_FREEZE"):
        _calls += 1
        if _calls in _FREEZE_AT_CALLS:
            gc.collect()
            gc.freeze()
            switches.act("GC_FREEZE")
    elif _calls:
        _calls = 0
        gc.unfreeze()


def _keep_cache() -> None:
    """The allocator empties its cache by itself before it runs out of memory."""
    plain = torch.cuda.empty_cache

    @functools.wraps(plain)
    def empty_cache() -> None:
        if is_users(sys._getframe(1).f_code.co_filename):
            _seen.add("empty_cache")
            if switches.is_on("KEEP_CACHE"):
                return switches.act("KEEP_CACHE")
        plain()

    torch.cuda.empty_cache = empty_cache


def _may_not_wait(tensor: Any, options: dict[str, Any]) -> bool:
    """The driver has read pageable memory by the time that the call returns. A job may refill pinned memory."""
    return bool(tensor.is_cpu and not options.get("non_blocking") and not tensor.is_sparse and not tensor.is_pinned())


def _to(tensor: Any, *arguments: Any, **options: Any) -> Any:
    target = arguments[0] if len(arguments) == 1 else options.get("device") if not arguments else None
    is_to_gpu = isinstance(target, (str, torch.device)) and str(target).startswith("cuda")
    if not torch.compiler.is_compiling() and is_to_gpu and _may_not_wait(tensor, options):
        options["non_blocking"] = True
        switches.act("ASYNC_COPY")
    return torch._C.TensorBase.to(tensor, *arguments, **options)


def _cuda(tensor: Any, *arguments: Any, **options: Any) -> Any:
    if not torch.compiler.is_compiling() and len(arguments) < 2 and _may_not_wait(tensor, options):
        options["non_blocking"] = True
        switches.act("ASYNC_COPY")
    return torch._C.TensorBase.cuda(tensor, *arguments, **options)


def copy_without_waiting(is_wanted: bool) -> None:
    """Only between the calls of a model: inside one, these methods would be in the compiler's way."""
    if is_wanted == (vars(torch.Tensor).get("to") is _to):
        return
    if is_wanted:
        torch.Tensor.to, torch.Tensor.cuda = _to, _cuda
    else:
        del torch.Tensor.to, torch.Tensor.cuda


def _watch_streams() -> None:
    """A job that has streams of its own may count on a copy having ended."""
    plain = torch.cuda.StreamContext.__enter__

    @functools.wraps(plain)
    def enter(context: Any) -> Any:
        if switches.is_on("ASYNC_COPY") and is_users(sys._getframe(1).f_code.co_filename):
            switches.step_aside("ASYNC_COPY", "the job has streams of its own")
            copy_without_waiting(False)
        return plain(context)

    torch.cuda.StreamContext.__enter__ = enter


def _watch_trainer(module: Any) -> None:
    """The Hugging Face Trainer reads each loss back, only to hide a NaN from its log."""
    plain = module.Trainer.training_step

    @functools.wraps(plain)
    def training_step(trainer: Any, *arguments: Any, **options: Any) -> Any:
        if trainer.args.logging_nan_inf_filter or "nan_filter" in _seen:
            _seen.add("nan_filter")
            trainer.args.logging_nan_inf_filter = not switches.is_on("NO_NAN_FILTER")
            switches.act("NO_NAN_FILTER") if switches.is_on("NO_NAN_FILTER") else None
        return plain(trainer, *arguments, **options)

    module.Trainer.training_step = training_step


def _traits() -> Iterator[str]:
    yield from _seen
    if torch.cuda.is_initialized():
        yield "gpu"


def install(after_import: AfterImport) -> None:
    switches.traits.append(_traits)
    if switches.may_want("KEEP_CACHE"):
        _keep_cache()
    if switches.may_want("NO_NAN_FILTER"):
        after_import("transformers.trainer", _watch_trainer)
    if switches.may_want("ASYNC_COPY"):
        _watch_streams()
