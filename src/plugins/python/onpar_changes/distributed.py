"""Less waiting for the other ranks. What alters the collectives depends only on what every rank has alike."""

from __future__ import annotations

import functools
import sys
import weakref
from typing import Any

import torch

from .switches import AfterImport, switches

_STEADY_STEPS = 2
_traits: set[str] = set()


class _Accumulation:
    """Learns how many passes make a step, and lets only the last of them all-reduce."""

    def __init__(self) -> None:
        self.passes = 0
        self.history: list[int] = []
        self.is_unsynced = False
        self.has_hook = False

    def skips_sync(self) -> bool:
        self.passes += 1
        is_steady = len(self.history) == _STEADY_STEPS and len(set(self.history)) == 1
        if is_steady and self.history[0] > 1:
            _traits.add("accumulation")
        self.is_unsynced = switches.is_on("NO_SYNC") and is_steady and self.passes < self.history[0]
        return self.is_unsynced


_replicas: weakref.WeakKeyDictionary[Any, _Accumulation] = weakref.WeakKeyDictionary()


def _catch_up() -> None:
    """A step that comes early, as at the end of an epoch, finds its gradients not yet averaged."""
    for model, accumulation in _replicas.items():
        if accumulation.is_unsynced:
            accumulation.is_unsynced = False
            for parameter in (it for it in model.parameters() if it.grad is not None):
                parameter.grad /= torch.distributed.get_world_size(model.process_group)
                torch.distributed.all_reduce(parameter.grad, group=model.process_group)


def _before_step(optimizer: Any, *_: Any) -> None:
    if torch.compiler.is_compiling():
        return
    _catch_up()
    for accumulation in _replicas.values():
        if accumulation.passes:
            accumulation.history = [*accumulation.history, accumulation.passes][-_STEADY_STEPS:]
            accumulation.passes = 0


def _after_catching_up(owner: Any, name: str) -> None:
    plain = getattr(owner, name)

    @functools.wraps(plain)
    def reads_gradients(*arguments: Any, **options: Any) -> Any:
        _catch_up()
        return plain(*arguments, **options)

    setattr(owner, name, reads_gradients)


def _compress(model: Any, accumulation: _Accumulation) -> None:
    from torch.distributed.algorithms.ddp_comm_hooks import default_hooks  # noqa: PLC0415

    def hook(group: Any, bucket: Any) -> Any:
        is_on = switches.is_on("COMPRESS")
        return (default_hooks.bf16_compress_hook if is_on else default_hooks.allreduce_hook)(group, bucket)

    hook.__annotations__.clear()  # DDP accepts only its own types there.
    accumulation.has_hook = True
    with switches.trying("COMPRESS"):
        model.register_comm_hook(model.process_group, hook)
        switches.act("COMPRESS")


def _take_over_ddp() -> None:
    kind = torch.nn.parallel.DistributedDataParallel
    plain_init, plain_forward = kind.__init__, kind.forward

    @functools.wraps(plain_init)
    def init(model: Any, *arguments: Any, **options: Any) -> None:
        if switches.is_on("DDP_BUCKETS") and len(arguments) < 6:
            options |= {"gradient_as_bucket_view": True, "bucket_cap_mb": int(switches.wanted["DDP_BUCKETS"])}
            switches.act("DDP_BUCKETS")
        plain_init(model, *arguments, **options)
        if torch.distributed.get_world_size(model.process_group) > 1:
            _traits.add("ddp")
            _replicas[model] = _Accumulation()

    @functools.wraps(plain_forward)
    def forward(model: Any, *arguments: Any, **options: Any) -> Any:
        if torch.compiler.is_compiling() or model not in _replicas or not torch.is_grad_enabled():
            return plain_forward(model, *arguments, **options)
        accumulation = _replicas[model]
        if switches.is_on("COMPRESS") and not accumulation.has_hook:
            _compress(model, accumulation)
        # The job has no_sync() already, or gradients that the ranks do not all have.
        is_plain = not model.require_backward_grad_sync or model.find_unused_parameters or len(_replicas) > 1
        if is_plain or model.static_graph or not accumulation.skips_sync():
            return plain_forward(model, *arguments, **options)
        switches.act("NO_SYNC")
        with model.no_sync():
            result = plain_forward(model, *arguments, **options)
        model.require_forward_param_sync = True  # Buffers are still broadcast as often as they were.
        return result

    kind.__init__, kind.forward = init, forward
    sys.modules["torch.optim.optimizer"].register_optimizer_step_pre_hook(_before_step)
    for name in ("clip_grad_norm_", "clip_grad_value_"):
        _after_catching_up(torch.nn.utils, name)
    _after_catching_up(getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler, "unscale_")


_sharded: list[weakref.ref[Any]] = []


def _prefetch_shards() -> None:
    """Each block starts the all-gather of the next. They were sharded in the order that they run."""
    modules = [module for module in (it() for it in _sharded) if module is not None]
    is_on = switches.is_on("FSDP_PREFETCH")
    for block, following in zip(modules, modules[1:]):  # noqa: B905
        if type(block).__bases__ == type(following).__bases__ and not any(it is block for it in following.modules()):
            _traits.add("fsdp")
            if is_on or "FSDP_PREFETCH" in switches.acted:
                block.set_modules_to_forward_prefetch([following] if is_on else [])
                switches.act("FSDP_PREFETCH")


def _watch_fsdp(package: Any) -> None:
    plain = getattr(package, "fully_shard", None)
    if plain is None:
        return

    @functools.wraps(plain)
    def fully_shard(module: Any, *arguments: Any, **options: Any) -> Any:
        result = plain(module, *arguments, **options)
        if isinstance(module, torch.nn.Module):
            _sharded.append(weakref.ref(module))
            _prefetch_shards()
        return result

    package.fully_shard = fully_shard
    switches.on_switch.append(_prefetch_shards)


def install(after_import: AfterImport) -> None:
    switches.traits.append(lambda: _traits)
    if torch.distributed.is_available() and switches.may_want("DDP_BUCKETS", "NO_SYNC", "COMPRESS"):
        _take_over_ddp()
    if switches.may_want("FSDP_PREFETCH"):
        after_import("torch.distributed.fsdp", _watch_fsdp)
