#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/steps.h"
#include "joblog/step_pattern.h"
#include "result/tier.h"

namespace onpar::tune {

/// A variable of the user's. The first value is the baseline.
struct Knob {
  std::string name;
  std::vector<std::string> values;
};

/// From "NAME=a,b,c". A backslash before a comma makes it part of the value.
Result<Knob> parse_knob(std::string_view text);

Result<void> check_distinct(const std::vector<Knob>& knobs);

struct JobRequest {
  std::vector<std::string> command;
  std::vector<Knob> knobs;
  bool is_dry_run = false;
  bool only_knobs = false;
  bool allow_system = false;
  bool allow_writes = false;
  std::string root;         ///< Of the host's files; "" for this machine.
  std::string nccl_tuning;  ///< The folder that `tune nccl` wrote, as an absolute path.

  std::optional<joblog::StepPattern> step_pattern;
  std::optional<joblog::StepPattern> metric;
  std::optional<int64_t> steps;  ///< A trial ends after this many.
  std::string same_output;
  std::optional<double> tolerance;
  Tier allowed = Tier::exact;

  double budget_s = 1800;
  std::optional<double> trial_timeout_s;
  std::optional<int64_t> gpus;
  std::string folder;  ///< Empty to choose one.
  std::string memory;  ///< Empty for the usual one.

  /// A digest of all that a trial's outcome depends on. A search resumes only if it is unchanged.
  std::string fingerprint;

  /// Whether the user has said how to read a trial, which must then run to its end or to --steps of its log.
  [[nodiscard]] bool has_own_measure() const { return metric || step_pattern || !same_output.empty(); }

  /// The relative difference that the output may have under a tier.
  [[nodiscard]] double tolerance_of(Tier tier) const;
};

}  // namespace onpar::tune
