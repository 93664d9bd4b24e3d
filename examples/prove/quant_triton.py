"""The quantizer in Triton, with one group a program. It needs a GPU that converts to FP8.

onpar prove fp8-group-quant --candidate quant_triton.py --only format=e4m3fn --only layout=row --only ue8m0=0
"""

from typing import Any

import onpar_candidate as onpar
import triton
import triton.language as tl


@triton.jit  # type: ignore[misc]
def kernel(x: tl.tensor, q: tl.tensor, scales: tl.tensor, group: tl.constexpr) -> None:
    index = tl.program_id(0).to(tl.int64)
    places = index * group + tl.arange(0, group)
    values = tl.load(x + places).to(tl.float32)
    amax = tl.max(tl.where(tl.abs(values) > 1e-10, tl.abs(values), 1e-10))
    scale = tl.div_rn(amax, 448.0)  # Triton's / is approximate.
    quotient = tl.div_rn(values, scale)
    tl.store(q + places, tl.where(quotient > -448.0, tl.minimum(quotient, 448.0), -448.0).to(q.dtype.element_ty))
    tl.store(scales + index, scale)


def quantize(x: Any, q: Any, scales: Any, group: int) -> None:
    if x.numel() > 0:
        kernel[(x.numel() // group,)](x, q, scales, group, num_warps=1, num_stages=1)


def run(call: onpar.Call) -> None:
    if (call.parameters["format"], call.parameters["layout"], call.parameters["ue8m0"]) != ("e4m3fn", "row", 0):
        raise onpar.Unsupported("this port writes e4m3fn with row-major FP32 scales")
    quantize(call["x"], call["q"], call["scales"], call.integer("group"))


if __name__ == "__main__":
    onpar.serve(run, onpar.Torch("cuda"))
