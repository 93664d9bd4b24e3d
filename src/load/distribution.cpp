#include "load/distribution.h"

#include <algorithm>
#include <cmath>

#include <boost/math/special_functions/beta.hpp>

#include "base/statistics.h"

namespace onpar::load {
namespace {

constexpr double tail = 0.025;

// Plain doubles give the same digits on x86-64 and Arm, whose long doubles differ.
using Policy = boost::math::policies::policy<boost::math::policies::promote_double<false>>;

/// The chance of at least `hits` in `count` tries.
double chance_of_at_least(int64_t hits, int64_t count, double chance) {
  if (hits <= 0 || hits > count) return hits <= 0 ? 1 : 0;
  return boost::math::ibeta(static_cast<double>(hits), static_cast<double>(count - hits + 1), chance, Policy());
}

/// The fewest hits that have at most this chance of being reached.
int64_t hits_with_chance(double most, int64_t count, double chance) {
  int64_t low = 0;
  for (int64_t high = count + 1; low < high;) {
    const int64_t middle = low + (high - low) / 2;
    if (chance_of_at_least(middle, count, chance) <= most) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

/// The share at which that many hits or more have the given chance.
double share_with_chance(double wanted, int64_t hits, int64_t count) {
  double low = 0;
  double high = 1;
  while (high - low > 1e-12) {
    const double middle = (low + high) / 2;
    (chance_of_at_least(hits, count, middle) < wanted ? low : high) = middle;
  }
  return low;
}

}  // namespace

void Histogram::merge(const Histogram& other) {
  counts_.resize(std::max(counts_.size(), other.counts_.size()));
  for (size_t bucket = 0; bucket < other.counts_.size(); ++bucket) counts_[bucket] += other.counts_[bucket];
}

Distribution::Distribution(std::vector<double> values) : values_(std::move(values)) {
  std::ranges::sort(values_);
  up_to_.resize(values_.size());
  for (size_t index = 0; index < up_to_.size(); ++index) up_to_[index] = static_cast<int64_t>(index) + 1;
}

Distribution::Distribution(const Histogram& histogram) {
  constexpr uint32_t half_bucket = 1U << (Histogram::dropped_bits - 1);
  for (uint32_t bucket = 0; bucket < histogram.counts_.size(); ++bucket) {
    if (histogram.counts_[bucket] == 0) continue;
    const auto middle = std::bit_cast<float>((Histogram::first_key + bucket) << Histogram::dropped_bits | half_bucket);
    values_.push_back(bucket == 0 ? 0 : middle);
    up_to_.push_back(count() + histogram.counts_[bucket]);
  }
}

double Distribution::at(int64_t rank) const { return values_[std::ranges::upper_bound(up_to_, rank) - up_to_.begin()]; }

double Distribution::weight(size_t index) const {
  return static_cast<double>(up_to_[index] - (index == 0 ? 0 : up_to_[index - 1]));
}

double Distribution::mean() const {
  double total = 0;
  for (size_t index = 0; index < values_.size(); ++index) total += values_[index] * weight(index);
  return values_.empty() ? 0 : total / static_cast<double>(count());
}

double Distribution::quantile(double fraction) const {
  if (values_.empty()) return 0;
  const double position = fraction * static_cast<double>(count() - 1);
  const auto below = static_cast<int64_t>(position);
  return std::lerp(at(below), at(std::min(below + 1, count() - 1)), position - std::floor(position));
}

Interval Distribution::quantile_interval(double fraction) const {
  if (values_.empty() || fraction >= 1) return {};
  // The k-th smallest value is under the true quantile when k or more of the values are.
  const int64_t low = hits_with_chance(1 - tail, count(), fraction) - 1;
  const int64_t high = hits_with_chance(tail, count(), fraction);
  return {low >= 1 ? std::optional(at(low - 1)) : std::nullopt,
          high <= count() ? std::optional(at(high - 1)) : std::nullopt};
}

Interval Distribution::mean_interval() const {
  if (count() < 2) return {};
  const double centre = mean();
  const auto degrees = static_cast<double>(count() - 1);
  double squares = 0;
  for (size_t index = 0; index < values_.size(); ++index)
    squares += std::pow(values_[index] - centre, 2) * weight(index);
  const double reach = critical_t95(degrees) * std::sqrt(squares / degrees / (degrees + 1));
  return {std::max(0.0, centre - reach), centre + reach};
}

Interval share_interval(int64_t hits, int64_t count) {
  if (count == 0) return {};
  return {hits == 0 ? 0 : share_with_chance(tail, hits, count),
          hits == count ? 1 : share_with_chance(1 - tail, hits + 1, count)};
}

int64_t samples_to_bound(double share) {
  return share >= 1 ? 1 : static_cast<int64_t>(std::min(std::ceil(std::log(tail) / std::log1p(-share)), 1e15));
}

}  // namespace onpar::load
