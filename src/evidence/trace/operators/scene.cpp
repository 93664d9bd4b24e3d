#include "trace/operators/scene.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "hardware/chips.h"

namespace onpar::trace {
namespace {

const hardware::Chip* chip_with_id(std::string_view id) {
  const auto chips = hardware::known_chips();
  const auto found = std::ranges::find(chips, id, [](const hardware::Chip& chip) { return chip.datasheet.name; });
  return found == chips.end() ? nullptr : &*found;
}

/// New chips also run kernels built for old ones, so the newest tells.
const hardware::Chip* chip_of_generation(const Calls& calls) {
  std::vector<bool> is_seen(calls.device.names.size());
  const hardware::Chip* newest = nullptr;
  for (const Call& call : calls.all) {
    if (!multiplies(call.family) || is_seen[call.kernel_name]) continue;
    is_seen[call.kernel_name] = true;
    const hardware::Chip* chip = chip_with_id(generation_of_kernel(calls.device.names[call.kernel_name]));
    if (chip != nullptr && (newest == nullptr || chip->compute_capability > newest->compute_capability)) newest = chip;
  }
  return newest;
}

}  // namespace

Scene::Scene(const Calls& of, const hardware::Datasheet* chip)
    : calls(&of), has_own_chip(chip != nullptr && chip->memory_gbs > 0 && chip->bf16_tflops > 0) {
  if (const hardware::Chip* like = has_own_chip ? chip_with_id(chip->name) : chip_of_generation(of)) {
    is_amd = like->vendor == hardware::amd_vendor;
    compute_capability = like->compute_capability;
    for (size_t limit = 0; limit < limit_count; ++limit)
      rates_[limit] = rate_of(like->datasheet, static_cast<Limit>(limit));
  }
  seconds_.reserve(of.kernels.size());
  for (const Kernel& kernel : of.kernels) seconds_.push_back(kernel.seconds);
  states_.reserve(of.all.size());
  for (const Call& call : of.all) {
    states_.push_back({.unit = call.unit,
                       .alignment = static_cast<int16_t>(call.traits->alignment),
                       .flops = call.model->flops,
                       .bytes = call.bytes});
    const std::string_view name = of.device.names[call.name];
    is_pytorch |= call.traits->is_pytorch || name.starts_with("aten::") || name.starts_with("triton_");
    trains |= call.is_backward || call.family == Family::optimizer;
  }
}

double Scene::seconds(const Call& call) const {
  return std::accumulate(seconds_.begin() + call.first, seconds_.begin() + call.first + call.count, 0.0);
}

double Scene::total_seconds() const { return std::reduce(seconds_.begin(), seconds_.end()); }

void Scene::set_seconds(const Call& call, double seconds) {
  const double before = this->seconds(call);
  if (before <= 0) return;
  for (Index index = call.first; index < call.first + call.count; ++index) seconds_[index] *= seconds / before;
}

void Scene::scale(const Call& call, double factor) {
  for (Index index = call.first; index < call.first + call.count; ++index) {
    if (seconds_[index] > start_seconds) seconds_[index] = start_seconds + factor * (seconds_[index] - start_seconds);
  }
}

// Unaligned rows cannot use the wide or asynchronous loads, so the libraries fall back to kernels of older chips. On an
// H100 those reach about 125 TFLOP/s with an odd size, in BF16 and TF32 alike.
double Scene::product_rate(const CallState& state) const {
  const double aligned = rate(state.unit);
  if (state.alignment == 0 || is_amd || (state.unit != Limit::bf16 && state.unit != Limit::tf32)) return aligned;
  const double odd_share = compute_capability >= 90 ? 0.158 : 0.3;
  const double growth = state.alignment == 1 ? 1 : state.unit == Limit::tf32 ? 1.25 : state.alignment == 2 ? 2 : 2.5;
  return std::min(0.9 * aligned, odd_share * growth * rate(Limit::bf16));
}

double Scene::product_seconds(const Call& call, const CallState& state) const {
  double speed = product_rate(state);
  // Hopper's TF32 instructions need k contiguous in both operands, and the kernel transposes those where it is not.
  constexpr std::array by_strided_operands{0.95, 0.8, 0.46};
  if (state.unit == Limit::tf32 && state.alignment == 0 && compute_capability == 90 && call.family == Family::gemm)
    speed *= by_strided_operands[call.model->product.strided_k];
  if (call.family == Family::convolution) speed *= 0.6;
  const double computing = state.flops / speed;
  const double moving = state.bytes / rate(Limit::memory);
  return 2 * start_seconds + std::cbrt(computing * computing * computing + moving * moving * moving);
}

std::pair<double, Limit> Scene::floor(const Call& call) const {
  const CallState& now = state(call);
  const double taken = seconds(call);
  if (now.bytes <= 0 || !has_own_chip) return {taken, multiplies(call.family) ? now.unit : Limit::unknown};
  const double moving = now.bytes / rate(Limit::memory);
  const double computing = rate(now.unit) > 0 ? now.flops / rate(now.unit) : 0;
  // Small tensors come from the cache, faster than memory could give them.
  return {std::min(taken, std::max(moving, computing)), computing > moving ? now.unit : Limit::memory};
}

}  // namespace onpar::trace
