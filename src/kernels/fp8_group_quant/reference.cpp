// The definition, one value at a time. It shares no arithmetic with the ports.
#include <algorithm>
#include <cmath>

#include "shape.h"

namespace onpar::kernels::quant {
namespace {

inline float value_at(const onpar_quant& quant, const void* x, int64_t index) {
  if (quant.input == ONPAR_FLOAT32) return static_cast<const float*>(x)[index];
  const uint16_t bits = static_cast<const uint16_t*>(x)[index];
  return quant.input == ONPAR_FLOAT16 ? from_float16(bits) : from_bfloat16(bits);
}

float power_of_two(int exponent) { return float_of(static_cast<uint32_t>(exponent + 127) << 23); }

int exponent_of(float value) { return static_cast<int>(bits_of(value) >> 23 & 255) - 127; }

float next_power_of_two(float value) {
  const float below = power_of_two(exponent_of(value));
  return below == value ? value : 2 * below;
}

/// Each power of two holds 8 evenly spaced values, and the subnormals continue the spacing of the lowest.
uint8_t to_fp8(float value, onpar_quant_format format) {
  const int least_exponent = format == ONPAR_E4M3FN ? -6 : -7;
  const int exponent = std::max(exponent_of(value), least_exponent);
  const int steps = static_cast<int>(std::rint(std::abs(value) * power_of_two(3 - exponent)));
  const int magnitude = 8 * (exponent - least_exponent) + steps;
  if (magnitude == 0 && format == ONPAR_E4M3FNUZ) return 0;
  return static_cast<uint8_t>((bits_of(value) >> 31) * 128 + magnitude);
}

void put_scale(const onpar_quant& quant, void* scales, int64_t row, int64_t group, float scale) {
  auto* floats = static_cast<float*>(scales);
  const int64_t padded_rows = round_up_to_4(quant.rows);
  switch (quant.layout) {
    case ONPAR_ROW_MAJOR:
      floats[row * (quant.columns / quant.group) + group] = scale;
      break;
    case ONPAR_COLUMN_MAJOR:
      floats[group * quant.rows + row] = scale;
      break;
    case ONPAR_TMA_ALIGNED:
      floats[group * padded_rows + row] = scale;
      break;
    case ONPAR_PACKED:
      static_cast<uint32_t*>(scales)[group / 4 * padded_rows + row] |= bits_of(scale) >> 23 << (8 * (group % 4));
      break;
  }
}

float quantize_group(const onpar_quant& quant, const void* x, int64_t first, uint8_t* q) {
  const float limit = quant.format == ONPAR_E4M3FN ? 448 : 224;
  float amax = 1e-10F;
  for (int64_t index = first; index < first + quant.group; ++index) {
    const float size = std::abs(value_at(quant, x, index));
    if (size > amax) amax = size;
  }
  float scale = amax / limit;
  if (quant.ue8m0 != 0) scale = next_power_of_two(std::max(scale, 1e-10F));
  for (int64_t index = first; index < first + quant.group; ++index) {
    const float quotient = value_at(quant, x, index) / scale;
    q[index] = to_fp8(std::isnan(quotient) ? -limit : std::clamp(quotient, -limit, limit), quant.format);
  }
  return scale;
}

}  // namespace
}  // namespace onpar::kernels::quant

onpar_status onpar_fp8_group_quant_reference(onpar_quant quant, const void* x, uint8_t* q, void* scales) {
  using namespace onpar::kernels::quant;
  if (!is_valid(quant)) return ONPAR_BAD_ARGUMENT;
  const int64_t groups = quant.columns / quant.group;
  if (quant.layout == ONPAR_PACKED) {
    std::fill_n(static_cast<uint32_t*>(scales), round_up_to_4(groups) / 4 * round_up_to_4(quant.rows), 0);
  }
  for (int64_t row = 0; row < quant.rows; ++row) {
    for (int64_t group = 0; group < groups; ++group) {
      put_scale(quant, scales, row, group, quantize_group(quant, x, row * quant.columns + group * quant.group, q));
    }
  }
  return ONPAR_DONE;
}
