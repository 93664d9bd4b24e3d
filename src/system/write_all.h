#pragma once

#include <string_view>

#include "base/result.h"

namespace onpar {

/// Writes everything, waiting if the other end is slow. The error is the system's reason.
Result<void> write_all(int descriptor, std::string_view bytes);

}  // namespace onpar
