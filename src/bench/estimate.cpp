#include "bench/estimate.h"

#include <algorithm>
#include <cmath>

#include "base/statistics.h"

namespace onpar::bench {
namespace {

/// How many samples to leave out at each end: the most for which the median lies beyond one end under 2.5% of the time.
size_t outside_count(size_t samples) {
  const auto n = static_cast<double>(samples);
  double log_chance = -n * std::log(2.0);  // That exactly `count` of them lie below the median.
  double tail = std::exp(log_chance);
  size_t count = 0;
  while (true) {
    log_chance += std::log((n - static_cast<double>(count)) / static_cast<double>(count + 1));
    tail += std::exp(log_chance);
    if (tail > 0.025) return count;
    ++count;
  }
}

}  // namespace

Estimate estimate_of(std::span<const Sample> samples) {
  if (samples.empty()) return {};
  std::vector<double> values(samples.size());
  std::ranges::transform(samples, values.begin(), &Sample::value);
  std::ranges::sort(values);
  const size_t outside = outside_count(values.size());
  return {median(values), values[outside], values[values.size() - 1 - outside]};
}

}  // namespace onpar::bench
