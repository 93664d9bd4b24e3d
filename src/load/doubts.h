#pragma once

#include "load/stage.h"

namespace onpar::load {

/// Why a stage's figures cannot be trusted, if they cannot: the client lagged, a proxy buffered, the lengths were
/// missed, or it was stopped.
std::vector<Finding> doubts_about(const Stage& stage);

/// What else a reader of the figures should know.
std::vector<Finding> warnings_about(const Stage& stage);

}  // namespace onpar::load
