#pragma once

#include <cstdint>
#include <string>

#include "base/result.h"

namespace onpar {

/// What a file holds, inflated and in UTF-8. One that is cut short is refused. Errors give the cause alone.
Result<std::string> read_whole_file(const std::string& path, int64_t limit);

}  // namespace onpar
