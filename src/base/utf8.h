#pragma once

#include <string_view>

#include "base/result.h"

namespace onpar {

/// For text that is used as it stands, where a letter in another encoding cannot be mended or dropped.
Result<void> require_utf8(std::string_view text);

}  // namespace onpar
