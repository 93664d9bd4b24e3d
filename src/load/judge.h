#pragma once

#include "load/reference.h"
#include "load/stage.h"

namespace onpar::load {

/// Fills in all that follows from what a stage saw: its figures, its doubts, and how each gate stands.
void judge(Stage& stage, const Options& options, const Calibration& calibration, const Reference* reference);

/// One for each gate, and a warning for each that had too few requests.
std::vector<Finding> gate_findings(const Stage& stage);

}  // namespace onpar::load
