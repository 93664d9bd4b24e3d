#include "tune/job/candidates.h"

#include <algorithm>
#include <array>

#include "base/secret_names.h"
#include "base/text.h"
#include "joblog/fields.h"
#include "system/command_words.h"
#include "system/files.h"

namespace onpar::tune {
namespace {

enum class Needs { nothing, gpu, rdma, symptom };

struct Fix {
  std::string_view name;
  std::string_view value;
  Needs needs;
  std::string_view symptoms;  ///< The findings that it may cure.
};

constexpr std::array known_fixes{
    Fix{"ONPAR_PREFETCH", "on", Needs::gpu, "step.exposed-transfer step.pageable-copy"},
    Fix{bind_setting, "node", Needs::gpu, "numa.rank-binding numa.remote-memory nccl.affinity step.launch-bound"},
    Fix{bind_setting, "cores", Needs::gpu, "cpu.shared-cores step.jitter step.straggler"},
    Fix{bind_setting, "apart", Needs::gpu, "cpu.shared-cores sampled.cpu-wait step.jitter step.host-stall"},
    Fix{"OMP_NUM_THREADS", "1", Needs::nothing, "profile.cpu-quota profile.lock-contention step.launch-bound"},
    Fix{"OMP_NUM_THREADS", "4", Needs::nothing, "step.input-stall"},
    Fix{"OMP_WAIT_POLICY", "PASSIVE", Needs::symptom, "profile.cpu-quota profile.lock-contention"},
    Fix{"MALLOC_TOP_PAD_", "268435456", Needs::nothing, "profile.page-faults profile.tlb-shootdowns"},
    Fix{"PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True", Needs::gpu, "step.allocator step.host-sync step.jitter"},
    Fix{"CUDA_DEVICE_MAX_CONNECTIONS", "1", Needs::symptom, "step.exposed-comm"},
    Fix{"CUDA_DEVICE_MAX_CONNECTIONS", "32", Needs::gpu, "step.exposed-comm"},
    Fix{"TORCH_NCCL_HIGH_PRIORITY", "1", Needs::symptom, "step.exposed-comm"},
    Fix{"NCCL_IB_QPS_PER_CONNECTION", "4", Needs::rdma, "net.queue-pairs step.exposed-comm"},
    Fix{"NCCL_NET_GDR_LEVEL", "SYS", Needs::symptom, "nccl.no-gpudirect"},
    Fix{"NCCL_NVLS_ENABLE", "1", Needs::symptom, "nccl.no-nvls"},
    Fix{"NCCL_P2P_DISABLE", "0", Needs::symptom, "nccl.no-p2p"},
};

bool applies(const Fix& fix, const JobTraits& traits) {
  return fix.needs == Needs::nothing || (fix.needs == Needs::gpu && traits.has_gpu) ||
         (fix.needs == Needs::rdma && traits.has_rdma);
}

/// Each takes a dozen fresh runs. A stepped job is on one node, and its own code has quicker fixes.
bool is_worth_fresh_runs(const Fix& fix, const JobTraits& traits, const TrialContext& here) {
  if (fix.needs == Needs::rdma || (fix.name == bind_setting && fix.value == "node" && !traits.has_numa)) return false;
  return std::ranges::any_of(words(fix.symptoms), [&](std::string_view symptom) {
    const bool is_of_the_machine = !symptom.starts_with("step.") || symptom == "step.allocator";
    return is_of_the_machine && std::ranges::count(here.symptoms, symptom) > 0;
  });
}

/// Such settings outlive the problem that they were copied for, so each that the job has is tried without.
constexpr std::string_view leftovers =
    "CUDA_LAUNCH_BLOCKING CUDA_PROFILE COMPUTE_PROFILE NSIGHT_CUDA_DEBUGGER CUDA_AUTO_BOOST "
    "CUDA_DEVICE_WAITS_ON_EXCEPTION TORCH_DISTRIBUTED_DEBUG NCCL_PROTO NCCL_ALGO NCCL_P2P_DISABLE NCCL_IB_DISABLE "
    "NCCL_SHM_DISABLE NCCL_NET NCCL_NET_GDR_LEVEL NCCL_P2P_LEVEL NCCL_MNNVL_ENABLE NCCL_NVLS_ENABLE NCCL_PXN_DISABLE "
    "NCCL_MAX_NCHANNELS NCCL_MAX_CTAS NCCL_NTHREADS NCCL_BUFFSIZE";

/// A memory can come from anyone, so it adds only tuning variables with plain values, and none that loads code.
bool may_come_from_memory(const Change& change) {
  constexpr std::array prefixes{"NCCL_", "OMP_", "MKL_", "MALLOC_", "PYTORCH_CUDA_", "TORCH_NCCL_", "CUDA_DEVICE_MAX_"};
  constexpr std::array forbidden{"PLUGIN", "FILE", "LIB", "_ID", "ADDR", "PATH"};
  const auto is_plain = [](char byte) { return joblog::is_word_byte(byte) || contains(":,", {&byte, 1}); };
  return std::ranges::any_of(prefixes, [&](const char* prefix) { return change.name.starts_with(prefix); }) &&
         std::ranges::none_of(forbidden, [&](const char* part) { return contains(change.name, part); }) &&
         std::ranges::all_of(change.name, joblog::is_word_byte) && std::ranges::all_of(change.value, is_plain);
}

std::vector<Change> changes_of(std::span<const Knob> knobs) {
  std::vector<Change> changes;
  for (const Knob& knob : knobs) {
    for (const std::string& value : std::span(knob.values).subspan(1)) changes.push_back({knob.name, value});
  }
  return changes;
}

bool is_worth_another_try(const Attempt& attempt, const JobTraits& traits) {
  const bool is_ruled_out = traits.is_stepped && !traits.has_peers && contains(attempt.change.name, "NCCL_");
  return attempt.outcome == name_of(ChangeOutcome::kept) && may_come_from_memory(attempt.change) && !is_ruled_out;
}

}  // namespace

Result<Knob> parse_knob(std::string_view text) {
  const size_t equals = text.find('=');
  Knob knob{std::string(trim(text.substr(0, equals))), {}};
  if (equals == std::string_view::npos || knob.name.empty() || is_digit(knob.name[0]) ||
      !std::ranges::all_of(knob.name, joblog::is_word_byte)) {
    return error("'{}' is not a variable's name and its values, such as WORKERS=2,4,8", shortened(text, 60));
  }
  if (knob.name == "TRIAL_DIR") return error("TRIAL_DIR is set by the tuner");
  std::string value;
  for (const std::string_view part : split(text.substr(equals + 1), ',')) {
    value += part;
    if (value.ends_with('\\')) {
      value.back() = ',';
      continue;
    }
    if (std::ranges::count(knob.values, trim(value)) == 0) knob.values.emplace_back(trim(value));
    value.clear();
  }
  const std::string last_word = lower_case(knob.name.substr(knob.name.rfind('_') + 1));
  const auto is_setting = [](const std::string& each) { return each.size() < 12; };
  if ((is_secret_word(last_word) || last_word == "key") && !std::ranges::all_of(knob.values, is_setting))
    return error("{} names a secret, and a knob's values are saved: set it in the environment", knob.name);
  if (knob.values.size() < 2) return error("{} needs two values or more; the first is the baseline", knob.name);
  return knob;
}

double JobRequest::tolerance_of(Tier tier) const {
  constexpr std::array usual{0.0, 1e-3, 1e-2, 1e-1};
  return tolerance.value_or(usual.at(static_cast<size_t>(tier)));
}

Result<void> check_distinct(const std::vector<Knob>& knobs) {
  for (const Knob& knob : knobs) {
    if (std::ranges::count(knobs, knob.name, &Knob::name) > 1) return error("--knob: {} is given twice", knob.name);
  }
  return {};
}

JobTraits traits_of(const JobRequest& request, const std::vector<Gpu>& gpus) {
  constexpr std::array<std::string_view, 3> launchers{"srun", "mpirun", "mpiexec"};
  const bool is_remote = std::ranges::count(launchers, base_name(request.command[program_in(request.command)])) > 0;
  return {.has_gpu = is_remote || request.gpus || !gpus.empty(),
          .is_remote = is_remote,
          .has_rdma = is_folder(request.root + "/dev/infiniband"),
          .has_numa = is_remote || is_folder(request.root + "/sys/devices/system/node/node1")};
}

std::vector<Change> candidates(const JobRequest& request, const JobTraits& traits, std::span<const HostChange> host,
                               std::span<const Attempt> attempts, const TrialContext& here) {
  std::vector<Change> changes = changes_of(request.knobs);
  const auto offer = [&](const Change& change) {
    if (!request.only_knobs && std::ranges::count(request.knobs, change.name, &Knob::name) == 0 &&
        std::ranges::count(changes, change) == 0 && variable_for(request.command, change.name) != change.value) {
      changes.push_back(change);
    }
  };
  const auto is_shown = [&](const auto& symptoms) {
    return std::ranges::find_first_of(symptoms, here.symptoms) != symptoms.end();
  };
  const auto is_worth_trying = [&](const Fix& fix, bool needs_symptom) {
    if (traits.is_stepped) return is_worth_fresh_runs(fix, traits, here);
    return needs_symptom ? is_shown(words(fix.symptoms)) : applies(fix, traits);
  };
  if (!request.nccl_tuning.empty()) changes.push_back({std::string(nccl_setting), request.nccl_tuning});
  for (const std::string_view name : words(leftovers)) {
    const Change removal{std::string(name), std::string(unset_value)};
    if (variable_for(request.command, removal.name)) offer(removal);
  }
  for (const JobChange* each : diagnosed_changes(here)) {
    if (!traits.is_stepped && each->tier <= request.allowed) offer(each->change());
  }
  for (const bool needs_symptom : {true, false}) {
    for (const Fix& fix : known_fixes) {
      if (is_worth_trying(fix, needs_symptom)) offer({std::string(fix.name), std::string(fix.value)});
    }
    for (const HostChange& each : host) {
      if (!needs_symptom || is_shown(each.symptoms)) offer(each.change);
    }
  }
  for (const Attempt& attempt : attempts) {
    if (is_worth_another_try(attempt, traits)) offer(attempt.change);
  }
  order_by_promise(changes, attempts, here);
  return changes;
}

std::vector<const JobChange*> diagnosed_changes(const TrialContext& here) {
  std::vector<const JobChange*> named;
  for (const JobChange& each : job_changes()) {
    const std::vector<std::string_view> cures = words(each.cures);
    if (is_made_by_module(each.name) && !each.value.empty() &&
        std::ranges::find_first_of(cures, here.symptoms) != cures.end())
      named.push_back(&each);
  }
  return named;
}

}  // namespace onpar::tune
