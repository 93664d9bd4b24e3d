#pragma once

#include "../common/cuda_grid.h"
#include "bin_sum.h"

namespace onpar::kernels::bin_sum {

inline constexpr int threads_a_block = 512;

/// What fits in the shared memory that a block has without asking. More bins are summed in device memory.
inline constexpr int most_shared_bins = 48 * 1024 / ONPAR_BIN_SCRATCH_BYTES;

/// The scratch memory must be zeroed first.
inline CudaGrid adding_grid(int64_t count, int32_t bins, int multiprocessors) {
  return {blocks_for(count, 16 * threads_a_block, 4 * multiprocessors), threads_a_block,
          bins <= most_shared_bins ? bins * ONPAR_BIN_SCRATCH_BYTES : 0};
}

inline CudaGrid rounding_grid(int32_t bins) { return {blocks_for(bins, 64, INT32_MAX), 64, 0}; }

}  // namespace onpar::kernels::bin_sum
