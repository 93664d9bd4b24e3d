#pragma once

#include <cstdint>

#ifdef __CUDACC__
#include <cuda_runtime.h>
#endif

namespace onpar::kernels {

/// One launch, worked out in plain C++ so that the runtime's callers and the driver's get the same.
struct CudaGrid {
  unsigned blocks;
  int threads;
};

/// Enough blocks for `items`, up to `most`. Kernels that are launched so stride over the rest.
inline unsigned blocks_for(int64_t items, int64_t items_a_block, int64_t most) {
  const int64_t needed = (items + items_a_block - 1) / items_a_block;
  return static_cast<unsigned>(needed < 1 ? 1 : needed < most ? needed : most);
}

#ifdef __CUDACC__
template <typename... Types>
bool are_aligned(const Types*... pointers) {
  return (reinterpret_cast<uintptr_t>(pointers) | ...) % 16 == 0;
}

inline cudaError_t count_multiprocessors(int* count) {
  int device = 0;
  const cudaError_t status = cudaGetDevice(&device);
  return status != cudaSuccess ? status : cudaDeviceGetAttribute(count, cudaDevAttrMultiProcessorCount, device);
}
#endif

}  // namespace onpar::kernels
