#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "result/document.h"
#include "trace/causes/step_breakdown.h"
#include "trace/operators/kernel_fix.h"
#include "trace/operators/workload.h"
#include "trace/step_timeline.h"
#include "trace/steps/steps.h"

namespace onpar::trace {

struct StepGraph;

/// What a step's kernels say about its batch.
struct KernelWork {
  double kernels = 0;
  double attention_ms = 0;
  double expert_ms = 0;
};

struct StepTimes {
  int64_t number = 0;
  double ms = 0;
  double compute_ms = 0;
  double exposed_comm_ms = 0;
  std::array<double, direction_count> exposed_transfer_ms{};
  double idle_ms = 0;
  CauseTimes causes;
  KernelWork work;

  void add(const StepTimes& other, double weight);
};

/// Collectives that are alike in all but their time.
struct CollectiveKind {
  std::string_view operation;  ///< From collective_operation().
  std::string group;           ///< The same on every member. Empty if the trace does not say.
  std::string label;           ///< For people: "all_reduce of 4 MiB in default_pg (8 ranks)".
  std::string group_ranks;
  int32_t group_size = 0;
  int64_t bytes = 0;
  std::string example;
};

struct CollectiveCall {
  int64_t step = 0;
  Index kind = 0;
  double ms = 0;
  double exposed_ms = 0;
};

/// An event whose duration was impossible, and was shortened.
struct Overlong {
  std::string name;
  int64_t correlation = 0;
  double claimed_ms = 0;
};

/// All that is kept of one process's work on one GPU. The events themselves are freed once it is made.
struct Rank {
  std::string source;
  std::optional<int64_t> rank;
  int32_t device = 0;
  std::string chip;
  Machine machine;

  Nanos span = 0;
  Split whole;
  double graph_share = 0;  ///< Of the compute, in graph replays whose kernels were not recorded.

  std::vector<Overlong> overlong;

  /// The file is cut short, and has too few whole steps. Its gaps may be lost events, so they are given no cause.
  bool is_fragment = false;

  std::string steps_found_by;  ///< Empty if there are no steps; the whole span then stands in for one.
  std::vector<StepTimes> steps;
  std::vector<LeftOutStep> left_out;
  StepBreakdown step_breakdown;
  StepTimeline typical_step;
  double tflop_per_step = 0;    ///< 0 without shapes.
  double untraced_step_ms = 0;  ///< Where a recording has timed like steps outside the trace.
  FixPlan fix_plan;
  Workload workload;
  std::shared_ptr<const StepGraph> graph;
  std::shared_ptr<Rank> details;  ///< While a DetailKeeper has them.

  std::vector<CollectiveKind> collective_kinds;
  std::vector<CollectiveCall> collectives;  ///< In the order that they started.
  std::vector<size_t> schedule;             ///< How many kernels precede each of a step's first sends and receives.
  bool label_has_host = false;              ///< In a job of several hosts whose traces give no ranks.

  /// "rank 3", or "GPU 0" if the trace gives no rank.
  [[nodiscard]] std::string label() const;
};

std::vector<Rank> analyse_ranks(const Trace& trace, const std::string& source, std::optional<StepWindow> window);

/// Says on a file's input what was corrected in its ranks, and whether they could not be judged.
void add_notes(std::span<const Rank> ranks, Input& input);

}  // namespace onpar::trace
