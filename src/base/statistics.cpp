#include "base/statistics.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include <boost/math/distributions/students_t.hpp>

namespace onpar {

double sum(std::span<const double> values) { return std::accumulate(values.begin(), values.end(), 0.0); }

double mean(std::span<const double> values) {
  return values.empty() ? 0 : sum(values) / static_cast<double>(values.size());
}

double median(std::span<const double> values) { return quantile(values, 0.5); }

double quantile(std::span<const double> values, double fraction) {
  if (values.empty()) return 0;
  std::vector<double> ordered(values.begin(), values.end());
  const double position = fraction * static_cast<double>(ordered.size() - 1);
  const auto below = ordered.begin() + static_cast<ptrdiff_t>(position);
  std::ranges::nth_element(ordered, below);
  if (below + 1 == ordered.end()) return *below;
  return std::lerp(*below, *std::min_element(below + 1, ordered.end()), position - std::floor(position));
}

double variance(std::span<const double> values) {
  if (values.size() < 2) return 0;
  const double centre = mean(values);
  double squares = 0;
  for (const double value : values) squares += (value - centre) * (value - centre);
  return squares / static_cast<double>(values.size() - 1);
}

double robust_deviation(std::span<const double> values) {
  const double centre = median(values);
  std::vector<double> distances(values.begin(), values.end());
  for (double& distance : distances) distance = std::abs(distance - centre);
  return 1.4826 * median(distances);
}

double critical_t95(double degrees_of_freedom) {
  // Plain doubles give the same digits on x86-64 and Arm, whose long doubles differ.
  using Policy = boost::math::policies::policy<boost::math::policies::promote_double<false>>;
  const double degrees = degrees_of_freedom >= 1 ? std::min(degrees_of_freedom, 1e6) : 1;
  return boost::math::quantile(boost::math::students_t_distribution<double, Policy>(degrees), 0.975);
}

}  // namespace onpar
