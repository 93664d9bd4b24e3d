#pragma once

#include "../common/cuda_grid.h"
#include "bin_sum.h"

namespace onpar::kernels::bin_sum {

inline constexpr int threads_a_block = 1024;

/// The scratch memory must be zeroed first.
inline CudaGrid adding_grid(int64_t count, int multiprocessors) {
  return {blocks_for(count, int64_t{16} * threads_a_block, int64_t{2} * multiprocessors), threads_a_block};
}

inline CudaGrid rounding_grid(int32_t bins) { return {blocks_for(bins, 64, INT32_MAX), 64}; }

}  // namespace onpar::kernels::bin_sum
