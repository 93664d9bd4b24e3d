#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "trace/job.h"
#include "trace/replay/simulation.h"
#include "trace/replay/what_if.h"

namespace onpar::trace {

/// A job's simulation, and what each fix does to its durations. It points into the job.
struct Replayer {
  std::vector<const Rank*> ranks;
  std::vector<size_t> stages;
  Simulation simulation;

  /// Nothing if no working rank kept a graph.
  static std::optional<Replayer> of(const Job& job);

  [[nodiscard]] Durations without_profiler() const;

  /// The steady step. A trace may lack the waits between streams, so kernels overlap no more than they did in it.
  [[nodiscard]] double steady_ms(Durations durations) const;

  void remove(std::span<const Cause> causes, Durations& durations) const;

  /// Gives each rank no more of any kind of work than the middle rank of its stage has.
  void even_out(Durations& durations) const;

  /// Applies one fix of the kernels, or with no remedy all of them.
  void retime(std::optional<Remedy> remedy, Durations& durations) const;

  /// Gives a note on what the change touched.
  Result<std::string> apply(const WhatIf& change, Durations& durations) const;
};

}  // namespace onpar::trace
