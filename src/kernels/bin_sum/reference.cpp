// The definition, by long addition. It shares no arithmetic with the ports.
#include <array>
#include <cmath>
#include <new>
#include <vector>

#include "../common/bits.h"
#include "bin_sum.h"

namespace onpar::kernels::bin_sum {
namespace {

constexpr int least_exponent = -149;
constexpr int digit_bits = 32;
constexpr int64_t base = int64_t{1} << digit_bits;

/// Every finite float is a whole number of 2^-149, below 2^277.
class ExactSum {
 public:
  void add(float value) {
    if (!std::isfinite(value)) {
      not_finite_ += value;
      return;
    }
    int exponent = 0;
    std::frexp(value, &exponent);
    const int place = std::max(exponent - 24 - least_exponent, 0) / digit_bits;
    add_at(place, static_cast<int64_t>(std::ldexp(double{value}, -least_exponent - place * digit_bits)));
  }

  [[nodiscard]] float rounded() const {
    if (std::isnan(not_finite_)) return float_of(0x7FC00000);
    if (not_finite_ != 0) return not_finite_;
    if (digits_.back() >= 0) return rounded_magnitude();
    ExactSum opposite;
    for (int place = 0; place < places; ++place) opposite.add_at(place, -digits_[place]);
    return -opposite.rounded_magnitude();
  }

 private:
  static constexpr int places = 10;

  /// Every digit but the last stays from 0 to base - 1. The last has the sign.
  void add_at(int place, int64_t amount) {
    for (; place < places - 1 && amount != 0; ++place) {
      amount += digits_[place];
      digits_[place] = amount & (base - 1);
      amount >>= digit_bits;
    }
    digits_.back() += amount;
  }

  [[nodiscard]] bool bit(int at) const { return (digits_[at / digit_bits] >> (at % digit_bits) & 1) != 0; }

  [[nodiscard]] float rounded_magnitude() const {
    int at = places * digit_bits - 1;
    int kept = 0;
    for (; at >= 0 && kept < 1 << 23; --at) kept = 2 * kept + (bit(at) ? 1 : 0);
    bool is_past_half = false;
    for (int lower = 0; lower < at; ++lower) is_past_half |= bit(lower);
    if (at >= 0 && bit(at) && (is_past_half || kept % 2 == 1)) ++kept;
    return std::ldexp(static_cast<float>(kept), at + 1 + least_exponent);
  }

  std::array<int64_t, places> digits_{};
  float not_finite_ = 0;
};

}  // namespace
}  // namespace onpar::kernels::bin_sum

onpar_status onpar_bin_sum_reference(const float* values, const int32_t* indices, int64_t count, int32_t bins,
                                     float* sums) try {
  if (count < 0 || bins < 0 || bins > ONPAR_MOST_BINS) return ONPAR_BAD_ARGUMENT;
  std::vector<onpar::kernels::bin_sum::ExactSum> exact(bins);
  for (int64_t at = 0; at < count; ++at) {
    if (indices[at] >= 0 && indices[at] < bins) exact[indices[at]].add(values[at]);
  }
  for (int32_t bin = 0; bin < bins; ++bin) sums[bin] = exact[bin].rounded();
  return ONPAR_DONE;
} catch (const std::bad_alloc&) {
  return ONPAR_NO_MEMORY;
}
