#include "trace/replay/replay.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <functional>
#include <map>
#include <set>

#include "base/parallel.h"
#include "base/text.h"
#include "base/units.h"
#include "trace/replay/changes.h"
#include "trace/vocabulary.h"

namespace onpar::trace {
namespace {

// Causes whose fix takes their work off the host's path, or their copies off the GPU's.
constexpr std::array host_causes{Cause::input_stall,      Cause::recompile, Cause::allocator,  Cause::gc,
                                 Cause::checkpoint,       Cause::logging,   Cause::host_stall, Cause::pageable_copy,
                                 Cause::exposed_transfer, Cause::host_sync};

// A cause below this share of the step is not worth a replay.
constexpr double smallest_share = 0.005;

// A healthy run loses up to this share of its step to a cause.
constexpr double notable_share = 0.03;

PathKind kind_of(const Task& task) {
  if (task.kind != Task::Kind::gpu) return PathKind::host;
  if (task.work == Work::communication) return PathKind::communication;
  return task.work == Work::copy ? PathKind::copy : PathKind::compute;
}

/// Joins neighbours of one kind, and those too short to draw.
std::vector<PathStretch> stretches_of(const Replayer& replayer, std::span<const PathTask> path) {
  constexpr Nanos slices_in_a_step = 250;
  struct Group {
    Interval time;
    PathTask longest;
  };
  const auto task_of = [&](const PathTask& it) -> const Task& {
    return replayer.simulation.graph(it.rank).tasks[it.task];
  };
  const auto identity = [&](const PathTask& it) {
    const Task& task = task_of(it);
    const PathKind kind = kind_of(task);
    return std::tuple(it.rank, kind, task.stream, kind == PathKind::host ? task.cause : Cause::kernels);
  };
  std::vector<Group> groups;
  const Nanos slice = path.empty() ? 0 : path.back().time.end / slices_in_a_step;
  for (const PathTask& each : path) {
    const bool is_alike = !groups.empty() && identity(groups.back().longest) == identity(each);
    if (!is_alike && (groups.empty() || each.time.end - groups.back().time.start > slice)) {
      groups.push_back({each.time, each});
      continue;
    }
    groups.back().time.end = each.time.end;
    if (each.time.length() > groups.back().longest.time.length()) groups.back().longest = each;
  }

  std::vector<PathStretch> stretches;
  for (const auto& [time, longest] : groups) {
    const Task& task = task_of(longest);
    const StepGraph& graph = replayer.simulation.graph(longest.rank);
    PathStretch& stretch = stretches.emplace_back(
        PathStretch{to_ms(time.start), to_ms(time.length()), kind_of(task), replayer.ranks[longest.rank]->label()});
    if (stretch.kind == PathKind::host) {
      stretch.name = id_of(task.cause == Cause::kernels ? Cause::launch_bound : task.cause);
    } else {
      stretch.stream = graph.streams[task.stream];
      stretch.name = shortened(readable_kernel_name(graph.names[task.name]), 80);
    }
  }
  return stretches;
}

/// Changed copies of a job, which are replayed side by side.
class Variants {
 public:
  using Change = std::function<void(Durations&)>;

  /// Its steady step, which is known once they are replayed. `from` must last until then.
  const double& add(const Durations& from, Change change = {}) {
    return all_.emplace_back(Variant{&from, std::move(change)}).ms;
  }

  void replay(const Replayer& replayer) {
    constexpr size_t most_threads = 4;  // Each holds a copy of every rank's durations.
    parallel_for(all_.size(), std::min(usable_cpus(), most_threads), [&](size_t index) {
      Variant& variant = all_[index];
      Durations durations = *variant.from;
      if (variant.change) variant.change(durations);
      variant.ms = replayer.steady_ms(std::move(durations));
    });
  }

 private:
  struct Variant {
    const Durations* from = nullptr;
    Change change;
    double ms = 0;
  };

  std::deque<Variant> all_;
};

void price_fixes(const Job& job, const Replayer& replayer, double repeated_ms, Replay& replay) {
  const CauseTimes& costs = job.step_breakdown.ms;
  const auto is_notable = [&](Cause cause) { return costs[cause] > smallest_share * costs.total(); };
  const Durations base = replayer.without_profiler();
  const auto even_out = [&](Durations& it) { replayer.even_out(it); };
  Durations evened = base;
  if (is_notable(Cause::straggler)) even_out(evened);
  Durations host_fixed = evened;
  replayer.remove(host_causes, host_fixed);

  Variants variants;
  const double& base_ms = variants.add(base);
  const double& host_fixed_ms = variants.add(host_fixed);
  struct Pricing {
    PricedFix fix;
    const double* alone_ms = nullptr;
    const double* before_last_ms = nullptr;  // The steps before and after it, if it is made last.
    const double* last_ms = nullptr;
  };
  std::vector<Pricing> pricings;
  const auto price = [&](Cause cause, Variants::Change change) {
    if (is_notable(cause))
      pricings.push_back({{.id = std::string(id_of(cause))}, &variants.add(base, std::move(change))});
  };
  price(Cause::straggler, even_out);
  for (const Cause cause : host_causes) {
    price(cause, [&, cause](Durations& it) { replayer.remove({&cause, 1}, it); });
    if (!is_notable(cause) || costs[cause] < notable_share * costs.total()) continue;
    // One cause can hide another, whose fix then wins only as the last.
    pricings.back().last_ms = &host_fixed_ms;
    pricings.back().before_last_ms = &variants.add(evened, [&, cause](Durations& it) {
      std::vector others(host_causes.begin(), host_causes.end());
      std::erase(others, cause);
      replayer.remove(others, it);
    });
  }
  const auto remove_launches = [&](Durations& it) { replayer.remove(std::array{Cause::launch_bound}, it); };
  price(Cause::launch_bound, remove_launches);
  const double& fast_launches_ms = is_notable(Cause::launch_bound) ? *pricings.back().alone_ms : base_ms;

  std::set<Remedy> remedies;
  for (const Rank* rank : replayer.ranks) {
    for (const KernelFix& fix : rank->fix_plan.fixes) remedies.insert(fix.remedy);
  }
  for (const Remedy remedy : remedies) {
    const auto retime = [&, remedy](Durations& it) { replayer.retime(remedy, it); };
    pricings.push_back(
        {{.remedy = remedy}, &variants.add(base, retime), &host_fixed_ms, &variants.add(host_fixed, retime)});
  }
  const auto retime_all = [&](Durations& it) { replayer.retime(std::nullopt, it); };
  const double& kernels_fixed_ms = variants.add(host_fixed, retime_all);
  const double& launches_fixed_ms = variants.add(host_fixed, [&](Durations& it) {
    retime_all(it);
    remove_launches(it);
  });
  variants.replay(replayer);

  const auto gain = [](double before_ms, double after_ms) { return std::max(0.0, before_ms - after_ms); };
  replay.profiler_ms = gain(repeated_ms, base_ms);
  for (Pricing& it : pricings) {
    it.fix.gain_ms = gain(base_ms, *it.alone_ms);
    if (it.last_ms != nullptr) it.fix.gain_after_host_ms = gain(*it.before_last_ms, *it.last_ms);
    replay.fixes.push_back(std::move(it.fix));
  }
  std::ranges::stable_sort(replay.fixes, std::greater(), &PricedFix::gain_ms);

  const double fixed_ms =
      gain(base_ms, fast_launches_ms) > notable_share * base_ms ? launches_fixed_ms : kernels_fixed_ms;
  replay.all_fixed_ms = gain(replay.measured_ms - *replay.profiler_ms, gain(base_ms, fixed_ms));
}

}  // namespace

std::optional<Replay> replay(const Job& job) {
  const std::optional<Replayer> replayer = Replayer::of(job);
  if (!replayer) return std::nullopt;
  const Simulation& simulation = replayer->simulation;
  Simulation::Unchanged unchanged;
  double repeated_ms = 0;
  parallel_for(2, usable_cpus(), [&](size_t index) {
    if (index == 0) unchanged = simulation.unchanged(replayer->ranks.front()->typical_step.number);
    if (index == 1) repeated_ms = simulation.steady_ms(simulation.recorded());
  });
  Replay replay{.steps = static_cast<int64_t>(simulation.step_count()),
                .ranks = std::ssize(replayer->ranks),
                .measured_ms = simulation.measured_ms(),
                .replayed_ms = unchanged.ms,
                .has_all_steps = simulation.step_count() == job.steps.size()};
  if (replay.measured_ms <= 0) return std::nullopt;
  const auto is_close = [&](double ms) { return std::abs(ms / replay.measured_ms - 1) <= largest_replay_error; };
  // Predictions come from repeating the steps, so that must give the measured step too.
  if (is_close(replay.replayed_ms) && !is_close(repeated_ms)) replay.replayed_ms = repeated_ms;
  replay.is_sound = is_close(replay.replayed_ms);
  if (!replay.is_sound) return replay;
  replay.critical_path = stretches_of(*replayer, unchanged.path);
  price_fixes(job, *replayer, repeated_ms, replay);
  return replay;
}

Result<std::vector<WhatIfAnswer>> answer(const Job& job, std::span<const WhatIf> questions) {
  const std::optional<Replayer> replayer = Replayer::of(job);
  if (!replayer || !job.replay) return error("no whole step of the trace can be replayed");
  const Replay& replay = *job.replay;
  const Durations base = replayer->without_profiler();
  const double base_ms = replayer->steady_ms(base);
  std::vector<WhatIfAnswer> answers;
  const auto add = [&](std::string change, const Durations& changed, std::string note) {
    WhatIfAnswer& added = answers.emplace_back(WhatIfAnswer{.change = std::move(change), .note = std::move(note)});
    if (!replay.is_sound) {
      added.note = fmt::format("The unchanged replay is more than {} off.", format_share(largest_replay_error, 0));
      return;
    }
    added.gain_ms = base_ms - replayer->steady_ms(changed);
    added.step_ms = std::max(0.0, replay.measured_ms - *replay.profiler_ms - *added.gain_ms);
  };
  Durations together = base;
  for (const WhatIf& question : questions) {
    Durations alone = base;
    std::string note = ONPAR_TRY(about(question.text, replayer->apply(question, alone)));
    ONPAR_TRY(replayer->apply(question, together));
    if (job.communicates && !job.ranks_were_compared) {
      note += question.part == WhatIf::Part::network
                  ? " That includes any wait for ranks that were not seen, so this is the most that it could change."
                  : " Any wait for ranks that were not seen stays as it is.";
    }
    add(question.text, alone, std::move(note));
  }
  if (questions.size() > 1) add("all of these", together, "");
  return answers;
}

}  // namespace onpar::trace
