#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "system/run_context.h"
#include "tune/figures.h"
#include "tune/history.h"
#include "tune/job/request.h"
#include "tune/job/tiers.h"

namespace onpar::tune {

/// All that a search of a job came to. The result document is made from it alone.
struct JobTuning {
  Search search;
  TrialContext trial_context;
  std::string folder;
  std::string measure;
  std::string unit;
  std::string output_check;
  int64_t gpus = 0;
  std::optional<diagnose::StepParts> before;
  std::optional<diagnose::StepParts> after;
  std::vector<Change> planned;  ///< Of a dry run.
  bool is_dry_run = false;
  bool was_interrupted = false;
  bool has_launcher = false;
  size_t resumed_trials = 0;
  bool resumed_recording = false;  ///< Whether `before` is from an earlier call.
  std::string write_guard;         ///< "full", "partial" or "off".
  std::string write_guard_gap;     ///< Why it is not full.
  std::vector<std::string> notes;
  double spread = 0;
  double seconds = 0;
  double waited_s = 0;
  std::optional<Tiers> tiers;
  std::string unscreened;  ///< Why the changes inside a stepped job could not be tried.
};

/// Lists what would be tried. It runs nothing of the job's, and writes nothing.
Result<JobTuning> plan_job(const JobRequest& request);

Result<JobTuning> tune_job(const JobRequest& request, const RunContext& run_context);

Report<Figures> report_of(const JobRequest& request, const JobTuning& tuning);

}  // namespace onpar::tune
