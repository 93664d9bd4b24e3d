#pragma once

#include <cstdint>

#include "base/fields.h"

namespace onpar {

/// What a change does to the results: it keeps their bits, sums in another order, uses a narrower type, or draws other
/// random numbers.
enum class Tier : uint8_t { exact, rounding, precision, sampling };
ONPAR_NAMES(Tier, "exact", "rounding", "precision", "sampling")

}  // namespace onpar
