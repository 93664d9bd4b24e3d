#pragma once

#include <vector>

#include "result/finding.h"

namespace onpar::cli {

/// Every finding id of every command, each once.
std::vector<Explanation> all_explanations();

}  // namespace onpar::cli
