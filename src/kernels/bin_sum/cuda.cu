// Integer atomics of 32 bits are the only ones that shared memory has in hardware, and they give the same sum in any
// order. A value takes two of them.
#include "cuda_launch.h"
#include "tally.h"

namespace onpar::kernels::bin_sum {

extern __shared__ uint32_t shared_tallies[];

namespace {

/// Whoever makes a word wrap around carries.
__device__ __forceinline__ void add_with_carry(uint32_t* word, uint32_t amount) {
  while (amount != 0) amount = atomicAdd(word++, amount) > ~amount ? 1 : 0;
}

__device__ __forceinline__ void add_value(uint32_t* tallies, uint32_t bins, uint32_t bits, uint32_t bin) {
  if (bin >= bins) return;
  uint32_t* tally = tallies + bin * tally_words;
  const uint32_t exponent = bits >> 23 & 255;
  if (exponent == 255) {
    atomicOr(tally + flags_word, flags_of(bits));
    return;
  }
  const uint32_t place = exponent == 0 ? 0 : exponent - 1;
  const uint64_t term = uint64_t{(bits & 0x7FFFFFFF) - (place << 23)} << (place % 32);
  const auto low = static_cast<uint32_t>(term);
  uint32_t* word = tally + (bits >> 31) * words_a_sign + place / 32;
  add_with_carry(word + 1, static_cast<uint32_t>(term >> 32) + (atomicAdd(word, low) > ~low ? 1 : 0));
}

__device__ __forceinline__ void add_all(const uint32_t* values, const uint32_t* indices, int64_t count, uint32_t bins,
                                        uint32_t* tallies) {
  const int64_t thread = int64_t{blockIdx.x} * threads_a_block + threadIdx.x;
  for (int64_t at = thread; at < count / 4; at += int64_t{gridDim.x} * threads_a_block) {
    const uint4 bits = __ldg(reinterpret_cast<const uint4*>(values) + at);
    const uint4 bin = __ldg(reinterpret_cast<const uint4*>(indices) + at);
    add_value(tallies, bins, bits.x, bin.x);
    add_value(tallies, bins, bits.y, bin.y);
    add_value(tallies, bins, bits.z, bin.z);
    add_value(tallies, bins, bits.w, bin.w);
  }
  if (const int64_t at = count / 4 * 4 + thread; at < count) add_value(tallies, bins, values[at], indices[at]);
}

}  // namespace

extern "C" __global__ void __launch_bounds__(threads_a_block)
    onpar_bin_sum_add(const uint32_t* values, const uint32_t* indices, int64_t count, int32_t bins, uint32_t* tallies) {
  if (bins > most_shared_bins) {
    add_all(values, indices, count, bins, tallies);
    return;
  }
  for (int at = threadIdx.x; at < bins * tally_words; at += threads_a_block) shared_tallies[at] = 0;
  __syncthreads();
  add_all(values, indices, count, bins, shared_tallies);
  __syncthreads();
  for (int at = threadIdx.x; at < bins * tally_words; at += threads_a_block) {
    const uint32_t word = shared_tallies[at];
    if (at % tally_words != flags_word) {
      add_with_carry(tallies + at, word);
    } else if (word != 0) {
      atomicOr(tallies + at, word);
    }
  }
}

extern "C" __global__ void onpar_bin_sum_round(const uint32_t* tallies, int32_t bins, uint32_t* sums) {
  const int bin = blockIdx.x * blockDim.x + threadIdx.x;
  if (bin < bins) sums[bin] = round_tally(tallies + bin * tally_words);
}

}  // namespace onpar::kernels::bin_sum

#ifdef __CUDACC__
int onpar_bin_sum_cuda(const float* values, const int32_t* indices, int64_t count, int32_t bins, float* sums,
                       void* scratch, void* stream) {
  using namespace onpar::kernels;
  const bool is_aligned = (reinterpret_cast<uintptr_t>(values) | reinterpret_cast<uintptr_t>(indices)) % 16 == 0;
  if (!bin_sum::is_valid(count, bins) || !is_aligned) return cudaErrorInvalidValue;
  const auto queue = static_cast<cudaStream_t>(stream);
  auto* tallies = static_cast<uint32_t*>(scratch);
  int multiprocessors = 0;
  if (const cudaError_t status = count_multiprocessors(&multiprocessors)) return status;
  if (const cudaError_t status = cudaMemsetAsync(tallies, 0, bins * ONPAR_BIN_SCRATCH_BYTES, queue)) return status;
  const CudaGrid adding = bin_sum::adding_grid(count, bins, multiprocessors);
  bin_sum::onpar_bin_sum_add<<<adding.blocks, adding.threads, adding.shared_bytes, queue>>>(
      reinterpret_cast<const uint32_t*>(values), reinterpret_cast<const uint32_t*>(indices), count, bins, tallies);
  const CudaGrid rounding = bin_sum::rounding_grid(bins);
  bin_sum::onpar_bin_sum_round<<<rounding.blocks, rounding.threads, 0, queue>>>(tallies, bins,
                                                                                reinterpret_cast<uint32_t*>(sums));
  return cudaGetLastError();
}
#endif
