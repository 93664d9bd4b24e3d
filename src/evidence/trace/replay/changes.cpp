#include "trace/replay/changes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/text.h"
#include "base/units.h"

namespace onpar::trace {
namespace {

void scale(Nanos& duration, double factor) {
  constexpr double longest = 1e13;  // Sums of these must not overflow.
  if (duration > 0) duration = static_cast<Nanos>(std::min(longest, factor * static_cast<double>(duration) + 0.5));
}

/// Calls `visit(rank, task, duration)` for the tasks of the replayed steps.
template <typename Visit>
void for_each_task(const Simulation& simulation, Durations& durations, const Visit& visit) {
  for (size_t rank = 0; rank < durations.by_rank.size(); ++rank) {
    const std::vector<Task>& tasks = simulation.graph(rank).tasks;
    const std::span<const GraphStep> steps = simulation.steps(rank);
    for (Index index = steps.front().first_task; index < steps.back().end_task; ++index)
      visit(rank, tasks[index], durations.by_rank[rank][index]);
  }
}

bool is_dispatch(const Task& task) { return task.kind == Task::Kind::host && task.cause == Cause::launch_bound; }
bool computes(const Task& task) { return task.kind == Task::Kind::gpu && is_compute(task.work); }

const Retiming* retiming_of(const FixPlan& plan, std::optional<Remedy> remedy) {
  if (!remedy) return &plan.together;
  const size_t index = std::ranges::find(plan.fixes, *remedy, &KernelFix::remedy) - plan.fixes.begin();
  return index < plan.alone.size() ? &plan.alone[index] : nullptr;
}

/// What a chip that lacks a number type computes it in.
Limit fallback_for(Limit limit) { return limit == Limit::tf32 ? Limit::fp32 : Limit::bf16; }

Result<std::string> move_to_chip(const Replayer& replayer, const hardware::Datasheet& to, Durations& durations) {
  const std::string& name = replayer.ranks.front()->chip;
  const hardware::Datasheet* from = hardware::datasheet_of(name);
  if (from == nullptr || from->memory_gbs <= 0 || from->bf16_tflops <= 0) {
    return error("the rates of the traced GPU ({}) are not known. Give a speed, such as gpu=2x",
                 name.empty() ? "unnamed" : name);
  }
  if (to.memory_gbs <= 0 || to.bf16_tflops <= 0) return error("the rates of {} are not known", to.name);
  // A kernel with no model gains the least that either rate would give it.
  std::array<double, limit_count> factors{};
  const auto factor_of = [&](Limit limit) { return rate_of(*from, limit) / rate_of(to, limit); };
  factors.fill(std::max(factor_of(Limit::memory), factor_of(Limit::bf16)));
  for (size_t limit = 1; limit < limit_count; ++limit) {
    const auto each = static_cast<Limit>(limit);
    if (rate_of(*from, each) <= 0) continue;
    factors[limit] = rate_of(*from, each) / rate_of(to, rate_of(to, each) > 0 ? each : fallback_for(each));
    if (!std::isfinite(factors[limit])) factors[limit] = factors[0];
  }
  double all_ms = 0;
  double known_ms = 0;
  for_each_task(replayer.simulation, durations, [&](size_t rank, const Task& task, Nanos& duration) {
    if (!computes(task)) return;
    const std::vector<Limit>& limits = replayer.ranks[rank]->fix_plan.limits;
    const Limit limit = task.event < limits.size() ? limits[task.event] : Limit::unknown;
    all_ms += to_ms(task.duration);
    known_ms += limit == Limit::unknown ? 0 : to_ms(task.duration);
    // The shortest kernels take the time of starting, on any chip.
    constexpr Nanos fixed = 2 * microsecond;
    if (duration <= fixed) return;
    duration -= fixed;
    scale(duration, factors[static_cast<size_t>(limit)]);
    duration += fixed;
  });
  return fmt::format("By the chips' rates, with a model for {} of the kernel time. The host and the network stay.",
                     format_share(all_ms > 0 ? known_ms / all_ms : 0, 0));
}

}  // namespace

std::optional<Replayer> Replayer::of(const Job& job) {
  std::vector<const Rank*> ranks;
  std::vector<size_t> stages;
  std::vector<const StepGraph*> graphs;
  for (size_t index = 0; index < job.ranks.size(); ++index) {
    if (!job.stages[index] || !job.ranks[index].graph) continue;
    ranks.push_back(&job.ranks[index]);
    stages.push_back(*job.stages[index]);
    graphs.push_back(job.ranks[index].graph.get());
  }
  if (ranks.empty()) return std::nullopt;
  Simulation simulation(std::move(graphs), stages);
  ranks.resize(simulation.recorded().by_rank.size());
  return Replayer{std::move(ranks), std::move(stages), std::move(simulation)};
}

Durations Replayer::without_profiler() const {
  Durations durations = simulation.recorded();
  for_each_task(simulation, durations, [&](size_t rank, const Task& task, Nanos& duration) {
    if (is_dispatch(task)) scale(duration, 1 - ranks[rank]->step_breakdown.profiler_share);
    if (task.cause == Cause::unexplained) duration = 0;
  });
  const double untraced_ms = ranks.front()->untraced_step_ms;
  if (untraced_ms <= 0 || simulation.steady_ms(durations) < 1.03 * untraced_ms) return durations;

  // Tracing slows each launch, by as much as makes the replay agree with the untraced steps.
  Durations faster;
  double low = 0.3;
  double high = 1;
  for (int halving = 0; halving < 7; ++halving) {
    const double factor = (low + high) / 2;
    faster = durations;
    for_each_task(simulation, faster, [&](size_t, const Task& task, Nanos& duration) {
      if (is_dispatch(task)) scale(duration, factor);
    });
    (simulation.steady_ms(faster) > untraced_ms ? high : low) = factor;
  }
  return faster;
}

double Replayer::steady_ms(Durations durations) const {
  const double ms = simulation.steady_ms(durations);
  double computing_ms = INFINITY;
  for (const Rank* rank : ranks) {
    double own_ms = 0;
    for (const StepTimes& step : rank->steps) own_ms += step.compute_ms / static_cast<double>(rank->steps.size());
    computing_ms = std::min(computing_ms, own_ms);
  }
  if (ms >= computing_ms || ranks.front()->graph->streams.size() < 2) return ms;
  double before_ms = 0;
  double after_ms = 0;
  for_each_task(simulation, durations, [&](size_t, const Task& task, Nanos duration) {
    if (!computes(task)) return;
    before_ms += to_ms(task.duration);
    after_ms += to_ms(std::max<Nanos>(duration, 0));
  });
  return before_ms > 0 ? std::max(ms, std::min(computing_ms, simulation.measured_ms()) * after_ms / before_ms) : ms;
}

void Replayer::remove(std::span<const Cause> causes, Durations& durations) const {
  std::array<bool, cause_count> is_removed{};
  for (const Cause cause : causes) is_removed.at(static_cast<size_t>(cause)) = true;
  for_each_task(simulation, durations, [&](size_t, const Task& task, Nanos& duration) {
    if (is_removed[static_cast<size_t>(task.cause)]) duration = Durations::removed;
  });
}

void Replayer::even_out(Durations& durations) const {
  std::vector<CauseTimes> totals(ranks.size());
  const auto is_work = [](const Task& task) {
    return task.kind != Task::Kind::wait && task.work != Work::communication;
  };
  for_each_task(simulation, durations, [&](size_t rank, const Task& task, Nanos duration) {
    if (is_work(task) && duration > 0) totals[rank][task.cause] += to_ms(duration);
  });
  std::vector<CauseTimes> factors(ranks.size());
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    for (const Cause cause : all_causes()) {
      std::vector<double> peers;
      for (size_t other = 0; other < ranks.size(); ++other) {
        if (stages[other] == stages[rank]) peers.push_back(totals[other][cause]);
      }
      std::ranges::sort(peers);
      const double usual = peers[(peers.size() - 1) / 2];
      factors[rank][cause] = totals[rank][cause] > usual ? usual / totals[rank][cause] : 1;
    }
  }
  for_each_task(simulation, durations, [&](size_t rank, const Task& task, Nanos& duration) {
    if (!is_work(task)) return;
    const double factor = factors[rank][task.cause];
    scale(duration, task.kind == Task::Kind::paced && factor < 0.5 ? 0 : factor);
  });
}

void Replayer::retime(std::optional<Remedy> remedy, Durations& durations) const {
  std::vector<Nanos> by_event;
  const Retiming* retiming = nullptr;
  size_t current = SIZE_MAX;
  for_each_task(simulation, durations, [&](size_t rank, const Task& task, Nanos& duration) {
    if (std::exchange(current, rank) != rank) {
      retiming = retiming_of(ranks[rank]->fix_plan, remedy);
      by_event.assign(retiming == nullptr ? 0 : simulation.graph(rank).event_count, -1);
      for (const NewDuration& each : retiming == nullptr ? std::span<const NewDuration>() : retiming->events)
        by_event[each.event] = each.duration;
    }
    if (retiming == nullptr) return;
    const Nanos wanted = task.event == no_index ? -1 : by_event[task.event];
    if (wanted == 0) {
      duration = Durations::removed;
    } else if (is_dispatch(task)) {
      scale(duration, retiming->host_scale);
    } else if (wanted > 0 && task.kind == Task::Kind::gpu && task.length > 0) {
      scale(duration, static_cast<double>(wanted) / static_cast<double>(task.length));
    }
  });
}

Result<std::string> Replayer::apply(const WhatIf& change, Durations& durations) const {
  using Part = WhatIf::Part;
  if (change.chip != nullptr) return move_to_chip(*this, *change.chip, durations);
  std::vector<std::vector<bool>> is_named(ranks.size());
  for (size_t rank = 0; rank < ranks.size() && change.part == Part::kernel; ++rank) {
    for (const std::string& name : simulation.graph(rank).names)
      is_named[rank].push_back(contains(lower_case(name), change.kernel));
  }
  const auto is_meant = [&](size_t rank, const Task& task) {
    const bool is_on_gpu = task.kind == Task::Kind::gpu;
    switch (change.part) {
      case Part::network:
        return is_on_gpu && task.work == Work::communication;
      case Part::kernel:
        return is_on_gpu && is_named[rank][task.name];
      case Part::gpu:
        return computes(task);
      case Part::host:
        return task.kind == Task::Kind::host && task.cause != Cause::input_stall;
      case Part::copies:
        return is_on_gpu && task.work == Work::copy && task.cause != Cause::kernels;
      case Part::loader:
        return task.cause == Cause::input_stall;
    }
    return false;
  };
  std::optional<double> ms;
  for_each_task(simulation, durations, [&](size_t rank, const Task& task, Nanos& duration) {
    if (!is_meant(rank, task)) return;
    ms = ms.value_or(0) + to_ms(std::max<Nanos>(0, duration));
    if (task.kind != Task::Kind::paced) scale(duration, change.scale);
  });
  if (change.part == Part::loader) durations.loader_scale *= change.scale;
  if (!ms && change.part == Part::kernel) return error("no kernel has '{}' in its name", shortened(change.kernel, 60));
  if (!ms) return std::string("The traced steps have none of this.");
  return fmt::format("It takes {} a step now.",
                     format_duration(*ms / static_cast<double>(ranks.size() * simulation.step_count())));
}

}  // namespace onpar::trace
