#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "tune/nccl/tuning.h"

namespace onpar::tune {

/// The collectives that a job's traces and NCCL logs show.
struct JobCollectives {
  std::map<int, std::map<Cell, double>> calls;  ///< By the ranks in the communicator; 0 if that is not known.
  std::vector<Input> inputs;
};

Result<JobCollectives> read_collectives(const std::vector<std::string>& paths);

/// The part that communicators of this many ranks carry. The notes name the rest.
Result<Workload> workload_for(const JobCollectives& job, int ranks, std::vector<std::string>& notes);

}  // namespace onpar::tune
