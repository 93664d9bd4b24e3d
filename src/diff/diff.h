#pragma once

#include <vector>

#include "base/json_fwd.h"
#include "base/result.h"
#include "result/document.h"

namespace onpar::diff {

/// What changed between two results of one command, as a result document. It judges nothing.
Result<Json> compare(const Json& older, const Json& newer, std::vector<Input> inputs);

}  // namespace onpar::diff
