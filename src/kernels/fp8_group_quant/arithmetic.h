// What the CPU and CUDA ports share.
#pragma once

#include <cmath>

#include "shape.h"

namespace onpar::kernels::quant {

inline constexpr float least_amax = 1e-10F;
inline constexpr uint32_t exponent_mask = 0x7F800000;
inline constexpr uint32_t least_normal_e4m3fn = (127 - 6) << 23;

/// Added to a float's exponent, it makes a float whose last place is that of the first one's e4m3 rounding.
inline constexpr uint32_t rounding_shift = 20 << 23;

ONPAR_ANYWHERE float limit_of(onpar_quant_format format) { return format == ONPAR_E4M3FN ? 448.0F : 224.0F; }

ONPAR_ANYWHERE float scale_of(float amax, float limit, bool ue8m0) {
  const float scale = amax / limit;
  if (!ue8m0) return scale;
  return float_of((bits_of(scale > least_amax ? scale : least_amax) + 0x7FFFFF) & exponent_mask);
}

/// The byte of a value within 448. The addition does the rounding.
ONPAR_ANYWHERE uint32_t to_e4m3fn(float value) {
  const uint32_t own = bits_of(value) & exponent_mask;
  const uint32_t exponent = own > least_normal_e4m3fn ? own : least_normal_e4m3fn;
  const uint32_t steps = bits_of(fabsf(value) + float_of(exponent + rounding_shift)) - (exponent + rounding_shift);
  return (steps + ((exponent - least_normal_e4m3fn) >> 20)) | (bits_of(value) >> 24 & 0x80);
}

/// x / scale in three operations, from the rounded reciprocal of a finite scale. For a 16-bit x it rounds to the FP8
/// byte of the true quotient, which --exhaustive shows. The signs keep -0, even when a compiler folds them.
ONPAR_ANYWHERE float corrected_quotient(float x, float scale, float reciprocal) {
  const float guess = x * reciprocal;
  return fmaf(fmaf(guess, scale, -x), -reciprocal, guess);
}

/// `index` counts groups through the whole input. The last row and the last group of a row also zero the padding.
ONPAR_ANYWHERE void store_scale(const onpar_quant& quant, void* scales, int64_t index, float scale) {
  auto* floats = static_cast<float*>(scales);
  if (quant.layout == ONPAR_ROW_MAJOR) {
    floats[index] = scale;
    return;
  }
  const int64_t groups = quant.columns >> (quant.group == 64 ? 6 : 7);
  const int64_t row = index / groups;
  const int64_t group = index - row * groups;
  const int64_t stride = quant.layout == ONPAR_COLUMN_MAJOR ? quant.rows : round_up_to_4(quant.rows);
  if (quant.layout != ONPAR_PACKED) {
    floats[group * stride + row] = scale;
    return;
  }
  uint8_t* word = static_cast<uint8_t*>(scales) + 4 * (group / 4 * stride + row);
  word[group % 4] = static_cast<uint8_t>(bits_of(scale) >> 23);
  if (group == groups - 1) {
    for (int64_t byte = group % 4 + 1; byte < 4; ++byte) word[byte] = 0;
  }
  if (row == quant.rows - 1 && group % 4 == 0) {
    for (int64_t byte = 4; byte < 4 * (stride - row); ++byte) word[byte] = 0;
  }
}

}  // namespace onpar::kernels::quant
