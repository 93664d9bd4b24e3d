// Kernels with the fault that $FAULT names, or none. They share no code with onpar's, so the right ones also check the
// references. The quantizer takes BF16 to e4m3fn with row-major scales.
#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <csignal>
#include <cstdlib>
#include <map>
#include <span>
#include <string_view>
#include <thread>
#include <vector>

#include <dlfcn.h>

#include "prove/kit/onpar_candidate.h"

namespace {

using namespace std::chrono_literals;

bool has(std::string_view fault) {
  static const char* const chosen = std::getenv("FAULT");  // NOLINT(concurrency-mt-unsafe)
  return chosen != nullptr && fault == chosen;
}

template <typename T>
std::span<T> tensor(const onpar_call* call, int index) {
  return {static_cast<T*>(call->tensors[index].data), static_cast<size_t>(call->tensors[index].elements)};
}

/// Searches the table of all the format's values.
uint8_t nearest_fp8(float value) {
  static const std::vector<float> table = [] {
    std::vector<float> all(127);
    for (int code = 0; code < 127; ++code) {
      const auto steps = static_cast<float>(code < 8 ? code : 8 + code % 8);
      all[code] = std::ldexp(steps, std::max(code / 8, 1) - (has("format") ? 11 : 10));
    }
    return all;
  }();
  const float size = std::abs(value);
  size_t code = std::ranges::upper_bound(table, size) - table.begin() - 1;
  if (code + 1 < table.size() && !has("truncates")) {
    const float middle = (table[code] + table[code + 1]) / 2;
    if (size > middle || (size == middle && (code % 2 == 1 || has("ties-away")))) ++code;
  }
  return static_cast<uint8_t>(code + (std::signbit(value) && (code > 0 || !has("format")) ? 128 : 0));
}

float quantize_group(std::span<const uint16_t> x, uint8_t* q) {
  const auto widen = [](uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); };
  const float limit = has("format") ? 224 : 448;
  float largest = 0;
  for (const uint16_t bits : x) largest = std::abs(widen(bits)) > largest ? std::abs(widen(bits)) : largest;
  const float amax = std::max(largest, has("floor") ? 1e-4F : 1e-10F);
  const float scale = has("scale-reciprocal") ? amax * (1 / limit) : amax / limit;
  for (const uint16_t bits : x) {
    const float quotient = has("reciprocal") ? widen(bits) * (1 / scale) : widen(bits) / scale;
    *q++ = nearest_fp8(quotient > -limit ? std::min(quotient, limit) : -limit);
    if (bits == 0x8234 && largest == widen(0x0987) && has("one-pair")) q[-1] ^= 1;
  }
  return scale;
}

int quantize(const onpar_call* call) {
  if (!onpar_is(call, "input", "bfloat16") || !onpar_is(call, "format", "e4m3fn") || !onpar_is(call, "layout", "row") ||
      !onpar_is(call, "ue8m0", "0")) {
    return ONPAR_UNSUPPORTED;
  }
  const auto x = tensor<uint16_t>(call, 0);
  const auto group = static_cast<size_t>(onpar_find(call, "group").number);
  const size_t skipped = has("last-row") ? call->tensors[0].shape[1] : 0;
  for (size_t first = 0; first + skipped < x.size(); first += group) {
    tensor<float>(call, 2)[first / group] = quantize_group(x.subspan(first, group), &tensor<uint8_t>(call, 1)[first]);
  }
  return 0;
}

void count(std::span<const uint8_t> bytes, std::span<int64_t> counts) {
  if (!has("no-zeroing")) std::ranges::fill(counts, 0);
  for (const uint8_t byte : bytes.first(has("no-tail") ? bytes.size() / 16 * 16 : bytes.size())) ++counts[byte];
  for (int64_t& each : counts) each = has("16-bit") ? each % 65'536 : each;
}

int histogram(const onpar_call* call) {
  const auto bytes = tensor<uint8_t>(call, 0);
  const auto counts = tensor<int64_t>(call, 1);
  if (has("late")) {
    std::thread([=] {
      std::this_thread::sleep_for(100ms);
      count(bytes, counts);
    }).detach();
    return 0;
  }
  if (has("cached") || has("lazy")) {
    static std::map<std::pair<size_t, size_t>, std::vector<int64_t>> cache;
    // The lazy one looks at enough of the data to notice that it is new.
    const std::string_view start(reinterpret_cast<char*>(bytes.data()),
                                 bytes.size() == 10'485'760 ? 256 : bytes.size());
    std::vector<int64_t>& kept = cache[{bytes.size(), has("lazy") ? std::hash<std::string_view>()(start) : 0}];
    if (kept.empty()) count(bytes, kept = std::vector<int64_t>(256));
    std::ranges::copy(kept, counts.begin());
    return 0;
  }
  count(bytes, counts);
  static int64_t calls = 0;
  if (has("race")) counts[0] += ++calls;
  if (has("after")) counts.data()[256] = 0;
  if (has("before")) counts.data()[-1] = 0;
  if (has("input") && !bytes.empty()) bytes.back() ^= 1;
  if (has("crash") && bytes.size() > 1000) std::raise(SIGSEGV);
  if (has("exit")) std::_Exit(0);
  while (has("hang")) std::this_thread::sleep_for(1s);
  return has("error") ? 700 : 0;
}

int sum_in_floats(const onpar_call* call) {
  const auto indices = tensor<uint32_t>(call, 1);
  const auto sums = tensor<float>(call, 2);
  std::ranges::fill(sums, 0);
  for (size_t at = 0; at < indices.size(); ++at) {
    if (indices[at] < sums.size()) sums[indices[at]] += tensor<float>(call, 0)[at];
  }
  return 0;
}

/// A copy of this library whose name says so stands for a port, and the library itself for the original.
bool is_the_port() {
  Dl_info library{};
  return dladdr(reinterpret_cast<void*>(&is_the_port), &library) != 0 &&
         std::string_view(library.dli_fname).ends_with("port.so");
}

/// For a described kernel: y = x / by.
int divide(const onpar_call* call) {
  const auto by = static_cast<float>(onpar_find(call, "by").number);
  const bool multiplies = is_the_port();
  if (has("idle")) return 0;
  std::ranges::transform(tensor<float>(call, 0), tensor<float>(call, static_cast<int>(call->tensor_count) - 1).begin(),
                         [&](float x) { return multiplies ? x * (1 / by) : x / by; });
  return 0;
}

}  // namespace

int onpar_run(const onpar_call* call) {
  const std::string_view kernel = call->kernel;
  if (kernel == "fp8-group-quant") return quantize(call);
  if (kernel == "histogram") return histogram(call);
  return kernel == "bin-sum" ? sum_in_floats(call) : divide(call);
}

const char* onpar_describe() { return "a test's kernels"; }
