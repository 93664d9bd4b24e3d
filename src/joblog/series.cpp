#include "joblog/series.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace onpar::joblog {
namespace {

/// Ranks report a step within this time of each other, and no job restarts as fast.
constexpr double rank_skew_ms = 5000;

/// A slow rank can announce its start after the others have reported this many lines.
constexpr size_t late_start_lines = 3;

bool are_close(const std::optional<Stamp>& first, const std::optional<Stamp>& second) {
  return first && second && std::abs(first->ms - second->ms) <= rank_skew_ms;
}

}  // namespace

bool Series::is_copy(const Sighting& sighting, bool started_anew) const {
  const std::span<const Sighting> attempt = std::span(lines).subspan(attempt_begin_);
  const Sighting& earlier = *std::ranges::lower_bound(attempt, sighting.number, {}, &Sighting::number);
  if (!started_anew && sighting.rank && earlier.rank && sighting.rank != earlier.rank) return true;
  if (are_close(sighting.stamp, lines.back().stamp)) return true;
  if (earlier.number != sighting.number) return false;
  if (sighting.stamp && earlier.stamp) return are_close(sighting.stamp, earlier.stamp);
  const bool same_figures = sighting.ms == earlier.ms && sighting.rate == earlier.rate && sighting.loss == earlier.loss;
  if (same_figures && sighting.loss) return true;
  if (started_anew) return false;
  // Each rank times the step for itself, but they share the loss.
  return &earlier == &lines.back() || same_figures || (sighting.loss && sighting.loss == earlier.loss);
}

bool Series::add(Sighting sighting, bool redrawn, int64_t last_start) {
  if (!sighting.number) {
    numbered = false;
    sighting.number = lines.empty() ? 1 : *lines.back().number + 1;
  }
  if (!lines.empty()) {
    const Sighting& last = lines.back();
    const bool started_anew = last_start > last.order;
    const bool went_back = sighting.number <= last.number;
    if (redrawn && sighting.number == last.number) return false;
    if (went_back && is_copy(sighting, started_anew)) return false;
    const bool restarted = went_back || (started_anew && lines.size() - attempt_begin_ > late_start_lines);
    sighting.attempt = last.attempt + (restarted ? 1 : 0);
    if (restarted) attempt_begin_ = lines.size();
  }
  lines.push_back(sighting);
  return true;
}

}  // namespace onpar::joblog
