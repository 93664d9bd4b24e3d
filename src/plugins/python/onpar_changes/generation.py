"""Hugging Face's generate(), in a job that trains nothing: a static cache, which it compiles, and BF16 weights."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Iterator
from typing import Any

import torch

from . import host, models, optimizers
from .switches import AfterImport, switches

_narrow_weights: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()
_caches: weakref.WeakKeyDictionary[Any, tuple[Any, int, Any]] = weakref.WeakKeyDictionary()
_traits: set[str] = set()


@contextlib.contextmanager
def _in_bf16(model: Any) -> Iterator[None]:
    """Autocast would convert each weight again for each token. The copies keep their addresses, as graphs need."""
    parameters = [it for it in model.parameters() if it.dtype == torch.float32]
    wide = [it.data for it in parameters]
    if [it.shape for it in _narrow_weights.get(model, ())] != [it.shape for it in wide]:
        with torch.inference_mode(False):
            _narrow_weights[model] = [torch.empty_like(it, dtype=torch.bfloat16) for it in wide]
    try:
        torch._foreach_copy_(_narrow_weights[model], wide)
        for parameter, data in zip(parameters, _narrow_weights[model]):  # noqa: B905
            parameter.data = data
        yield
    finally:
        for parameter, data in zip(parameters, wide):  # noqa: B905
            parameter.data = data


@contextlib.contextmanager
def _with_one_cache(model: Any, options: dict[str, Any]) -> Iterator[None]:
    """A new cache has new addresses, for which the CUDA graphs are recorded again."""
    make = getattr(model, "_prepare_static_cache", None)
    config = options.get("generation_config") or model.generation_config
    is_handed_out = options.get("return_dict_in_generate", config.return_dict_in_generate)
    if make is None or is_handed_out or model.config.is_encoder_decoder or not switches.is_on("COMPILE"):
        yield
        return

    def reused(**sizes: Any) -> Any:
        form = (sizes["batch_size"], model.dtype, model.device, torch.is_inference_mode_enabled())
        known_form, length, cache = _caches.get(model, (None, 0, None))
        if known_form == form and sizes["max_cache_len"] <= length:
            cache.reset()
            return cache
        _caches[model] = (form, sizes["max_cache_len"], make(**sizes))
        return _caches[model][2]

    vars(model)["_prepare_static_cache"] = reused
    try:
        yield
    finally:
        del vars(model)["_prepare_static_cache"]


def _changed(model: Any, options: dict[str, Any]) -> list[str]:
    config = options.get("generation_config") or model.generation_config
    has_own_cache = config.cache_implementation or options.keys() & {"cache_implementation", "past_key_values"}
    able = {
        "COMPILE": ["generate"] if not has_own_cache and getattr(model, "_can_compile_fullgraph", False) else [],
        "BF16": ["fp32", "no_autocast"] if model.dtype == torch.float32 else [],
    }
    _traits.update(*able.values())
    # A streamer has passed tokens on by the time of an error, so the call could not be made again.
    return [name for name in able if able[name] and switches.is_on(name) and not options.get("streamer")]


def _take_over(utilities: Any) -> None:
    plain = utilities.GenerationMixin.generate

    @functools.wraps(plain)
    def generate(model: Any, *arguments: Any, **options: Any) -> Any:
        is_plain = models.is_nested() or optimizers.exist()
        with models.inside():
            names = [] if is_plain else _changed(model, options)
            host.before_model()
            if not names:
                return plain(model, *arguments, **options)
            try:
                with _in_bf16(model) if "BF16" in names else contextlib.nullcontext(), _with_one_cache(model, options):
                    cache = {"cache_implementation": "static"} if "COMPILE" in names else {}
                    result = plain(model, *arguments, **options, **cache)
                for name in names:
                    switches.act(name)
                return result
            except Exception as error:
                failure = error.with_traceback(None)
            result = plain(model, *arguments, **options)
            switches.step_aside(names[0], failure)
            return result

    utilities.GenerationMixin.generate = generate


def install(after_import: AfterImport) -> None:
    if switches.may_want("COMPILE", "BF16", "TF32", "GC_FREEZE"):
        switches.traits.append(lambda: _traits)
        after_import("transformers.generation.utils", _take_over)
