// A bin's exact sum, as the ports round it: two 320-bit counts of 2^-149, one for each sign, so that a
// carry seldom travels, and then a word of flags.
#pragma once

#include "../common/bits.h"
#include "bin_sum.h"

namespace onpar::kernels::bin_sum {

inline constexpr int words_a_sign = 10;
inline constexpr int flags_word = 2 * words_a_sign;
inline constexpr int tally_words = flags_word + 1;
static_assert(4 * tally_words <= ONPAR_BIN_SCRATCH_BYTES);

inline constexpr uint32_t infinity = 0x7F800000;

inline bool is_valid(int64_t count, int32_t bins) { return count >= 0 && bins >= 0 && bins <= ONPAR_MOST_BINS; }

/// 1 for infinity, 2 for its negative, and both for NaN.
ONPAR_ANYWHERE uint32_t flags_of(uint32_t bits) { return (bits & 0x7FFFFF) != 0 ? 3 : 1 + (bits >> 31); }

/// The larger count less the smaller. Gives the sign bit.
ONPAR_ANYWHERE uint32_t subtract(const uint32_t* tally, uint32_t* difference) {
  int top = words_a_sign - 1;
  while (top > 0 && tally[top] == tally[words_a_sign + top]) --top;
  const bool is_negative = tally[top] < tally[words_a_sign + top];
  int64_t carry = 0;
  for (int word = 0; word < words_a_sign; ++word) {
    const int64_t step = int64_t{tally[word]} - tally[words_a_sign + word];
    carry += is_negative ? -step : step;
    difference[word] = static_cast<uint32_t>(carry);
    carry >>= 32;
  }
  return is_negative ? 0x80000000 : 0;
}

/// The bits of the nearest float.
ONPAR_ANYWHERE uint32_t round_tally(const uint32_t* tally) {
  const uint32_t flags = tally[flags_word];
  if (flags != 0) return flags == 3 ? 0x7FC00000 : infinity | (flags - 1) << 31;
  uint32_t words[words_a_sign];
  const uint32_t sign = subtract(tally, words);
  int top = words_a_sign - 1;
  while (top > 1 && words[top] == 0) --top;
  const uint64_t head = uint64_t{words[top]} << 32 | words[top - 1];
  if (head >> 24 == 0) return sign | words[0];  // So few units are their own encoding.

  uint64_t sticky = 0;
  for (int word = 0; word < top - 1; ++word) sticky |= words[word] != 0 ? 1 : 0;
  int dropped = 1;
  while (head >> dropped >> 24 != 0) ++dropped;
  const uint64_t kept = head >> dropped;
  const uint64_t rest = (head - (kept << dropped)) | sticky;
  const uint64_t half = uint64_t{1} << (dropped - 1);
  const uint64_t bits =
      (static_cast<uint64_t>(32 * (top - 1) + dropped) << 23) + kept + (rest + kept % 2 > half ? 1 : 0);
  return sign | (bits < infinity ? static_cast<uint32_t>(bits) : infinity);
}

}  // namespace onpar::kernels::bin_sum
