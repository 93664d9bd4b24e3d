"""Hooks into PyTorch. Each is a plain call of the original while torch.compile traces it, so no graph changes."""

from __future__ import annotations

import functools
import io
import os
import re
import sys
import threading
import weakref
from collections.abc import Callable, Mapping
from time import monotonic_ns
from types import CodeType, FunctionType
from typing import Any

import torch

from .link import file_for_onpar
from .steps import guarded, job, users_line
from .torch_device import Operators, device
from .windows import windows

_STEPS_UNTIL_NEW_LEAD = 16
_LOADER_ARGUMENTS = ("batch_size", "num_workers", "pin_memory", "prefetch_factor", "persistent_workers")
_PHASES = {
    "checkpoint": (
        "torch.distributed.checkpoint:save",
        "torch.distributed.checkpoint:async_save",
        "torch.distributed.checkpoint:save_state_dict",
        "safetensors.torch:save_file",
        "accelerate.accelerator:Accelerator.save_state",
        "transformers.trainer:Trainer._save_checkpoint",
        "transformers.modeling_utils:PreTrainedModel.save_pretrained",
        "lightning.pytorch.trainer.trainer:Trainer.save_checkpoint",
        "pytorch_lightning.trainer.trainer:Trainer.save_checkpoint",
        "deepspeed.runtime.engine:DeepSpeedEngine.save_checkpoint",
    ),
    "evaluation": (
        "transformers.trainer:Trainer.evaluate",
        "lightning.pytorch.loops.evaluation_loop:_EvaluationLoop.run",
        "pytorch_lightning.loops.evaluation_loop:_EvaluationLoop.run",
    ),
}

_is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", None) or torch._utils.is_compiling


def _wrap(owner: Any, path: str, before: Callable[..., Any], after: Callable[..., None] | None = None) -> None:
    """before(arguments, keywords) runs first. Unless it gives None, after(that, result) follows, even on an error."""
    *parents, name = path.split(".")
    owner = functools.reduce(lambda parent, child: getattr(parent, child, None), parents, owner)
    plain = getattr(owner, name, None)
    if plain is None:
        return
    safe_before, safe_after = guarded(before), guarded(after or (lambda *_: None))

    @functools.wraps(plain)
    def observed(*arguments: Any, **keywords: Any) -> Any:
        if _is_compiling():
            return plain(*arguments, **keywords)
        token, result = safe_before(arguments, keywords), None
        if token is None:
            return plain(*arguments, **keywords)
        try:
            result = plain(*arguments, **keywords)
        finally:
            safe_after(token, result)
        return result

    setattr(owner, name, observed)


def _first_tensor(value: Any, depth: int = 3) -> Any:
    if isinstance(value, torch.Tensor):
        return value if value.dim() > 0 and not value.is_nested else None
    if type(value) is not tuple and isinstance(value, Mapping):
        value = [value["input_ids"]] if "input_ids" in value else list(value.values())
    if depth > 0 and isinstance(value, (list, tuple)):
        for item in value[:8]:
            tensor = _first_tensor(item, depth - 1)
            if tensor is not None:
                return tensor
    return None


def _size_of(batch: Any) -> tuple[int, int]:
    """Samples, and tokens if it is a matrix of integers."""
    tensor = _first_tensor(batch)
    if tensor is None or type(tensor.shape[0]) is not int:  # Under a tracer, a size is a symbol.
        return 0, 0
    is_text = tensor.dim() == 2 and tensor.dtype in (torch.int64, torch.int32)
    return tensor.shape[0], tensor.numel() if is_text else 0


def _keep_size_of(result: Any) -> None:
    """Inference has no loss, so a trial is compared by the mean size of the model's output."""
    tensor = result if isinstance(result, torch.Tensor) else _first_tensor(result)
    if type(tensor) is torch.Tensor and tensor.is_floating_point():
        device.keep_loss(torch.linalg.vector_norm(tensor, 1, dtype=torch.float32) / tensor.numel())


class _FirstTokens:
    """And generate() by the loss of its likeliest tokens. Later ones follow another text after any near tie."""

    left = 3

    def __call__(self, _: Any, scores: Any) -> Any:
        self.left -= 1
        if self.left >= 0:
            device.keep_loss((scores.logsumexp(-1) - scores.amax(-1)).mean())
        return scores


def _is_worker() -> bool:
    return torch.utils.data.get_worker_info() is not None


class _Observer:
    """A step ends with the first optimizer's step. A job with none is timed by backward(), generate() or its model."""

    def __init__(self) -> None:
        self.has_optimizer = False
        self._lead: Callable[[], Any] = lambda: None
        self._others_steps = 0
        self._has_worked = False  # Since the last step.
        self._is_zeroed = False  # And no optimizer has stepped since.
        self._inside: set[str] = set()
        self._seen = [0, 0]  # Samples and tokens that the model took,
        self._loaded = [0, 0]  # and that a loader gave.
        self._counts_forward = True
        self._unscaled: tuple[int, Any] | None = None
        self._training_data: set[int] = set()
        self._last_data = 0
        self._infers_evaluation = False
        self._is_trained: weakref.WeakKeyDictionary[Any, bool] = weakref.WeakKeyDictionary()
        self._classes: weakref.WeakKeyDictionary[type, Any] = weakref.WeakKeyDictionary()
        self._captured = ""
        self._graphs: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()

    def _outermost(self, what: str) -> bool:
        if what in self._inside:
            return False
        self._inside.add(what)
        return True

    def _end_step(self, kind: str) -> None:
        if device.is_capturing:
            self._captured = kind
            return
        self._end_evaluation()
        samples, tokens = self._seen if self._seen[0] else self._loaded
        job.row.update({key: count for key, count in (("samples", samples), ("tokens", tokens)) if count})
        self._seen, self._loaded, self._counts_forward, self._has_worked = [0, 0], [0, 0], True, False
        job.end_step(kind)

    # Training

    def new_optimizer(self, *_: Any) -> None:
        self.has_optimizer = True
        job.connect()
        for value in list(vars(sys.modules["__main__"]).values()):
            if issubclass(type(value), torch.nn.Module):
                self._watch(value)

    def stepped(self, optimizer: Any) -> None:
        self._is_zeroed = False
        if optimizer is not self._lead():
            self._others_steps += 1
            if self._lead() is not None and self._others_steps < _STEPS_UNTIL_NEW_LEAD:
                return
            self._lead, self._has_worked = weakref.ref(optimizer), True
            self._is_trained.clear()
            self._describe(optimizer)
        self._others_steps = 0
        # A subclass that calls its parent's step() comes here twice.
        if self._has_worked or type(optimizer).__base__ is torch.optim.Optimizer:
            self._end_step("optimizer")

    def zeroing(self, arguments: Any, _: Any) -> None:
        """Gradients that are dropped with no step seen: the scaler skipped it, or it ran compiled."""
        if self._is_zeroed and self._has_worked and self._lead() in (None, arguments[0]):
            if self._lead() is None:
                self._describe(arguments[0])
            self._lead = weakref.ref(arguments[0])
            self._end_step("optimizer")
        self._is_zeroed = True

    def _describe(self, optimizer: Any) -> None:
        groups = optimizer.param_groups
        parameters = [parameter for group in groups for parameter in group["params"]]
        way = next((way for way in ("fused", "foreach") if groups and groups[0].get(way)), "")
        device.noted["optimizer"] = f"{type(optimizer).__name__} {way}".strip()
        device.noted["parameters"] = sum(parameter.numel() for parameter in parameters)
        device.noted["parameter_types"] = " ".join(sorted({str(it.dtype)[len("torch.") :] for it in parameters}))

    def scaling(self, arguments: Any, _: Any) -> Any:
        return arguments[1] if len(arguments) > 1 and type(arguments[1]) is torch.Tensor else None

    def scaled(self, loss: Any, result: Any) -> None:
        self._unscaled = (id(result), loss.detach())

    def backward(self, arguments: Any, _: Any) -> Any:
        if not self._outermost("backward"):  # Reentrant activation checkpoints.
            return None
        self._end_evaluation()
        self._has_worked = self._counts_forward = True
        self._training_data.add(self._last_data)
        job.add("micro_batches", 1)
        loss, unscaled, self._unscaled = arguments[0] if arguments else None, self._unscaled, None
        if unscaled and unscaled[0] == id(loss):
            loss = unscaled[1]
        if isinstance(loss, torch.Tensor) and type(loss) is torch.Tensor and loss.numel() == 1:
            device.keep_loss(loss) if loss.is_floating_point() else None
        return True

    def after_backward(self, *_: Any) -> None:
        self._inside.discard("backward")
        if not self.has_optimizer:
            self._end_step("backward")

    # Models. Hooks on every module would slow a launch-bound job, and hooks on one would be saved with it. So the
    # class of each outermost module gets a __call__.

    def configuring(self, arguments: Any, _: Any) -> Any:
        if not self._outermost("configure"):
            return None
        self._watch(arguments[0])
        return True

    def configured(self, *_: Any) -> None:
        self._inside.discard("configure")

    def switching(self, arguments: Any, keywords: Any) -> Any:
        if self.configuring(arguments, keywords) is None:
            return None
        if self._trains(arguments[0]):
            trains = arguments[1] if len(arguments) > 1 else keywords.get("mode", True)
            self._end_evaluation() if trains else self._start_evaluation()
        return True

    def _watch(self, module: Any) -> None:
        kind = type(module)
        if kind in self._classes or "forward" in self._inside or _is_worker():
            return
        if next(torch.nn.Module.parameters(module), None) is None or isinstance(module, torch.jit.ScriptModule):
            return
        job.connect()
        self._classes[kind] = vars(kind).get("__call__")
        if self._classes[kind] is None:

            def call(module: Any, *arguments: Any, **keywords: Any) -> Any:
                return super(kind, module).__call__(*arguments, **keywords)  # type: ignore[misc]

            kind.__call__ = call
        _wrap(kind, "__call__", self.forward, self.after_forward)

    def compiling_module(self, arguments: Any, keywords: Any) -> None:
        """The compiler must meet the model's own frames first. Its wrapper is watched in the model's place."""
        kind = type(arguments[1] if len(arguments) > 1 else keywords["mod"])
        if kind in self._classes and self._classes[kind] is not False:
            delattr(kind, "__call__") if self._classes[kind] is None else setattr(kind, "__call__", self._classes[kind])  # noqa: B010
        self._classes[kind] = False
        device.noted["compiled"] = True

    def watch_compiled(self, eval_frame: Any) -> None:
        kind = eval_frame.OptimizedModule
        self._classes[kind] = False
        _wrap(kind, "__init__", self.compiling_module)
        _wrap(kind, "__call__", self.forward, self.after_forward)

    def _trains(self, module: Any) -> bool:
        """Whether it holds most of what the optimizer updates."""
        optimizer = self._lead()
        if optimizer is None:
            return False
        if module not in self._is_trained:
            own = {id(parameter) for parameter in torch.nn.Module.parameters(module)}
            updated = [id(parameter) for group in optimizer.param_groups for parameter in group["params"]]
            self._is_trained[module] = 2 * sum(it in own for it in updated) > len(updated)
        return self._is_trained[module]

    def forward(self, arguments: Any, keywords: Any) -> Any:
        if self._inside or (job.number and threading.get_ident() != job.thread and self.has_optimizer):
            return None
        if torch._C._get_tracing_state():
            return None
        self._inside.add("forward")
        learns = torch.is_grad_enabled()
        if self._trains(arguments[0]):
            self._end_evaluation() if learns else self._start_evaluation()
        if self._counts_forward and (learns or not self.has_optimizer) and not job.is_in("evaluation"):
            self._counts_forward = False
            samples, tokens = _size_of(keywords["input_ids"] if "input_ids" in keywords else (arguments[1:], keywords))
            self._seen = [self._seen[0] + samples, self._seen[1] + tokens]
        if job.number < 10 and torch.is_autocast_enabled():
            read = getattr(torch, "get_autocast_dtype", lambda _: torch.get_autocast_gpu_dtype())
            device.noted["autocast"] = str(read("cuda"))[len("torch.") :]
        return arguments[0]

    def after_forward(self, module: Any, result: Any) -> None:
        self._inside.discard("forward")
        if self.has_optimizer or job.kind not in ("", "forward"):
            return
        if job.is_trial and not torch.is_grad_enabled():
            _keep_size_of(result)
        # A job that calls several models in turn has made a step when it is back at the first.
        self._others_steps += 1
        lead = self._first_model() if job.number else None
        if lead is None or lead is module or self._others_steps >= _STEPS_UNTIL_NEW_LEAD:
            if lead is not module:
                self._first_model = weakref.ref(module)
                device.noted["parameters"] = sum(it.numel() for it in torch.nn.Module.parameters(module))
            self._others_steps = 0
            self._end_step("forward")

    _first_model: Callable[[], Any] = staticmethod(lambda: None)

    def generating(self, arguments: Any, keywords: Any) -> Any:
        if self.has_optimizer or not self._outermost("generate"):
            return None
        if job.is_trial and len(arguments) < 4:
            processors = sys.modules["transformers.generation.logits_process"].LogitsProcessorList
            keywords["logits_processor"] = processors([*(keywords.get("logits_processor") or ()), _FirstTokens()])
        prompt = _first_tensor((arguments[1:], keywords))
        repeats_prompt = prompt is not None and not getattr(arguments[0].config, "is_encoder_decoder", False)
        return prompt.shape[-1] if repeats_prompt and not prompt.is_floating_point() else 0

    def generated(self, prompt_length: int, result: Any) -> None:
        self._inside.discard("generate")
        tokens = getattr(result, "sequences", result)
        if isinstance(tokens, torch.Tensor) and tokens.dim() == 2:
            self._seen = [tokens.shape[0], tokens.shape[0] * max(tokens.shape[1] - prompt_length, 0)]
        self._end_step("generate")

    # A graph that captured the end of a step makes one with each replay.

    def captured(self, arguments: Any, _: Any) -> None:
        device.uses_graphs, device.is_capturing = True, False
        if self._captured:
            self._graphs[arguments[0]], self._captured = self._captured, ""

    def capturing(self, *_: Any) -> None:
        windows.close()
        device.gather()
        device.is_capturing = True

    def replaying(self, arguments: Any, _: Any) -> Any:
        return self._graphs.get(arguments[0])

    def replayed(self, kind: str, _: Any) -> None:
        self._end_step(kind)

    # Loaders

    def iterating(self, arguments: Any, _: Any) -> Any:
        loader = arguments[0]
        if self._inside or _is_worker():
            return None
        if not job.number and torch.is_grad_enabled() and not job.is_in("evaluation"):
            device.noted.update({"loader." + name: getattr(loader, name, None) for name in _LOADER_ARGUMENTS})
        return self._start_loading(loader.dataset)

    def loading(self, arguments: Any, _: Any) -> Any:
        if "loader" in self._inside or threading.get_ident() != job.thread or _is_worker():
            return None
        return self._start_loading(getattr(arguments[0], "_dataset", None))

    def _start_loading(self, dataset: Any) -> int:
        self._last_data = id(dataset)
        if self._infers_evaluation and self._last_data in self._training_data and torch.is_grad_enabled():
            self._end_evaluation()
        self._inside.add("loader")
        return monotonic_ns()

    def loaded(self, start: int, batch: Any) -> None:
        self._inside.discard("loader")
        job.spent("loader", start)
        if not job.is_in("evaluation"):
            samples, tokens = _size_of(batch)
            self._loaded = [self._loaded[0] + samples, self._loaded[1] + tokens]
            if job.number < 2:
                device.noted["loader.line"] = users_line()

    # Phases

    def _start_evaluation(self) -> None:
        if not job.is_in("evaluation"):
            self._infers_evaluation = True
            job.enter("evaluation")

    def _end_evaluation(self) -> None:
        if self._infers_evaluation:
            self._infers_evaluation = False
            job.leave("evaluation")

    def entering(self, phase: str, arguments: Any, keywords: Any) -> Any:
        # Pickling a tensor saves it to memory, and another thread's save holds no step up.
        if threading.get_ident() != job.thread or any(isinstance(it, io.BytesIO) for it in arguments[1:2]):
            return None
        if phase == "evaluation" and not self.has_optimizer:
            return None
        if not job.is_in("evaluation") or self._infers_evaluation:
            self._end_evaluation()
        job.enter(phase)
        return phase

    def leaving(self, phase: str, _: Any) -> None:
        job.leave(phase)


def _before_compile(arguments: Any, _: Any) -> Any:
    code = arguments[0]
    job.enter("compile", f"{os.path.basename(code.co_filename)}({code.co_firstlineno}): {code.co_name}")
    return code


def _after_compile(code: Any, _: Any) -> None:
    failures = torch._dynamo.utils.guard_failures.get(code) or [""]
    guard = str(getattr(failures[-1], "reason", failures[-1])).strip().split("\n")[0]
    # A guard may quote the job's data.
    job.leave("compile", re.sub(r"""(== )b?['"].*""", r"\1...", re.sub(r"^[\d/]+: |\s+#.*", "", guard))[:200])


def _hide_from_compiler(eval_frame: Any) -> None:
    """After a graph break it compiles whatever Python runs, and would take our hooks for the job's code."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith(__package__ + ".")]
    own = [it for module in modules for it in vars(module).values() if isinstance(it, (type, FunctionType))]
    own = [it for it in own if it.__module__.startswith(__package__)]
    functions = own + [it for kind in own for it in vars(kind).values()]
    codes = [it.__code__ for it in functions if isinstance(it, FunctionType)]
    for code in codes:
        eval_frame.skip_code(code)
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]


def _watch_compiler(convert_frame: Any) -> None:
    plain = convert_frame._compile
    before, after = guarded(_before_compile), guarded(_after_compile)

    @functools.wraps(plain)
    def observed(*arguments: Any, **keywords: Any) -> Any:
        code = before(arguments, keywords)
        try:
            return plain(*arguments, **keywords)
        finally:
            after(code, None)

    convert_frame._compile = observed


def _watch_late_compiles(callback: Any) -> None:
    """The backward pass is compiled when it first runs."""
    callback.on_compile_start(guarded(lambda *_: job.enter("compile")))
    callback.on_compile_end(guarded(lambda *_: job.leave("compile")))


def _yield_to_profiler(*_: Any) -> None:
    if not Operators.is_starting:
        windows.refusal = "the job has a profiler of its own"
        windows.close()


def _dump_flight_record() -> None:
    path = file_for_onpar("flight")
    c10d = torch._C._distributed_c10d
    uses_nccl = torch.distributed.is_initialized() and "nccl" in str(torch.distributed.get_backend())
    dump = getattr(c10d, "_dump_nccl_trace_json" if uses_nccl else "_dump_fr_trace_json", None)
    with open(path + ".part", "wb") as file:
        file.write(dump() if dump else b"")
    os.rename(path + ".part", path)


def install(after_import: Callable[[str, Callable[[Any], None]], None]) -> None:
    job.device = device
    job.orders["flight_record"] = lambda _: threading.Thread(target=guarded(_dump_flight_record), daemon=True).start()
    windows.kinds["operators"] = Operators
    it = _Observer()
    stepped = guarded(it.stepped)

    def after_step(optimizer: Any, *_: Any) -> None:
        if not _is_compiling():
            stepped(optimizer)

    def wrap_later(place: str, before: Callable[..., Any], after: Callable[..., None] | None = None) -> None:
        module, path = place.split(":")
        after_import(module, guarded(lambda loaded: _wrap(loaded, path, before, after)))

    sys.modules["torch.optim.optimizer"].register_optimizer_step_post_hook(after_step)
    _wrap(torch, "optim.Optimizer.add_param_group", it.new_optimizer)
    _wrap(torch, "optim.Optimizer.zero_grad", it.zeroing)
    _wrap(torch, "autograd.backward", it.backward, it.after_backward)
    _wrap(getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler, "scale", it.scaling, it.scaled)
    _wrap(torch, "nn.Module._apply", it.configuring, it.configured)
    _wrap(torch, "nn.Module.train", it.switching, it.configured)
    _wrap(torch, "cuda.CUDAGraph.capture_begin", it.capturing)
    _wrap(torch, "cuda.CUDAGraph.capture_end", it.captured)
    _wrap(torch, "cuda.CUDAGraph.replay", it.replaying, it.replayed)
    _wrap(torch, "utils.data.DataLoader.__iter__", it.iterating, it.loaded)
    _wrap(torch, "utils.data.dataloader._BaseDataLoaderIter.__next__", it.loading, it.loaded)
    _wrap(torch, "save", functools.partial(it.entering, "checkpoint"), it.leaving)
    _wrap(torch, "distributed.init_process_group", lambda *_: job.connect(), lambda *_: job.introduce())
    for profiler in ("profiler.profile", "autograd.profiler.profile", "autograd.profiler.emit_nvtx"):
        _wrap(torch, profiler + ".__init__", _yield_to_profiler)
    wrap_later("transformers.generation.utils:GenerationMixin.generate", it.generating, it.generated)
    for phase, places in _PHASES.items():
        for place in places:
            wrap_later(place, functools.partial(it.entering, phase), it.leaving)
    after_import("torch._dynamo.eval_frame", guarded(_hide_from_compiler))
    after_import("torch._dynamo.eval_frame", guarded(it.watch_compiled))
    after_import("torch._dynamo.convert_frame", guarded(_watch_compiler))
    after_import("torch._dynamo.callback", guarded(_watch_late_compiles))
