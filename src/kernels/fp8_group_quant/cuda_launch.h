#pragma once

#include "../common/cuda_grid.h"
#include "shape.h"

namespace onpar::kernels::quant {

inline constexpr int values_a_thread = 16;
inline constexpr int threads_a_block = 512;

/// Only the grid's first dimension is used, since the others end at 65,535.
inline CudaGrid cuda_grid(const onpar_quant& quant) {
  return {blocks_for(quant.rows * quant.columns, values_a_thread * threads_a_block, INT32_MAX), threads_a_block};
}

}  // namespace onpar::kernels::quant
