"""Finds softmax(q @ k.T * scale + mask) @ v in a graph of TorchDynamo's, and puts fused attention in its place."""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import torch

from .switches import Unfit

_CASTS = ("float", "to", "type_as", "type", "contiguous", "bfloat16", "half")


@dataclass
class _Scores:
    query: Any = None
    key: Any = None
    is_key_transposed: bool = False
    scale: float = 1.0
    hidden: Any = None  # True where a score is masked,
    fill: float = 0.0  # with this value.
    bias: Any = None
    nodes: list[Any] = field(default_factory=list)


def _require(holds: object) -> None:
    if not holds:
        raise Unfit


def _name(node: Any) -> str:
    if not isinstance(node, torch.fx.Node) or node.op not in ("call_method", "call_function"):
        return ""
    return str(getattr(node.target, "__name__", node.target)).strip("_")


def _argument(node: Any, place: int, name: str, default: Any = None) -> Any:
    return node.args[place] if len(node.args) > place else node.kwargs.get(name, default)


def _value(node: Any) -> Any:
    _require(isinstance(node, torch.fx.Node) and isinstance(node.meta.get("example_value"), torch.Tensor))
    return node.meta["example_value"]


def _product(node: Any) -> tuple[Any, Any, bool]:
    """Its two factors, and whether the sum is over the last dimension of the second."""
    if _name(node) in ("matmul", "bmm") and len(node.args) == 2:
        return node.args[0], node.args[1], False
    _require(_name(node) == "einsum" and len(node.args) == 3 and "->" in node.args[0])
    first, second, result = node.args[0].replace(" ", "").replace("->", ",").split(",")
    is_last = first[-1] == second[-1]
    _require(first[:-2] == second[:-2] and (is_last or first[-1] == second[-2]))
    _require(result == first[:-1] + second[-2 if is_last else -1])
    return node.args[1], node.args[2], is_last


def _scores_before(softmax: Any) -> _Scores:
    _require(_argument(softmax, 1, "dim") in (-1, _value(softmax).dim() - 1))
    scores, node = _Scores(), softmax.args[0]
    while True:
        name = _name(node)
        _require(name and len(node.users) == 1)
        scores.nodes.append(node)
        other = _argument(node, 1, "other")
        if name in ("mul", "imul", "truediv", "itruediv", "div") and isinstance(other, (int, float)):
            _require(other > 0 and not node.kwargs)
            scores.scale *= other if "mul" in name else 1 / other
        elif name in ("masked_fill", "add", "iadd"):
            _require(scores.hidden is None and scores.bias is None and scores.scale == 1 and not node.kwargs)
            _value(other)
            if name == "masked_fill":
                _require(isinstance(node.args[2], (int, float)) and node.args[2] <= -1e4)
                scores.hidden, scores.fill = other, node.args[2]
            else:
                scores.bias = other
        elif name not in _CASTS:
            scores.query, scores.key, is_last = _product(node)
            scores.is_key_transposed = not is_last
            return scores
        node = node.args[0]


def _product_after(softmax: Any) -> list[Any]:
    """The nodes up to the product with the values. A fused kernel would drop other scores than dropout does."""
    nodes = [softmax]
    while True:
        _require(len(nodes[-1].users) == 1)
        node = next(iter(nodes[-1].users))
        if _name(node) == "dropout":
            _require(_argument(node, 1, "p", 0.5) == 0 or _argument(node, 2, "training", True) is False)
        elif _name(node) not in _CASTS:
            weights, _, is_last = _product(node)
            _require(weights is nodes[-1] and not is_last)
            return [*nodes, node]
        _require(node.args[0] is nodes[-1])
        nodes.append(node)


def _is_triangle(tensor: Any) -> bool:
    if tensor.dim() < 2 or tensor.shape[-1] != tensor.shape[-2]:
        return False
    below = torch.ones(tensor.shape[-2:], dtype=torch.bool, device=tensor.device).tril()
    return bool(((tensor != 0) == below).all() or ((tensor == 0) == below).all())


def _is_causal(hidden: Any, shape: Any, inputs: dict[Any, Any], constants: set[int]) -> bool:
    """Works the mask out. It may come only from the model's buffers and from sizes."""
    sources = []

    def real(node: Any) -> Any:
        if node.op == "placeholder":
            given = inputs[node]
            if isinstance(given, torch.Tensor):
                _require(id(given) in constants)
                sources.append(given)
            return given.node.hint if isinstance(given, torch.SymInt) else given
        arguments, options = torch.fx.node.map_arg((node.args, node.kwargs), real)
        is_in_place = str(node.target).endswith("_") and not str(node.target).startswith("__")
        _require(_name(node) and "rand" not in _name(node) and not is_in_place)
        if node.op == "call_method":
            return getattr(arguments[0], node.target)(*arguments[1:], **options)
        return node.target(*arguments, **options)

    with contextlib.suppress(Unfit):
        mask = real(hidden)
        is_static = all(isinstance(size, int) for size in shape[-2:])
        # A sliding window looks causal at a short length.
        return bool(
            (is_static or (sources and all(map(_is_triangle, sources))))
            and _is_triangle(mask)
            and mask.shape[-1] == getattr(getattr(shape[-1], "node", None), "hint", shape[-1])
            and not mask[..., 0].any()
        )
    return False


def _replace(graph: Any, softmax: Any, inputs: dict[Any, Any], constants: set[int]) -> None:
    scores, after = _scores_before(softmax), _product_after(softmax)
    factors = (scores.query, scores.key, _product(after[-1])[1])
    shapes = [_value(node).shape for node in factors]
    _require(len(shapes[0]) in (3, 4) and len({str(shape[:-2]) for shape in shapes}) == 1)
    _require(str(_value(softmax).shape) == str(_value(scores.nodes[-1]).shape))
    is_causal = scores.hidden is not None and _is_causal(scores.hidden, _value(softmax).shape, inputs, constants)
    # With a finite fill, a row that is all masked is uniform. A fused kernel gives zeros.
    _require(scores.hidden is None or is_causal or scores.fill == -math.inf)

    tracer, kind = torch.fx.proxy.GraphAppendingTracer(graph), _value(after[-1]).dtype
    with graph.inserting_before(after[-1]):
        query, key, value = (torch.fx.Proxy(node, tracer).to(kind) for node in factors)
        key = key.transpose(-2, -1) if scores.is_key_transposed else key
        mask = None if scores.bias is None else torch.fx.Proxy(scores.bias, tracer).to(kind)
        if scores.hidden is not None:
            mask = torch.logical_not(torch.fx.Proxy(scores.hidden, tracer))
        if is_causal:  # The job could still change the buffer, and must not then go on with the wrong mask.
            torch._assert_async(torch.eq(mask, torch.ones_like(mask).tril()).all())
            mask = None
        if len(shapes[0]) == 3:
            query, key, value = (it.unsqueeze(0) for it in (query, key, value))
        fused = torch.nn.functional.scaled_dot_product_attention(
            query, key, value, attn_mask=mask, is_causal=is_causal, scale=scores.scale
        )
        fused = (fused.squeeze(0) if len(shapes[0]) == 3 else fused).contiguous()
    after[-1].replace_all_uses_with(fused.node)
    for node in (*reversed(after), *scores.nodes):
        graph.erase_node(node)


def fuse(module: Any, example_inputs: list[Any], constants: Iterable[Any]) -> int:
    """Returns how many it has replaced."""
    graph, count, known = module.graph, 0, set(map(id, constants))
    inputs = dict(zip((node for node in graph.nodes if node.op == "placeholder"), example_inputs))  # noqa: B905
    # A tensor that is written to in between could be one of the factors.
    if any(node.target is operator.setitem and _value(node.args[0]).requires_grad for node in graph.nodes):
        return 0
    for softmax in [node for node in graph.nodes if _name(node) == "softmax"]:
        with contextlib.suppress(Unfit):
            _replace(graph, softmax, inputs, known)
            count += 1
    if count:
        module.recompile()
    return count
