// The CUDA kernels' own source, run on the CPU with a fiber for each thread. It checks their indexing and arithmetic.
// It cannot show a race, a speed, or what the hardware's FP8 conversion does. It also brings a device of its own.
#include <cmath>
#include <cstdlib>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include <ucontext.h>

#include "kernels/common/bits.h"
#include "kernels/common/cuda_grid.h"
#include "prove/kit/onpar_candidate.h"

// NOLINTBEGIN: these are CUDA's names, and its threads see them as globals.
namespace {

struct Index {
  unsigned x;
} threadIdx, blockIdx, blockDim, gridDim;

struct Fiber {
  ucontext_t context;
  bool is_done;
  int shuffles;
  float offered[2];
  char stack[32 * 1024];
} fibers[1024];

ucontext_t scheduler;
std::function<void()> body;

void launch(onpar::kernels::CudaGrid grid, std::function<void()> kernel) {
  body = std::move(kernel);
  gridDim.x = grid.blocks;
  blockDim.x = grid.threads;
  for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) {
    for (Fiber* fiber = fibers; fiber < fibers + blockDim.x; ++fiber) {
      if (fiber->context.uc_link == nullptr) getcontext(&fiber->context);
      fiber->context.uc_stack = {fiber->stack, 0, sizeof fiber->stack};
      fiber->context.uc_link = &scheduler;
      fiber->is_done = false;
      fiber->shuffles = 0;
      makecontext(&fiber->context, +[] { body(), fibers[threadIdx.x].is_done = true; }, 0);
    }
    for (bool is_busy = true; std::exchange(is_busy, false);) {
      for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x) {
        if (!fibers[threadIdx.x].is_done) swapcontext(&scheduler, &fibers[threadIdx.x].context);
        is_busy |= !fibers[threadIdx.x].is_done;
      }
    }
  }
}

void __syncthreads() { swapcontext(&fibers[threadIdx.x].context, &scheduler); }

float __shfl_xor_sync(unsigned, float value, int lanes) {
  const int slot = fibers[threadIdx.x].shuffles++ % 2;
  fibers[threadIdx.x].offered[slot] = value;
  __syncthreads();
  return fibers[threadIdx.x ^ lanes].offered[slot];
}

struct alignas(8) uint2 {
  uint32_t x, y;
};
struct alignas(16) uint4 {
  uint32_t x, y, z, w;
};

uint2 make_uint2(uint32_t x, uint32_t y) { return {x, y}; }
uint4 __ldg(const uint4* from) { return *from; }
uint16_t __ushort_as_half(uint16_t bits) { return bits; }
float __half2float(uint16_t bits) { return onpar::kernels::from_float16(bits); }
float __frcp_rn(float value) { return 1 / value; }
float __fdiv_rn(float value, float by) { return value / by; }
uint32_t __byte_perm(uint32_t word, uint32_t, int selector) { return word >> 8 * (selector & 3) & 255; }
void atomicOr(unsigned long long* word, unsigned long long bits) { *word |= bits; }
template <typename T>
T atomicAdd(T* word, T amount) {
  return std::exchange(*word, static_cast<T>(static_cast<uint64_t>(*word) + amount));
}

// The C library's keeps a signalling NaN.
float skipping_max(float a, float b) { return a > b || std::isnan(b) ? a : b; }

}  // namespace

#define fmaxf skipping_max
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static
#include "kernels/bin_sum/cuda.cu"
#include "kernels/fp8_group_quant/cuda.cu"
#include "kernels/histogram/cuda.cu"
// NOLINTEND

namespace {

using namespace onpar::kernels;

constexpr int multiprocessors = 3;

int choice(const onpar_call* call, const char* name, const std::vector<const char*>& texts) {
  int at = 0;
  while (onpar_is(call, name, texts.at(at)) == 0) ++at;
  return at;
}

}  // namespace

int onpar_run(const onpar_call* call) {
  const auto number = [&](const char* name) { return static_cast<int32_t>(onpar_find(call, name).number); };
  const auto words = [&](int index) { return static_cast<uint32_t*>(call->tensors[index].data); };
  const auto bytes = [&](int index) { return static_cast<uint8_t*>(call->tensors[index].data); };
  const int64_t count = number("count");
  if (call->kernel == std::string("histogram")) {
    auto* counts = static_cast<unsigned long long*>(memset(bytes(1), 0, 2048));
    launch(histogram::cuda_grid(count, multiprocessors), [&] { histogram::onpar_histogram(bytes(0), count, counts); });
  } else if (call->kernel == std::string("bin-sum")) {
    const int32_t bins = number("bins");
    std::vector<bin_sum::DeviceTally> tallies(bins);
    launch(bin_sum::adding_grid(count, multiprocessors),
           [&] { bin_sum::onpar_bin_sum_add(words(0), words(1), count, bins, tallies.data()); });
    launch(bin_sum::rounding_grid(bins), [&] { bin_sum::onpar_bin_sum_round(tallies.data(), bins, words(2)); });
  } else {
    const onpar_quant shape{number("rows"),
                            number("columns"),
                            number("group"),
                            static_cast<onpar_quant_input>(choice(call, "input", {"float16", "bfloat16", "float32"})),
                            static_cast<onpar_quant_format>(choice(call, "format", {"e4m3fn", "e4m3fnuz"})),
                            static_cast<onpar_quant_layout>(choice(call, "layout", {"row", "column", "tma", "packed"})),
                            number("ue8m0")};
    launch(quant::cuda_grid(shape), [&] { quant::kernel_for(shape)(shape, bytes(0), bytes(1), bytes(2)); });
  }
  return 0;
}

const onpar_device* onpar_open_device() {
  static const onpar_device device{
      1,
      "fibers",
      "none",
      [](size_t bytes) { return std::aligned_alloc(4096, bytes); },
      std::free,
      [](void* to, const void* from, size_t bytes) { return memcpy(to, from, bytes) == to ? 0 : 1; },
      [] { return 0; }};
  return &device;
}
