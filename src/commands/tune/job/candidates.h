#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tune/history.h"
#include "tune/host/settings.h"
#include "tune/job/catalogue.h"
#include "tune/job/request.h"

namespace onpar::tune {

inline constexpr std::string_view bind_setting = "ONPAR_BIND";
inline constexpr std::string_view nccl_setting = "ONPAR_NCCL_TUNING";

/// The value that stands for removing a variable.
inline constexpr std::string_view unset_value = "(unset)";

/// What the job may use. Under a launcher that starts it on other nodes, this node's GPUs say nothing.
struct JobTraits {
  bool has_gpu = false;
  bool is_remote = false;
  bool has_rdma = false;
  bool has_numa = false;
  bool is_stepped = false;  ///< Its steps can be followed, so most changes are screened inside it.
  bool has_peers = false;   ///< Of such a job: it has several ranks.
};

JobTraits traits_of(const JobRequest& request, const std::vector<Gpu>& gpus);

/// In the order to try them: what the memory has seen help, the user's knobs, removing what the job's
/// environment forces, the fixes for the symptoms, the rest.
std::vector<Change> candidates(const JobRequest& request, const JobTraits& traits, std::span<const HostChange> host,
                               std::span<const Attempt> attempts, const TrialContext& here);

/// For a job that is not stepped: the changes that its diagnosis points to, of any tier.
std::vector<const JobChange*> diagnosed_changes(const TrialContext& here);

}  // namespace onpar::tune
