#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "tune/history.h"

namespace onpar::tune {

/// Values that rise. The first that does not help ends the climb.
using Alternatives = std::vector<Settings>;

/// What is worth trying on a network of NCCL's, which is empty within a node.
std::vector<Alternatives> ladders_for(std::string_view network);

/// The variables without each in turn, and without any that only qualifies it. No part is empty.
std::vector<Settings> each_left_out(const Settings& variables);

/// The variables that one earlier tuning kept, on this network and in circumstances most like these. Only values of the
/// ladders come from the memory.
Settings remembered_variables(std::span<const Attempt> attempts, const TrialContext& here, std::string_view network);

/// What stands for a network among an attempt's symptoms.
std::string network_symptom(std::string_view network);

}  // namespace onpar::tune
