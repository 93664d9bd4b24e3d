#pragma once

#include "../common/bits.h"
#include "fp8_group_quant.h"

namespace onpar::kernels::quant {

ONPAR_ANYWHERE int64_t round_up_to_4(int64_t count) { return (count + 3) / 4 * 4; }

inline bool is_valid(const onpar_quant& quant) {
  return (quant.group == 64 || quant.group == 128) && quant.rows >= 0 && quant.columns >= 0 &&
         quant.columns % quant.group == 0 && quant.input <= ONPAR_FLOAT32 && quant.format <= ONPAR_E4M3FNUZ &&
         quant.layout <= ONPAR_PACKED && (quant.layout != ONPAR_PACKED || quant.ue8m0 != 0);
}

ONPAR_ANYWHERE int64_t group_count(const onpar_quant& quant) { return quant.rows * quant.columns / quant.group; }

}  // namespace onpar::kernels::quant
