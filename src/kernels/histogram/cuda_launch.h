#pragma once

#include "../common/cuda_grid.h"

namespace onpar::kernels::histogram {

inline constexpr int threads_a_block = 1024;
inline constexpr int loads_in_flight = 4;

/// The counts must be zeroed first.
inline CudaGrid cuda_grid(int64_t count, int multiprocessors) {
  return {blocks_for(count, 16 * loads_in_flight * threads_a_block, 2 * multiprocessors), threads_a_block};
}

}  // namespace onpar::kernels::histogram
