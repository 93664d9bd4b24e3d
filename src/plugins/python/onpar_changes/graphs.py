"""CUDA graphs of a model's forward and backward pass. They launch the same kernels, so they keep the bits.

The optimizer is left out: a capturable one rounds differently. Results are copied out of the graphs' memory, so the job
may keep them, and may accumulate gradients.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import warnings
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .python_state import PythonState
from .switches import Unfit, switches

_WARM_CALLS = 2
_MOST_CAPTURES = 4  # Each holds the memory of one pass.
_MOST_SHAPES = 32
_PLAIN_TYPES = (type(None), bool, int, float, str, torch.dtype)


def _tensors(leaves: list[Any]) -> list[Any]:
    return [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]


def _with_tensors(leaves: list[Any], tensors: Any, layout: Any) -> Any:
    others = iter(tensors)
    return pytree.tree_unflatten([next(others) if isinstance(it, torch.Tensor) else it for it in leaves], layout)


def _check(leaves: list[Any], verb: str) -> None:
    for leaf in leaves:
        if type(leaf) is torch.Tensor and leaf.is_cuda and leaf.layout == torch.strided and not leaf.is_nested:
            continue
        if not isinstance(leaf, _PLAIN_TYPES):
            what = "tensor that is not a plain one on the GPU" if torch.is_tensor(leaf) else type(leaf).__name__
            raise Unfit(f"the model {verb} a {what}")


def _autocast_type() -> Any:
    return torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled() else None


def _leaves_behind(outputs: list[Any]) -> set[int]:
    """The tensors that backward() would give a gradient."""
    found, seen, waiting = set(), set(), [output.grad_fn for output in outputs]
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen:
            seen.add(node)
            found |= {id(node.variable)} if hasattr(node, "variable") else set()
            waiting += [following for following, _ in node.next_functions]
    return found


@contextlib.contextmanager
def _stand_ins(model: Any, parameters: list[Any]) -> Iterator[list[Any]]:
    """A parameter's own node of autograd belongs to the default stream, which a capture must not touch."""
    others = {id(parameter): torch.nn.Parameter(parameter.detach()) for parameter in parameters}
    tables = [module._parameters for module in model.modules()]
    places = [(table, name, it, others[id(it)]) for table in tables for name, it in table.items() if id(it) in others]
    # An RNN lists its weights again, and would move any that it does not know.
    for own in (vars(it) for it in model.modules() if isinstance(it, torch.nn.RNNBase)):
        weights = [others.get(id(it), it) for it in own["_flat_weights"]]
        lists = {
            "_flat_weights": weights,
            "_flat_weight_refs": [it if it is None else weakref.ref(it) for it in weights],
        }
        places += [(own, name, own[name], other) for name, other in lists.items()]
    try:
        for table, name, _, other in places:
            table[name] = other
        yield list(others.values())
    finally:
        for table, name, plain, _ in places:
            table[name] = plain


def _mend_after_spoilt_capture(pool: Any) -> None:
    """PyTorch leaves its allocator and its random generator believing that the capture goes on."""
    with contextlib.suppress(RuntimeError):
        torch._C._cuda_endAllocateToPool(torch.cuda.current_device(), pool)
    with torch.cuda.graph(torch.cuda.CUDAGraph(), capture_error_mode="thread_local"):
        torch.zeros(1, device="cuda")


def _set_sync_mode(mode: int) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That the mode is a prototype.
        torch.cuda.set_sync_debug_mode(mode)


@contextlib.contextmanager
def _capturing(graph: Any, pool: Any) -> Iterator[None]:
    """A wait for the GPU becomes a Python error before it spoils the capture. So would collecting an older graph."""
    mode, collects, stream = torch.cuda.get_sync_debug_mode(), gc.isenabled(), torch.cuda.current_stream()
    gc.disable()
    try:
        with torch.cuda.graph(graph, pool=pool, capture_error_mode="thread_local"):
            _set_sync_mode(2)
            try:
                yield
            finally:
                _set_sync_mode(mode)
    except RuntimeError as error:
        if "synchronizing" in str(error):
            raise Unfit("the model waits for the GPU, as .item() does") from error
        torch.cuda.set_stream(stream)
        _mend_after_spoilt_capture(pool)
        raise
    finally:
        if collects:
            gc.enable()


def _copy_of(tensor: Any) -> Any:
    """With the same strides, or a compiled model would compile again."""
    copy = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=tensor.device)
    return copy.copy_(tensor.detach()).requires_grad_(tensor.requires_grad)


class _Pass:
    """Lives as long as the job can still call backward() on one replay's outputs."""

    is_done = False


class _Capture:
    def __init__(self, model: Any, call: Callable[..., Any], leaves: list[Any], layout: Any, used: set[int]) -> None:
        """`used` has the places of the outputs that get a gradient."""
        self.model, self.call, self.autocast = model, call, _autocast_type()
        self.state = PythonState(model)
        self.parameters = [it for it in model.parameters() if it.requires_grad and torch.is_grad_enabled()]
        self.inputs = [_copy_of(it) for it in _tensors(leaves)]
        self.pool = torch.cuda.graph_pool_handle()
        self.given = [self.inputs[0] if isinstance(it, torch.Tensor) else it for it in leaves], layout
        self.forward, self.backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        self.latest: Callable[[], _Pass | None] = lambda: None
        arguments, options = _with_tensors(leaves, self.inputs, layout)
        with _stand_ins(model, self.parameters) as parameters:
            with _capturing(self.forward, self.pool):
                result, self.result_layout = pytree.tree_flatten(call(*arguments, **options))
            outputs, sources = _tensors(result), [*self.inputs, *parameters]
            self.is_differentiable = [output.requires_grad for output in outputs]
            self.result = [it.detach() if isinstance(it, torch.Tensor) else it for it in result]
            if not _leaves_behind(outputs) <= set(map(id, sources)):
                raise Unfit("the model trains a tensor that is not among its parameters")
            self.output_gradients = {place: torch.empty_like(outputs[place]) for place in sorted(used)}
            self.gradients: dict[int, Any] = {}
            if used:
                self._capture_backward(outputs, sources)

    def _capture_backward(self, outputs: list[Any], sources: list[Any]) -> None:
        places = [place for place, source in enumerate(sources) if source.requires_grad]
        with torch.autocast("cuda", enabled=False), _capturing(self.backward, self.pool):
            gradients = torch.autograd.grad(
                [outputs[place] for place in self.output_gradients],
                [sources[place] for place in places],
                list(self.output_gradients.values()),
                allow_unused=True,
            )
        self.gradients = {place: it for place, it in zip(places, gradients) if it is not None}  # noqa: B905

    def is_busy(self) -> bool:
        latest = self.latest()
        return latest is not None and not latest.is_done

    def run(self, leaves: list[Any]) -> Any:
        outputs = _Replay.apply(self, *_tensors(leaves), *self.parameters)
        return _with_tensors(self.result, outputs, self.result_layout)

    def recomputed(self, inputs: list[Any], generator: Any, gradients: tuple[Any, ...]) -> list[Any]:
        """For a backward pass that the graph does not hold: a second one, or one from other outputs."""
        is_nested = torch.is_grad_enabled()
        buffers = [(buffer, buffer.clone()) for buffer in self.model.buffers()]
        arguments, options = _with_tensors(self.given[0], inputs, self.given[1])
        autocast = torch.autocast("cuda", self.autocast, enabled=self.autocast is not None)
        with torch.random.fork_rng([torch.cuda.current_device()]), torch.enable_grad(), autocast:
            torch.cuda.set_rng_state(generator)
            outputs = _tensors(pytree.tree_leaves(self.call(*arguments, **options)))
        sources = [*inputs, *self.parameters]
        pairs = [pair for pair in zip(outputs, gradients) if pair[1] is not None]  # noqa: B905
        wanted = [source for source in sources if source.requires_grad]
        outputs, given = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        found = iter(torch.autograd.grad(outputs, wanted, given, create_graph=is_nested, allow_unused=True))
        for buffer, before in buffers:
            buffer.data.copy_(before)
        return [next(found) if source.requires_grad else None for source in sources]


class _Replay(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, capture: _Capture, *tensors: Any) -> Any:
        context.set_materialize_grads(False)
        context.capture, context.inputs, context.turn = capture, list(tensors[: len(capture.inputs)]), _Pass()
        context.generator = torch.cuda.get_rng_state()
        capture.latest = weakref.ref(context.turn)
        for fixed, given in zip(capture.inputs, tensors):  # noqa: B905
            fixed.copy_(given)
        capture.forward.replay()
        outputs = [output.clone() for output in _tensors(capture.result)]
        context.mark_non_differentiable(*(it for it, has in zip(outputs, capture.is_differentiable) if not has))  # noqa: B905
        return tuple(outputs)

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Any:
        capture, was_done, context.turn.is_done = context.capture, context.turn.is_done, True
        given = [place for place, gradient in enumerate(gradients) if gradient is not None]
        if given and (was_done or torch.is_grad_enabled() or given != list(capture.output_gradients)):
            return (None, *capture.recomputed(context.inputs, context.generator, gradients))
        found = {}
        if given and capture.gradients:
            for place, fixed in capture.output_gradients.items():
                fixed.copy_(gradients[place])
            capture.backward.replay()
            found = dict(zip(capture.gradients, torch._foreach_mul(list(capture.gradients.values()), 1)))  # noqa: B905
        return (None, *map(found.get, range(len(capture.inputs) + len(capture.parameters))))


@dataclass
class _Shape:
    calls: int = 0
    used: set[int] = field(default_factory=set)
    capture: _Capture | None = None


class Graphed:
    """Calls the model as usual until it has seen the same shapes a few times, and has found no side effect."""

    def __init__(self, model: Any, call: Callable[..., Any]) -> None:
        self._model, self._call = model, call
        self._shapes: list[tuple[Any, _Shape]] = []
        self._captures = 0

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        leaves, layout = pytree.tree_flatten((arguments, options))
        shape = None
        with switches.trying("GRAPHS"):
            shape = self._prepared(leaves, layout)
        if shape and shape.capture and not shape.capture.is_busy():
            switches.act("GRAPHS")
            return shape.capture.run(leaves)
        if shape and shape.calls <= _WARM_CALLS:
            return self._watched(shape, leaves, arguments, options)
        return self._call(*arguments, **options)

    def _prepared(self, leaves: list[Any], layout: Any) -> _Shape:
        _check(leaves, "takes")
        if torch.cuda.is_current_stream_capturing():
            raise Unfit("the job captures graphs itself")
        forms = [(it.shape, it.stride(), it.dtype, it.requires_grad) if torch.is_tensor(it) else it for it in leaves]
        modes = (self._model.training, torch.is_grad_enabled(), torch.is_inference_mode_enabled(), _autocast_type())
        key = (forms, modes, layout)
        shape = next((shape for known, shape in self._shapes if known == key), None)
        if shape is None:
            if len(self._shapes) == _MOST_SHAPES:
                raise Unfit("the shapes of the model's inputs keep changing")
            self._shapes.append((key, shape := _Shape()))
        if shape.capture and shape.capture.state.has_changed():
            shape.calls, shape.capture = 0, None
        shape.calls += 1
        if shape.calls == _WARM_CALLS + 1:
            self._captures += 1
            if self._captures > _MOST_CAPTURES:
                raise Unfit("the model's settings or the shapes of its inputs keep changing")
            shape.capture = _Capture(self._model, self._call, leaves, layout, shape.used)
        return shape

    def _watched(self, shape: _Shape, leaves: list[Any], arguments: Any, options: Any) -> Any:
        def stamps() -> list[Any]:
            return [
                importlib.import_module("onpar_prefetch").random_state(),
                *(it._version for it in _tensors(leaves) if not it.is_inference()),
            ]

        state = None
        with switches.trying("GRAPHS"):
            state, before = PythonState(self._model), stamps()
        result = self._call(*arguments, **options)
        if state is None:
            return result
        with switches.trying("GRAPHS"):
            outputs, layout = pytree.tree_flatten(result)
            _check(outputs, "returns")
            # The first call may fill a cache.
            if shape.calls > 1 and (state.has_changed() or stamps() != before):
                raise Unfit("the model changes its inputs or Python's state, or draws random numbers on the host")
            # Copies get only the job's own gradients: logits that come with their loss would get one from that too.
            copies = [output.clone() for output in _tensors(outputs)]
            for place, copy in enumerate(copies):
                if copy.requires_grad:
                    copy.register_hook(lambda it, place=place: shape.used.add(place) if it is not None else None)
            return _with_tensors(outputs, copies, layout)
        return result
