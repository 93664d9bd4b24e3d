#pragma once

#include <span>

namespace onpar {

/// Each of these gives 0 for no values.
double sum(std::span<const double> values);
double mean(std::span<const double> values);
double median(std::span<const double> values);

/// Interpolates between neighbours; `fraction` is from 0 to 1.
double quantile(std::span<const double> values, double fraction);

/// The sample variance, or 0 for fewer than two values.
double variance(std::span<const double> values);

/// A standard deviation that outliers do not inflate: the median absolute deviation, scaled for normal data.
double robust_deviation(std::span<const double> values);

/// The half-width of a two-sided 95% interval, in standard errors (Student's t).
double critical_t95(double degrees_of_freedom);

}  // namespace onpar
