"""The call of each outermost module, which is what a job thinks of as its model.

It is taken over through the attribute that Module.compile() sets. Copies, pickles and checkpoints leave that out.
"""

from __future__ import annotations

import contextlib
import sys
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import torch
from torch.nn import functional
from torch.utils import _pytree as pytree

from . import attention, host, optimizers, traced
from .graphs import Graphed
from .switches import AfterImport, switches

# Those that can make a call fail, the likeliest first.
_IN_CALL = ("GRAPHS", "COMPILE", "CHANNELS_LAST", "PAD", "SDPA", "BF16")
_CALLS_UNTIL_ALL_KNOWN = 8
_MOST_SHAPES_TO_AUTOTUNE = 16
_MOST_BLOCKS_COMPILED_WHOLE = 12

_models: weakref.WeakSet[_Model] = weakref.WeakSet()
_is_inside = False
_is_looking = False


@contextlib.contextmanager
def inside() -> Iterator[None]:
    """Modules that are called meanwhile are parts of a model."""
    global _is_inside  # noqa: PLW0603
    was_inside, _is_inside = _is_inside, True
    if torch.nn.Module._compiled_call_impl:
        torch.nn.Module._compiled_call_impl = None
    host.copy_without_waiting(False)
    try:
        yield
    finally:
        _is_inside = was_inside
        if not was_inside:
            host.copy_without_waiting(switches.is_on("ASYNC_COPY"))
            if _is_looking:
                torch.nn.Module._compiled_call_impl = _first_call


def _is_in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


def is_nested() -> bool:
    return _is_inside or _is_in_backward() or threading.current_thread() is not threading.main_thread()


@contextlib.contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    plain = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, plain)


def _attention_backend(name: str) -> Any:
    from torch.nn.attention import SDPBackend, sdpa_kernel  # noqa: PLC0415

    others = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    return sdpa_kernel([SDPBackend.CUDNN_ATTENTION, *others] if name == "cudnn" else others, set_priority=True)


def _repeated_blocks(model: Any) -> list[Any]:
    """The outermost run of like modules that have parts of their own."""
    kinds = Counter(type(child) for child in model.children() if next(child.children(), None) is not None)
    if isinstance(model, (torch.nn.ModuleList, torch.nn.Sequential)) and max(kinds.values(), default=0) > 1:
        return [child for child in model.children() if kinds[type(child)] > 1 and hasattr(child, "forward")]
    return [block for child in model.children() for block in _repeated_blocks(child)]


def _compiled_call(model: Any) -> Callable[..., Any]:
    """With code of its own, so that it shares no limit of recompiles with another."""

    def backend(graph: Any, inputs: list[Any]) -> Any:
        attributes = (it for module in model.modules() for it in vars(module).values() if torch.is_tensor(it))
        attention.fuse(graph, inputs, [*model.buffers(), *attributes])
        # Inductor's own random numbers would give dropout other masks.
        return torch._dynamo.lookup_backend("inductor")(graph, inputs, config_patches={"fallback_random": True})

    call = FunctionType(traced.call.__code__.replace(), vars(traced))
    return torch.compile(call, backend=backend)  # type: ignore[no-any-return]


def _is_kind(module: Any, place: str, name: str) -> bool:
    return isinstance(module, getattr(sys.modules.get(place), name, ()))


def _is_compiled(module: Any) -> bool:
    return _is_kind(module, "torch._dynamo.eval_frame", "OptimizedModule")


def _is_wrapper(module: Any) -> bool:
    """It does more than compute, so what it calls is the model."""
    is_redirected = "forward" in vars(module) and hasattr(module, "training_step")  # By Lightning, under DDP.
    has_one_gpu = isinstance(module, torch.nn.DataParallel) and len(module.device_ids) <= 1
    return is_redirected or has_one_gpu or isinstance(module, torch.nn.parallel.DistributedDataParallel)


def _is_sharded(model: Any) -> bool:
    names = ("FSDPModule", "FullyShardedDataParallel")
    is_fsdp = any(_is_kind(it, "torch.distributed.fsdp", name) for it in model.modules() for name in names)
    return is_fsdp or any(type(it) is not torch.nn.Parameter for it in model.parameters())


class _Model:
    def __init__(self, module: Any) -> None:
        self._module = weakref.ref(module)
        self._calls = 0
        self._key: tuple[tuple[str, str], ...] = ()
        self._call: Callable[..., Any] | None = None
        self._compiled: dict[Any, Callable[..., Any]] = {}
        self._shapes: set[Any] = set()
        self._has_autocast = False
        self._is_trained = any(it.requires_grad for it in module.parameters())
        self._own_traits = set(self._traits_of(module))

    @staticmethod
    def _traits_of(module: Any) -> Iterator[str]:
        parts = list(module.modules())
        if any(isinstance(it, torch.nn.Conv2d) for it in parts):
            yield "convolutions"
        if any(traced.is_misaligned(size) for it in module.parameters() if it.dim() == 2 for size in it.shape):
            yield "misaligned"
        if any(it.dtype == torch.float32 for it in module.parameters()):
            yield "fp32"
        calls = [vars(it).get("_compiled_call_impl") for it in parts]
        if any(call and not isinstance(call, _Model) for call in calls):
            return
        if any(_is_compiled(it) for it in parts):
            config = (module.get_compiler_config() if _is_compiled(module) else None) or {}
            yield from ["capturable"] * (config.get("triton.cudagraphs") is False and not _is_sharded(module))
            return
        if isinstance(module, torch.jit.ScriptModule):
            return
        blocks, is_sharded = len(_repeated_blocks(module)), _is_sharded(module)
        yield from ["blocks"] * (blocks > 0)
        yield from ["uncompiled"] * (blocks <= _MOST_BLOCKS_COMPILED_WHOLE and not is_sharded)
        yield from ["capturable"] * (not is_sharded)

    def traits(self) -> set[str]:
        return self._own_traits | ({"no_autocast"} if "fp32" in self._own_traits and not self._has_autocast else set())

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        module: Any = self._module()
        if torch.compiler.is_compiling() or is_nested() or torch._C._get_tracing_state():
            return module._call_impl(*arguments, **options)
        with inside():
            # Evaluation runs the job's own code, and so neither compiles nor gives other figures.
            if self._is_trained and optimizers.exist() and not torch.is_grad_enabled():
                return module._call_impl(*arguments, **options)
            self._prepare(arguments, options)
            if self._call is None:
                return module._call_impl(*arguments, **options)
            try:
                return self._call(*arguments, **options)
            except Exception as error:
                failure = error.with_traceback(None)
            result = module._call_impl(*arguments, **options)  # If this fails too, the error is the job's own.
            for name, _ in self._key:
                switches.step_aside(name, failure)
                if name != "GRAPHS":
                    break
            return result

    def _prepare(self, arguments: Any, options: Any) -> None:
        global _is_looking  # noqa: PLW0603
        self._calls += 1
        _is_looking &= self._calls < _CALLS_UNTIL_ALL_KNOWN
        self._has_autocast = torch._C._is_any_autocast_enabled()
        if switches.is_on("CUDNN_BENCHMARK"):
            self._shapes.add(tuple(it.shape for it in pytree.tree_leaves((arguments, options)) if torch.is_tensor(it)))
            if len(self._shapes) > _MOST_SHAPES_TO_AUTOTUNE:
                switches.step_aside("CUDNN_BENCHMARK", "the shapes of the model's inputs keep changing")
        host.before_model()
        traits = self.traits()
        needs = {"GRAPHS": "capturable", "CHANNELS_LAST": "convolutions", "PAD": "misaligned", "BF16": "no_autocast"}
        needs["COMPILE"] = "blocks" if switches.wanted.get("COMPILE") == "blocks" else "uncompiled"
        names = [name for name in _IN_CALL if switches.is_on(name) and (name not in needs or needs[name] in traits)]
        key = tuple((name, switches.wanted[name]) for name in names)
        if key != self._key:
            self._key, self._call = key, self._changed_call(dict(key))

    def _changed_call(self, changes: dict[str, str]) -> Callable[..., Any] | None:
        module: Any = weakref.proxy(self._module())
        compiled: Any = None
        if "COMPILE" in changes:
            variant = (*(it for it in changes.items() if it[0] != "GRAPHS"), switches.is_on("TF32"))
            compiled = self._compiled.setdefault(variant, _compiled_call(module))
        for block in _repeated_blocks(module) if self._compiled else ():
            block._compiled_call_impl = _Block(block, compiled) if changes.get("COMPILE") == "blocks" else None
        device = next(module.parameters()).device.type

        def restored(value: Any) -> Any:
            if "BF16" in changes and value.dtype == torch.bfloat16:
                value = value.float()
            # What the job goes on to view() must be laid out as it was.
            return value.contiguous() if "CHANNELS_LAST" in changes and value.dim() == 4 else value

        def call(*arguments: Any, **options: Any) -> Any:
            with contextlib.ExitStack() as scope:
                scope.enter_context(inside())
                if "BF16" in changes:
                    scope.enter_context(torch.autocast(device, torch.bfloat16))
                if "PAD" in changes:
                    scope.enter_context(_replaced(functional, "linear", traced.padded_linear))
                if "CHANNELS_LAST" in changes:
                    scope.enter_context(_replaced(functional, "conv2d", traced.channels_last_conv2d))
                if "SDPA" in changes:
                    scope.enter_context(_attention_backend(changes["SDPA"]))
                is_whole = compiled is not None and changes["COMPILE"] != "blocks"
                result = (compiled if is_whole else traced.call)(self._module(), *arguments, **options)
            for name in changes.keys() - switches.acted - {"GRAPHS"}:
                switches.act(name)
            if "BF16" in changes or "CHANNELS_LAST" in changes:
                return pytree.tree_map_only(torch.Tensor, restored, result)
            return result

        if not changes:
            return None
        own = weakref.proxy(module._orig_mod) if _is_compiled(self._module()) else module
        return Graphed(own, call) if "GRAPHS" in changes else call


class _Block:
    """It stays compiled outside the model's call, where a checkpointed block is run again."""

    def __init__(self, block: Any, compiled: Callable[..., Any]) -> None:
        self._block, self._compiled = weakref.ref(block), compiled

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        is_evaluation = optimizers.exist() and not torch.is_grad_enabled()
        is_plain = torch.compiler.is_compiling() or is_evaluation or not switches.is_on("COMPILE")
        return (traced.call if is_plain else self._compiled)(self._block(), *arguments, **options)


def _first_call(module: Any, *arguments: Any, **options: Any) -> Any:
    """Stands in every module until the job's models are known."""
    if torch.compiler.is_compiling() or is_nested() or _is_wrapper(module) or torch.utils.data.get_worker_info():
        return module._call_impl(*arguments, **options)
    with inside():
        is_model = not isinstance(module, torch.nn.DataParallel) and any(
            not torch.nn.parameter.is_lazy(it) for it in module.parameters()
        )
        if not is_model:
            return module._call_impl(*arguments, **options)
        vars(module)["_compiled_call_impl"] = model = _Model(module)
        _models.add(model)
    return model(*arguments, **options)


def _hide_from_compiler(eval_frame: Any) -> None:
    """A job's own compiled function may call a model after a graph break, and our code must then run as it is."""
    for function in (_first_call, _Model.__call__, _Block.__call__):
        eval_frame.skip_code(function.__code__)


def _look_for_models() -> None:
    global _is_looking  # noqa: PLW0603
    _is_looking = True
    if not _is_inside:
        torch.nn.Module._compiled_call_impl = _first_call


def install(after_import: AfterImport) -> None:
    if switches.may_want(*_IN_CALL, "TF32", "CUDNN_BENCHMARK", "GC_FREEZE", "ASYNC_COPY"):
        _look_for_models()
        optimizers.on_new.append(_look_for_models)
        switches.traits.append(lambda: [trait for model in _models for trait in model.traits()])
        after_import("torch._dynamo.eval_frame", _hide_from_compiler)
