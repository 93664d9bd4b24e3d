#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/byte_source.h"
#include "tune/job/request.h"

namespace onpar::tune {

/// By step, or by their order if the log does not number them. Ranks print in any order, so a step's are sorted.
using Losses = std::map<int64_t, std::vector<double>>;

/// What one trial's log says.
struct Reading {
  std::optional<double> cost;  ///< The metric if one was given, or else a steady step's mean. Lower is faster.
  std::string unit;            ///< "ms", or the unit of the rate whose inverse the cost is.
  int64_t steps = 0;           ///< How many the job has done.
  std::optional<int64_t> first_step;
  bool speaks_of_resuming = false;
  Losses losses;
  std::set<std::string> proofs;         ///< The settings that said that they acted,
  std::set<std::string> stepped_aside;  ///< or that they could not go on.
  int64_t stepped_ranks = 0;            ///< Whose steps the module inside the job has timed.
  std::optional<int64_t> peak_bytes;
};

Result<Reading> read_trial_log(ByteSource& log, const JobRequest& request);

/// The largest relative difference. Infinite if they are not the same steps, unless the runs were `cut` at will.
double difference_between(const Losses& reference, const Losses& trial, bool cut);

/// The same for two texts that are alike but for their numbers.
double difference_between(std::string_view reference, std::string_view trial);

}  // namespace onpar::tune
