#pragma once

#include <optional>
#include <vector>

#include "diagnose/comparison.h"
#include "diagnose/gather.h"

namespace onpar::diagnose {

/// What limits the answer: sides that are not alike, and evidence that is missing or unreadable.
std::vector<Finding> judge_caveats(const Sides& sides, const std::optional<Comparison>& comparison,
                                   std::optional<StepWindow> window);

}  // namespace onpar::diagnose
