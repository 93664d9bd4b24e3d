// CUB's histogram, as a candidate. Its 32-bit counters are its fast path, so they are widened afterwards.
#include <cub/device/device_histogram.cuh>

#include "onpar_candidate.h"

namespace {

__global__ void widen(const unsigned* narrow, int64_t* counts) { counts[threadIdx.x] = narrow[threadIdx.x]; }

}  // namespace

int onpar_run(const onpar_call* call) {
  constexpr size_t scratch_bytes = 64 << 20;
  static unsigned* memory = nullptr;
  if (memory == nullptr && cudaMalloc(&memory, 1024 + scratch_bytes) != cudaSuccess) return 1;
  const auto count = static_cast<int>(call->tensors[0].elements);
  size_t bytes = scratch_bytes;
  const cudaError_t status = count == 0 ? cudaMemsetAsync(memory, 0, 1024)
                                        : cub::DeviceHistogram::HistogramEven(
                                              memory + 256, bytes, static_cast<const uint8_t*>(call->tensors[0].data),
                                              memory, 257, 0, 256, count);
  widen<<<1, 256>>>(memory, static_cast<int64_t*>(call->tensors[1].data));
  return status != cudaSuccess ? status : cudaGetLastError();
}

const char* onpar_describe() { return "CUB"; }
