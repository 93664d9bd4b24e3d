#include "tune/job/stepping.h"

#include <algorithm>
#include <cmath>

#include "base/statistics.h"
#include "base/text.h"
#include "tune/job/catalogue.h"

namespace onpar::tune {
namespace {

int64_t steps_in(double ms, double step_ms) { return std::llround(ms / std::max(step_ms, 0.01)); }

}  // namespace

std::optional<Pace> pace_of(std::span<const recording::StepRow> rows) {
  const bool recompiles = std::ranges::count_if(rows, [](const auto& row) { return row.compile_ms > 0; }) > 2;
  recording::StepRow total{.covers = 0};
  for (const recording::StepRow& row : rows) {
    if (row.checkpoint_ms + row.evaluation_ms + row.window_ms == 0 && (recompiles || row.compile_ms == 0))
      total.add(row);
  }
  if (total.covers < 2 || total.ms <= 0) return std::nullopt;
  const auto count = static_cast<double>(total.covers);
  return Pace{total.ms / count, total.loader_ms / count, total.gc_ms / count};
}

std::optional<Pace> undisturbed_pace_of(std::span<const recording::StepRow> rows) {
  if (rows.empty()) return std::nullopt;
  std::vector<double> times;
  std::ranges::transform(rows, std::back_inserter(times), &recording::StepRow::ms);
  const double usual_ms = 1.05 * median(times);
  LiveJob::Rows clipped(rows.begin(), rows.end());
  for (recording::StepRow& row : clipped)
    row.ms = std::min(row.ms, usual_ms + row.loader_ms + row.gc_ms + row.compile_ms);
  return pace_of(clipped);
}

Stretch short_stretch(double step_ms) {
  return {.timed = std::clamp<int64_t>(steps_in(250, step_ms), step_ms > 300 ? 3 : 5, 25)};
}

Stretch long_stretch(double step_ms, int64_t workers) {
  const int64_t fewest = std::clamp<int64_t>(steps_in(20'000, step_ms), 3, 14);
  const int64_t timed = std::clamp<int64_t>(steps_in(1000, step_ms), fewest, 200);
  if (workers == 0 || fewest < 14) return {.timed = timed};
  return {.unseen = 1 + 2 * workers, .timed = std::max<int64_t>((timed + workers - 1) / workers, 2) * workers};
}

int64_t loader_workers(const LiveJob& job, const Settings& settings) {
  const auto count_in = [](const auto& table, const std::string& key) {
    const auto found = table.find(key);
    return found == table.end() ? 0 : parse_integer(found->second).value_or(0);
  };
  return std::max(count_in(job.facts(), "loader.num_workers"), count_in(settings, std::string(workers_setting)));
}

bool warm_up(LiveJob& job, int64_t steps) {
  while (steps-- > 0) {
    if (!job.advance({.steps = 1})) return false;
  }
  return true;
}

}  // namespace onpar::tune
