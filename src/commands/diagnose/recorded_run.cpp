#include "diagnose/recorded_run.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <set>

#include "base/text.h"
#include "joblog/shift.h"
#include "joblog/steady.h"
#include "trace/borrowed_shapes.h"

namespace onpar::diagnose {
namespace {

using recording::Purpose;
using recording::RankSteps;
using recording::StepRow;

constexpr std::string_view by_recorder = "recorder";

std::string_view folder_of_source(std::string_view path) { return path.substr(0, path.rfind('/') + 1); }

int64_t first_of(const StepRow& row) { return row.number - row.covers + 1; }

double total_of(std::span<const StepRow> rows, auto StepRow::* member) {
  double total = 0;
  for (const StepRow& row : rows) total += static_cast<double>(row.*member);
  return total;
}

/// A job that trains may also have a process that only serves or scores.
size_t precedence_of(const RankSteps& rank) {
  constexpr std::array<std::string_view, 5> kinds{"optimizer", "backward", "jit", "generate", "forward"};
  return static_cast<size_t>(std::ranges::find(kinds, rank.rows.back().kind) - kinds.begin());
}

/// Ranks of one run make their steps at the same time, as far as their nodes' clocks agree.
std::vector<RecordedRun> sorted_into_runs(std::vector<RankSteps> ranks) {
  constexpr double clock_skew_s = 60;
  std::erase_if(ranks, [](const RankSteps& rank) { return rank.rows.empty(); });
  if (ranks.empty()) return {};
  const size_t best = precedence_of(*std::ranges::min_element(ranks, {}, precedence_of));
  std::erase_if(ranks, [&](const RankSteps& rank) { return precedence_of(rank) != best; });
  std::ranges::stable_sort(ranks, {}, [](const RankSteps& rank) { return rank.rows.front().at_s; });

  std::vector<RecordedRun> runs;
  for (RankSteps& rank : ranks) {
    const auto has_room = [&](const RecordedRun& run) {
      return rank.heading.rank && run.ranks.front().heading.world_size == rank.heading.world_size &&
             rank.rows.front().at_s < run.ranks.front().rows.back().at_s + clock_skew_s &&
             std::ranges::none_of(run.ranks, [&](const RankSteps& it) { return it.heading.rank == rank.heading.rank; });
    };
    const auto run = std::ranges::find_if(runs, has_room);
    (run == runs.end() ? runs.emplace_back() : *run).ranks.push_back(std::move(rank));
  }
  for (RecordedRun& run : runs)
    std::ranges::stable_sort(run.ranks, {}, [](const RankSteps& rank) { return rank.heading.rank; });
  return runs;
}

/// Where only the host's clock is known, a step ends when the host has waited for its device.
void join_rows_that_ran_ahead(std::vector<StepRow>& rows) {
  constexpr int64_t most_joined = 64;
  std::vector<StepRow> joined;
  bool is_open = false;
  for (StepRow& row : rows) {
    const bool is_ahead = row.is_ahead;
    if (is_open) {
      joined.back().add(row);
    } else {
      joined.push_back(std::move(row));
    }
    is_open = is_ahead && joined.back().covers < most_joined;
  }
  if (is_open && joined.size() > 1) joined.pop_back();
  rows = std::move(joined);
}

double number_in(const recording::Facts& facts, std::string_view name) {
  const auto fact = facts.find(name);
  return fact == facts.end() ? 0 : std::clamp(parse_number(fact->second).value_or(0), 0.0, 1e4);
}

/// The steps of any rank's windows, and the one after each, in which its trace is written and the other ranks wait.
std::vector<StepWindow> disturbed_steps(std::span<const RankSteps> ranks) {
  std::map<int64_t, int64_t> lasts;
  for (const RankSteps& rank : ranks) {
    for (const recording::Window& window : rank.windows) {
      if (window.first > 0 && window.last < INT64_MAX / 2)
        lasts[window.first] = std::max(lasts[window.first], window.last + (ranks.size() > 1 ? 2 : 1));
    }
  }
  std::vector<StepWindow> all;
  all.reserve(lasts.size());
  for (const auto& [first, last] : lasts) all.push_back({first, last});
  return all;
}

/// A loader that cannot keep up fills its queue in every pause, and the steps that empty it are falsely fast.
void leave_out_head_starts(const RankSteps& rank, std::vector<joblog::Step>& steps) {
  const double queue = number_in(rank.facts, "loader.num_workers") * number_in(rank.facts, "loader.prefetch_factor");
  double loading_ms = 0;
  double all_ms = 0;
  for (size_t index = 1; index < steps.size(); ++index) {
    if (!steps[index].unfit.empty()) continue;
    loading_ms += rank.rows[index].loader_ms;
    all_ms += rank.rows[index].ms;
  }
  if (loading_ms < 0.1 * all_ms) return;
  double left = 0;
  for (size_t index = 0; index < steps.size(); ++index) {
    const StepRow& row = rank.rows[index];
    if (!steps[index].unfit.empty()) {
      left = 4 * queue;  // The workers go on filling it meanwhile.
    } else if (left > 0 && row.covers == 1 && row.loader_ms < 0.1 * row.ms) {
      steps[index].unfit = "loader's head start";
      --left;
    } else {
      left = 0;
    }
  }
}

std::optional<joblog::Pauses> pauses_in(std::span<const StepRow> rows, double StepRow::* ms) {
  return joblog::Pauses{total_of(rows, ms),
                        std::ranges::count_if(rows, [&](const StepRow& row) { return row.*ms > 0; })};
}

void add_settings(const recording::Facts& facts, joblog::JobLog& log) {
  for (const auto& [name, value] : facts) {
    if (name != "loader.line" && name != "parameters" && name != "chip") log.settings.push_back({name, value});
  }
}

joblog::Step step_of_row(const StepRow& row, double saving_ms, double evaluating_ms,
                         std::span<const StepWindow> disturbed) {
  const bool meets_window = row.in_window || row.window_ms > 0 || std::ranges::any_of(disturbed, [&](StepWindow it) {
                              return first_of(row) <= it.last && it.first <= row.number;
                            });
  // The sum of many steps is too much to lose, and its pauses can be taken out.
  constexpr int64_t many = 100;
  const double working_ms = row.ms - saving_ms - evaluating_ms - row.window_ms;
  const bool is_long = row.covers >= many && working_ms > 0;
  // A window must not hide a recompile, which dwarfs what tracing adds.
  const bool is_kept = is_long || (working_ms > 0 && row.compile_ms > 0.8 * working_ms);
  const double ms = (is_kept ? working_ms : row.ms) / static_cast<double>(row.covers);
  joblog::Step step{.number = row.number, .ms = ms, .covers = row.covers};
  if (first_of(row) == 1) {
    step.unfit = "warm-up";
  } else if (!is_kept) {
    step.unfit = saving_ms > 0 ? "checkpoint" : evaluating_ms > 0 ? "evaluation" : meets_window ? by_recorder : "";
  }
  return step;
}

joblog::JobLog log_of(std::span<const RankSteps> ranks) {
  const RankSteps& rank = ranks.front();
  const std::span<const StepRow> rows = rank.rows;
  joblog::JobLog log{.source = rank.source, .format = "recorded", .gpus = rank.heading.world_size, .untimed_share = 0};
  add_settings(rank.facts, log);

  // What comes in most steps, such as a forward pass without gradients, is a part of the step.
  const auto is_rare = [&](double StepRow::* ms) {
    return 2 * std::ranges::count_if(rows, [&](const StepRow& row) { return row.covers == 1 && row.*ms > 0; }) <
           std::ranges::count(rows, 1, &StepRow::covers) + 1;
  };
  const bool sets_saves_apart = is_rare(&StepRow::checkpoint_ms);
  const bool sets_evaluation_apart = is_rare(&StepRow::evaluation_ms);
  const std::vector<StepWindow> disturbed = disturbed_steps(ranks);
  for (const StepRow& row : rows) {
    log.steps.push_back(step_of_row(row, sets_saves_apart ? row.checkpoint_ms : 0,
                                    sets_evaluation_apart ? row.evaluation_ms : 0, disturbed));
  }
  leave_out_head_starts(rank, log.steps);

  const auto last_sound = std::ranges::find(rows | std::views::reverse, false, &StepRow::loss_is_nan).base();
  if (last_sound != rows.end()) log.first_nan = {"loss", last_sound->number};
  if (const std::span<const StepRow> later = rows.subspan(1); !later.empty()) {
    const double total_ms = total_of(later, &StepRow::ms) - total_of(later, &StepRow::window_ms);
    if (total_ms > 0)
      log.wall = {total_ms, sets_saves_apart ? pauses_in(later, &StepRow::checkpoint_ms) : std::nullopt,
                  sets_evaluation_apart ? pauses_in(later, &StepRow::evaluation_ms) : std::nullopt};
  }
  return log;
}

std::optional<Spell> spell_in(const RecordedRun& run) {
  std::vector<double> times(run.steady.size());
  std::ranges::transform(run.steady, times.begin(), &joblog::Step::slowness);
  const std::optional<joblog::SlowStretch> stretch = joblog::find_slow_stretch(times);
  if (!stretch) return std::nullopt;
  const RankSteps& rank = run.ranks.front();
  const StepRow& first = *std::ranges::find(rank.rows, run.steady[stretch->begin].number, &StepRow::number);
  const StepRow& last = *std::ranges::find(rank.rows, run.steady[stretch->end - 1].number, &StepRow::number);
  return Spell{{stretch->begin == 0 ? 1 : first_of(first), stretch->end == times.size() ? INT64_MAX : last.number},
               first.at_s - first.ms / 1000 - rank.heading.started_s,
               last.at_s - rank.heading.started_s};
}

RecordedFigures figures_of(const RecordedRun& run) {
  const RankSteps& first = run.ranks.front();
  const std::vector<StepRow> rows = run.steady_rows(first);
  const auto in_a_step = [&](int64_t StepRow::* count) {
    const double total = total_of(rows, count);
    return total > 0 ? std::optional(total / total_of(rows, &StepRow::covers)) : std::nullopt;
  };
  RecordedFigures figures{.source = first.source,
                          .step_kind = first.rows.back().kind,
                          .steps = first.rows.back().number,
                          .ranks = std::ssize(run.ranks),
                          .micro_batches = in_a_step(&StepRow::micro_batches),
                          .samples = in_a_step(&StepRow::samples),
                          .tokens = in_a_step(&StepRow::tokens),
                          .last_loss = first.rows.back().loss,
                          .wall = run.log.wall,
                          .settings = first.facts};
  for (const RankSteps& rank : run.ranks) {
    const int64_t peak = std::ranges::max(rank.rows, {}, &StepRow::peak_bytes).peak_bytes;
    if (peak > 0) figures.peak_bytes = std::max(figures.peak_bytes.value_or(0), peak);
    const double retries = std::min(total_of(run.steady_rows(rank), &StepRow::allocator_retries), 1e15);
    figures.allocator_retries = std::max(figures.allocator_retries, static_cast<int64_t>(retries));
  }
  return figures;
}

/// Takes the best window of each rank out of `windows`. `merit` gives nothing for one that will not do.
template <typename Merit>
std::vector<trace::Rank> take_best(std::vector<WindowTrace>& windows, const Merit& merit) {
  std::map<std::string, size_t> best;
  for (size_t index = 0; index < windows.size(); ++index) {
    const WindowTrace& it = windows[index];
    if (!merit(it)) continue;
    const auto entry = best.emplace(std::string(folder_of_source(it.rank.source)) + it.rank.label(), index).first;
    if (merit(it) > merit(windows[entry->second])) entry->second = index;
  }
  std::vector<trace::Rank> ranks;
  ranks.reserve(best.size());
  for (const auto& [name, index] : best) ranks.push_back(std::exchange(windows[index].rank, {}));
  std::erase_if(windows, [](const WindowTrace& it) { return it.rank.source.empty(); });
  return ranks;
}

std::optional<trace::Job> job_of(std::vector<trace::Rank> ranks) {
  std::vector<trace::Job> jobs = trace::combine_ranks(std::move(ranks));
  if (jobs.empty() || jobs.front().steps_found_by.empty()) return std::nullopt;
  return std::move(jobs.front());
}

bool holds_a_pause(const RecordedRun& run, const recording::Window& window) {
  return std::ranges::any_of(run.ranks.front().rows, [&](const StepRow& row) {
    return row.covers == 1 && row.number > window.first && row.number <= window.last &&
           row.checkpoint_ms + row.evaluation_ms + row.compile_ms > 0;
  });
}

/// Whether every step of both windows has the same count of samples and of tokens.
bool have_one_batch_size(const RecordedRun& run, const recording::Window& first, const recording::Window& second) {
  std::set<std::pair<int64_t, int64_t>> sizes;
  for (const StepRow& row : run.ranks.front().rows) {
    const auto is_in = [&](const recording::Window& it) { return row.number > it.first && row.number <= it.last; };
    if (is_in(first) || is_in(second)) sizes.emplace(row.samples / row.covers, row.tokens / row.covers);
  }
  return sizes.size() <= 1;
}

void give_shapes(const RecordedRun& run, std::vector<WindowTrace>& windows, std::optional<StepWindow> chosen) {
  for (const WindowTrace& shaped : windows) {
    if (shaped.window.purpose != Purpose::operators || !shaped.events) continue;
    for (WindowTrace& light : windows) {
      const bool is_same_rank = folder_of_source(light.rank.source) == folder_of_source(shaped.rank.source) &&
                                (light.rank.rank == shaped.rank.rank || run.ranks.size() == 1);
      if (light.window.purpose == Purpose::operators || !light.events || !is_same_rank) continue;
      if (have_one_batch_size(run, light.window, shaped.window) && trace::borrow_shapes(*shaped.events, *light.events))
        light.rank = std::move(trace::analyse_ranks(*light.events, light.rank.source, chosen).front());
    }
  }
}

/// Of the steady steps on the window's side of any slow spell. Zero if there are too few.
double untraced_step_ms(const RecordedRun& run, const recording::Window& window) {
  const auto is_slow = [&](int64_t number) { return run.spell && run.spell->steps.contains(number); };
  double ms = 0;
  double count = 0;
  for (const joblog::Step& step : run.steady) {
    if (is_slow(step.number) != is_slow(window.last)) continue;
    ms += step.slowness() * static_cast<double>(step.covers);
    count += static_cast<double>(step.covers);
  }
  return count >= 5 ? ms / count : 0;
}

std::vector<trace::Rank> share_out_windows(RecordedRun& run, std::vector<WindowTrace> windows,
                                           std::optional<StepWindow> chosen) {
  give_shapes(run, windows, chosen);
  for (WindowTrace& it : windows) it.rank.untraced_step_ms = untraced_step_ms(run, it.window);
  if (run.figures.step_kind == "jit") {
    for (WindowTrace& it : windows) it.rank.machine.framework = trace::Framework::jax;
  }
  const auto merit_if = [&](bool fits, const WindowTrace& it, bool is_preferred = true) {
    return fits ? std::optional(std::tuple(!it.rank.steps_found_by.empty(), is_preferred,
                                           !holds_a_pause(run, it.window), it.window.first))
                : std::nullopt;
  };
  const auto is_light = [](const WindowTrace& it) { return it.window.purpose != Purpose::operators; };
  const auto meets_spell = [&](const WindowTrace& it) {
    return run.spell && it.window.first <= run.spell->steps.last && run.spell->steps.first <= it.window.last;
  };
  run.operators = job_of(take_best(windows, [&](const WindowTrace& it) { return merit_if(!is_light(it), it); }));
  std::vector<trace::Rank> healthy = take_best(windows, [&](const WindowTrace& it) {
    return merit_if(is_light(it), it, !meets_spell(it) && it.window.purpose == Purpose::timeline);
  });
  if (!run.spell) return healthy;
  // With no healthy window, there is nothing to hold a slow one against.
  const auto is_slow = [&](const trace::Rank& rank) { return run.spell->steps.contains(rank.steps.front().number); };
  if (std::ranges::any_of(healthy, is_slow)) return healthy;
  run.spell->job = job_of(take_best(windows, [&](const WindowTrace& it) {
    const StepWindow steps = run.spell->steps;
    return merit_if(is_light(it) && steps.contains(it.window.first + 1) && steps.contains(it.window.last), it);
  }));
  return healthy;
}

bool is_in_folders_of(const RecordedRun& run, std::string_view source) {
  return std::ranges::any_of(
      run.ranks, [&](const RankSteps& rank) { return folder_of_source(rank.source) == folder_of_source(source); });
}

}  // namespace

std::vector<StepRow> RecordedRun::steady_rows(const RankSteps& rank) const {
  std::vector<StepRow> rows;
  for (const StepRow& row : rank.rows) {
    const auto step = std::ranges::lower_bound(steady, row.number, {}, &joblog::Step::number);
    const bool is_steady = step != steady.end() && step->number - step->covers < row.number;
    if (is_steady && first_of(row) > steady.front().number - steady.front().covers) rows.push_back(row);
  }
  return rows;
}

std::vector<RecordedRun> recorded_runs(std::vector<RankSteps> ranks, std::vector<WindowTrace> windows,
                                       std::optional<StepWindow> chosen, std::vector<trace::Rank>& traced) {
  for (RankSteps& rank : ranks) join_rows_that_ran_ahead(rank.rows);
  std::vector<RecordedRun> runs = sorted_into_runs(std::move(ranks));
  std::vector<std::vector<trace::Rank>> timelines;
  // Backwards, since a rank that was started again has replaced its earlier windows.
  for (RecordedRun& run : std::views::reverse(runs)) {
    run.log = log_of(run.ranks);
    auto [kept, left_out] = joblog::steady_steps(run.log, chosen);
    run.steady = std::move(kept);
    run.left_out = std::move(left_out);
    run.spell = spell_in(run);
    run.figures = figures_of(run);
    const auto own = std::ranges::stable_partition(
        windows, [&](const WindowTrace& it) { return !is_in_folders_of(run, it.rank.source); });
    timelines.push_back(
        share_out_windows(run, {std::move_iterator(own.begin()), std::move_iterator(own.end())}, chosen));
    windows.erase(own.begin(), own.end());
  }
  for (std::vector<trace::Rank>& run : std::views::reverse(timelines))
    std::ranges::move(run, std::back_inserter(traced));
  std::ranges::move(
      take_best(windows,
                [](const WindowTrace& it) {
                  return std::optional(std::pair(it.window.purpose == Purpose::timeline, it.window.first));
                }),
      std::back_inserter(traced));
  std::ranges::stable_partition(runs, [](const RecordedRun& run) { return !run.steady.empty(); });
  return runs;
}

RecordedRun recorded_run(const RecordedFigures& saved) {
  RecordedRun run{.log = {.source = saved.source, .format = "saved"}, .figures = saved};
  add_settings(saved.settings, run.log);
  if (saved.wall && saved.wall->total_ms > 0) run.log.wall = saved.wall;
  return run;
}

void leave_out_windows(const RecordedRun& run, joblog::JobLog& printed) {
  if (!is_in_folders_of(run, printed.source)) return;
  const std::vector<StepRow>& rows = run.ranks.front().rows;
  for (size_t index = 0; index < rows.size(); ++index) {
    if (run.log.steps[index].unfit != by_recorder) continue;
    const double end_ms = 1000 * rows[index].at_s;
    const double start_ms = end_ms - rows[index].host_ms.value_or(rows[index].ms);
    for (size_t line = 1; line < printed.steps.size(); ++line) {
      const std::optional<double> before = printed.steps[line - 1].stamp_ms;
      joblog::Step& step = printed.steps[line];
      if (before && *before < end_ms && step.stamp_ms > (start_ms + end_ms) / 2 && step.unfit.empty())
        step.unfit = by_recorder;
    }
  }
}

void shrink_unless_first(RankSteps& rank) {
  constexpr size_t most_rows = 1024;
  if (rank.heading.rank.value_or(0) == 0 || rank.rows.size() <= most_rows) return;
  rank.shrink_to(most_rows);
}

}  // namespace onpar::diagnose
