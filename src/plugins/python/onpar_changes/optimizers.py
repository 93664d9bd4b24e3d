"""Fuses an optimizer for the length of each step(). Its settings and its state_dict() stay what they were."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable
from typing import Any

import torch

from .switches import AfterImport, switches

on_new: list[Callable[[], None]] = []
_all: weakref.WeakSet[Any] = weakref.WeakSet()
_fused: weakref.WeakKeyDictionary[Any, list[tuple[dict[str, Any], Any, Any]]] = weakref.WeakKeyDictionary()
_moved: weakref.WeakSet[Any] = weakref.WeakSet()  # Their counts of steps are beside their parameters.
_hooked: weakref.WeakSet[Any] = weakref.WeakSet()


def exist() -> bool:
    return bool(_all)


def _can_fuse(optimizer: Any) -> bool:
    def allows(group: dict[str, Any]) -> bool:
        is_plain = "fused" in group and not any(map(group.get, ("fused", "capturable", "differentiable")))
        return is_plain and all(it.is_floating_point() and not torch.is_tensor(group["lr"]) for it in group["params"])

    kinds = (torch.optim.Adam, torch.optim.AdamW, torch.optim.SGD)
    return type(optimizer) in kinds and all(map(allows, optimizer.param_groups))


def _move_counts(optimizer: Any, is_fused: bool) -> None:
    for parameter, state in optimizer.state.items():
        if "step" in state:
            state["step"] = state["step"].to(parameter.device if is_fused else "cpu")
    _moved.add(optimizer) if is_fused else _moved.discard(optimizer)


def _with_counts_on_host(_: Any, saved: dict[str, Any]) -> None:
    saved["state"] = {
        key: {**it, "step": it["step"].cpu()} if "step" in it else it for key, it in saved["state"].items()
    }


def _has_odd_gradient(optimizer: Any) -> bool:
    def strides(tensor: Any) -> list[int]:
        return [tensor.stride(dim) for dim, size in enumerate(tensor.shape) if size > 1]

    parameters = (it for group in optimizer.param_groups for it in group["params"] if it.grad is not None)
    return any(it.grad.is_sparse or strides(it.grad) != strides(it) for it in parameters)


def _before_step(optimizer: Any, *_: Any) -> None:
    if torch.compiler.is_compiling():
        return
    if not switches.is_on("FUSED_OPTIMIZER"):
        if optimizer in _moved:
            _move_counts(optimizer, False)
        return
    if optimizer not in _moved:
        if not _can_fuse(optimizer) or _has_odd_gradient(optimizer):
            return
        if optimizer not in _hooked:
            _hooked.add(optimizer)
            optimizer.register_state_dict_post_hook(_with_counts_on_host)
            optimizer.register_load_state_dict_post_hook(_moved.discard)
        _move_counts(optimizer, True)
        switches.act("FUSED_OPTIMIZER")
    _fused[optimizer] = [(group, group["fused"], group["foreach"]) for group in optimizer.param_groups]
    for group in optimizer.param_groups:
        group["fused"], group["foreach"] = True, False


def _after_step(optimizer: Any, *_: Any) -> None:
    if not torch.compiler.is_compiling():
        for group, fused, foreach in _fused.pop(optimizer, ()):
            group["fused"], group["foreach"] = fused, foreach


def install(_: AfterImport) -> None:
    plain = torch.optim.Optimizer.add_param_group

    @functools.wraps(plain)
    def add_param_group(optimizer: Any, *arguments: Any, **options: Any) -> Any:
        _all.add(optimizer)
        for action in on_new:
            action()
        return plain(optimizer, *arguments, **options)

    if switches.is_screening or switches.wanted:
        torch.optim.Optimizer.add_param_group = add_param_group
    if switches.may_want("FUSED_OPTIMIZER"):
        hooks = sys.modules["torch.optim.optimizer"]
        hooks.register_optimizer_step_pre_hook(_before_step)
        hooks.register_optimizer_step_post_hook(_after_step)
        switches.traits.append(lambda: ["unfused_optimizer"] * any(map(_can_fuse, _all)))
