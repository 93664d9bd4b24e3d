// Launches each CUDA port once, at the size that `onpar prove` times, for a profiler.
#include "kernels/bin_sum/bin_sum.h"
#include "kernels/fp8_group_quant/fp8_group_quant.h"
#include "kernels/histogram/histogram.h"

namespace {

/// Random bits, masked.
__global__ void fill(uint32_t* words, int64_t count, uint32_t kept, uint32_t set) {
  for (int64_t at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += gridDim.x * blockDim.x) {
    const uint64_t mixed = (at + kept) * 0x9E3779B97F4A7C15;
    words[at] = (static_cast<uint32_t>((mixed ^ mixed >> 29) * 0xBF58476D1CE4E5B9 >> 32) & kept) | set;
  }
}

}  // namespace

int main() {
  constexpr onpar_quant quant{16'384, 7168, 128, ONPAR_BFLOAT16, ONPAR_E4M3FN, ONPAR_ROW_MAJOR, 0};
  constexpr int64_t values = quant.rows * quant.columns;
  constexpr int64_t bytes = values * 97 / 32;
  uint32_t* in = nullptr;
  uint8_t* out = nullptr;
  if (cudaMalloc(&in, bytes) != cudaSuccess || cudaMalloc(&out, bytes) != cudaSuccess) return 1;

  fill<<<1024, 256>>>(in, values / 2, 0x83FF83FF, 0x3C003C00);
  int failures = onpar_fp8_group_quant_cuda(quant, in, out, out + values, nullptr);

  fill<<<1024, 256>>>(in, bytes / 4, 0xFFFFFFFF, 0);
  failures += onpar_histogram_cuda(reinterpret_cast<uint8_t*>(in), bytes, reinterpret_cast<int64_t*>(out), nullptr);

  constexpr int64_t count = bytes / 8;
  fill<<<1024, 256>>>(in, count, 0x83FFFFFF, 0x3C000000);
  fill<<<1024, 256>>>(in + count, count, 255, 0);
  failures += onpar_bin_sum_cuda(reinterpret_cast<float*>(in), reinterpret_cast<int32_t*>(in + count), count, 256,
                                 reinterpret_cast<float*>(out), out + 1024, nullptr);
  return failures != 0 || cudaDeviceSynchronize() != cudaSuccess ? 1 : 0;
}
