"""What runs inside a model's call, and so must be plain enough for torch.compile to trace."""

from __future__ import annotations

from typing import Any

import torch

_linear, _conv2d, _pad = torch._C._nn.linear, torch.conv2d, torch.constant_pad_nd
SMALLEST_PADDED = 256


def is_misaligned(size: int) -> bool:
    return size % 8 != 0 and size > SMALLEST_PADDED


def padded_linear(input: Any, weight: Any, bias: Any = None) -> Any:
    if weight.dim() != 2 or type(weight) not in (torch.Tensor, torch.nn.Parameter):
        return _linear(input, weight, bias)
    rows, columns = weight.shape
    more_rows = -rows % 64 if is_misaligned(rows) else 0
    more_columns = -columns % 64 if is_misaligned(columns) else 0
    if not more_rows and not more_columns:
        return _linear(input, weight, bias)
    if more_columns:
        input = _pad(input, (0, more_columns))
    if bias is not None:
        bias = _pad(bias, (0, more_rows))
    return _linear(input, _pad(weight, (0, more_columns, 0, more_rows)), bias)[..., :rows]


def channels_last_conv2d(input: Any, *arguments: Any, **options: Any) -> Any:
    """Only the activations change their layout, so checkpoints and optimizers see the weights that they always did."""
    if input.dim() == 4:
        input = input.contiguous(memory_format=torch.channels_last)
    return _conv2d(input, *arguments, **options)


def call(module: Any, *arguments: Any, **options: Any) -> Any:
    return module._call_impl(*arguments, **options)
