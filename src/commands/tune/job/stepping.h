#pragma once

#include <optional>
#include <span>

#include "tune/job/live_job.h"
#include "tune/search.h"

// How many steps of a live job are timed, and what they come to.
namespace onpar::tune {

/// A new process has compiled, captured and settled its buckets by then.
inline constexpr int64_t settling_steps = 5;

/// The mean of some steady steps.
struct Pace {
  double ms = 0;
  double loader_ms = 0;
  double gc_ms = 0;

  ONPAR_FIELDS(ms, loader_ms, gc_ms)
};

/// Leaves out checkpoints, evaluation, and compiling that does not recur. Nothing if under two steps remain.
std::optional<Pace> pace_of(std::span<const recording::StepRow> rows);

/// The same without what delays single steps for no known cause, such as another process. It is for choosing alone.
std::optional<Pace> undisturbed_pace_of(std::span<const recording::StepRow> rows);

struct Stretch {
  int64_t unseen =
      1;  ///< The first step after a wait starts with an empty queue on the GPU, and a full one of batches.
  int64_t timed = 0;

  [[nodiscard]] int64_t steps() const { return unseen + timed; }
};

/// Enough to tell a gain of a few percent.
Stretch short_stretch(double step_ms);

/// Enough to hold collections, and the rhythm of a loader with this many workers.
Stretch long_stretch(double step_ms, int64_t workers);

int64_t loader_workers(const LiveJob& job, const Settings& settings);

/// One at a time, so that a step that compiles does not hold the GPU against another search.
bool warm_up(LiveJob& job, int64_t steps);

}  // namespace onpar::tune
