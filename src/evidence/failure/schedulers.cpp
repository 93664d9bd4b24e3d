// What Slurm's accounting and Kubernetes say about a job's end.
#include <algorithm>
#include <array>
#include <map>

#include <fmt/core.h>

#include "base/json.h"
#include "base/table.h"
#include "base/text.h"
#include "base/time_column.h"
#include "failure/readers.h"
#include "joblog/fields.h"

namespace onpar::failure {
namespace {

using joblog::Ending;
using joblog::FailureKind;
using joblog::Role;

struct State {
  std::string_view name;
  FailureKind kind;
  Role role;
  std::string_view what;
};

constexpr auto slurm_states = std::to_array<State>({
    {"NODE_FAIL", FailureKind::hardware, Role::cause, "Slurm lost one of its nodes"},
    {"BOOT_FAIL", FailureKind::hardware, Role::cause, "one of its nodes did not boot"},
    {"OUT_OF_ME", FailureKind::host_limit, Role::cause, "Slurm found it out of memory"},
    {"TIMEOUT", FailureKind::scheduler, Role::stop, "it reached its time limit"},
    {"DEADLINE", FailureKind::scheduler, Role::stop, "it reached its deadline"},
    {"PREEMPTED", FailureKind::scheduler, Role::stop, "it was preempted"},
    {"REQUEUED", FailureKind::scheduler, Role::stop, "it was requeued"},
    {"CANCELLED", FailureKind::scheduler, Role::stop, "Slurm cancelled it"},
    {"FAILED", FailureKind::error, Role::echo, "Slurm saw it fail"},
});

constexpr auto pod_reasons = std::to_array<State>({
    {"OOMKilled", FailureKind::host_limit, Role::cause, "the OOM killer ended a container"},
    {"DeletionByTaintManager", FailureKind::hardware, Role::cause,
     "Kubernetes took its pod off a node that had failed"},
    {"DeletionByPodGC", FailureKind::hardware, Role::cause, "Kubernetes lost its pod's node"},
    {"NodeLost", FailureKind::hardware, Role::cause, "Kubernetes lost its pod's node"},
    {"Evicted", FailureKind::host_limit, Role::cause, "Kubernetes evicted it from a full node"},
    {"PreemptionByScheduler", FailureKind::scheduler, Role::stop, "it was preempted"},
    {"EvictionByEvictionAPI", FailureKind::scheduler, Role::stop, "its node was drained"},
    {"TerminationByKubelet", FailureKind::scheduler, Role::stop, "the kubelet ended its pod"},
    {"DeadlineExceeded", FailureKind::scheduler, Role::stop, "it reached its time limit"},
});

const State* state_in(std::span<const State> states, std::string_view text) {
  const auto state = std::ranges::find_if(states, [&](const State& each) { return text.starts_with(each.name); });
  return state == states.end() ? nullptr : &*state;
}

std::optional<double> ms_in(std::string_view text) {
  const std::optional<joblog::Stamp> stamp = joblog::stamp_in(text);
  return stamp ? std::optional(stamp->ms) : std::nullopt;
}

class SacctReader final : public TableReader {
 public:
  explicit SacctReader(std::string source) : source_(std::move(source)) {}

  std::vector<SlurmJob> jobs;

  /// Only all the dates together show how they are spelt.
  Result<void> settle_times() {
    const std::vector<double> times = ONPAR_TRY(times_.milliseconds(TimeUnit::days_or_seconds));
    for (size_t at = 0; at < times.size(); ++at) jobs[timed_[at].first].*timed_[at].second = times[at];
    for (SlurmJob& job : jobs) {
      if (job.ending) job.ending->stamp_ms = job.end_ms;
    }
    return {};
  }

 private:
  using Time = std::optional<double> SlurmJob::*;

  Fit try_heading(const TableHeading& heading) override {
    columns_.clear();
    for (size_t index = 0; index < heading.cells.size(); ++index) columns_[lower_case(heading.cells[index])] = index;
    if (!columns_.contains("jobid") && columns_.contains("jobidraw")) columns_["jobid"] = columns_["jobidraw"];
    return columns_.contains("jobid") && columns_.contains("state") ? Fit::yes : Fit::not_this_way;
  }

  Result<void> take_row(const TableRow& row) override {
    const auto cell = [&](const std::string& name) -> const std::string& {
      const auto column = columns_.find(name);
      return row[column == columns_.end() ? std::nullopt : std::optional(column->second)];
    };
    const std::optional<int64_t> id = number_after(cell("jobid"), "");
    if (!id) return {};
    std::optional<Ending> ending = ending_of(lower_case(cell("state")), cell("exitcode"));
    if (ending) ending->line = row.line;
    if (contains(cell("jobid"), ".")) {
      // A batch script can end well although a step of it did not. What was cancelled only followed the job.
      if (jobs.empty() || jobs.back().id != *id || !ending || ending->kind == FailureKind::scheduler ||
          contains(cell("jobid"), "extern")) {
        return {};
      }
      if (!jobs.back().ending || ending->role < jobs.back().ending->role) jobs.back().ending = std::move(ending);
      return {};
    }
    jobs.push_back({source_, *id, std::nullopt, std::nullopt, cell("nodelist"), host_after(cell("failednode"), ""),
                    rank_after(cell("alloctres"), "gres/gpu="), std::move(ending)});
    ONPAR_TRY(take_time(cell("start"), &SlurmJob::start_ms));
    return take_time(cell("end"), &SlurmJob::end_ms);
  }

  Result<void> take_time(std::string_view cell, Time time) {
    if (std::ranges::none_of(cell, is_digit)) return {};  // "Unknown" or "None"
    timed_.emplace_back(jobs.size() - 1, time);
    return times_.add(cell);
  }

  [[nodiscard]] std::optional<Ending> ending_of(std::string_view state, std::string_view exit_code) const {
    const auto* const known =
        std::ranges::find_if(slurm_states, [&](const State& each) { return state.starts_with(lower_case(each.name)); });
    if (known == slurm_states.end()) return std::nullopt;
    Ending ending{known->kind, known->role, std::string(known->what)};
    if (known->kind == FailureKind::error) {
      const int64_t signal = number_after(exit_code, ":").value_or(0);
      ending = joblog::ending_of_exit(signal > 0 ? -signal : number_after(exit_code, "").value_or(0), Role::echo)
                   .value_or(ending);
    }
    ending.source = source_;
    return ending;
  }

  std::string source_;
  std::map<std::string, size_t> columns_;
  TimeColumn times_{TimeColumn::Origin::calendar};
  std::vector<std::pair<size_t, Time>> timed_;  ///< The job and field of each time.
};

/// The keys of one pod that tell its end, in whatever form they came.
struct Pod {
  std::string node;
  std::vector<std::string> reasons;
  std::optional<int64_t> exit_code;
  std::optional<double> ended_ms;
  bool has_ended_well = false;

  void take(std::string_view key, std::string_view value) {
    if (key == "nodeName" || key == "Node") node = host_after(value, "");
    if (key == "reason" || key == "Reason") reasons.emplace_back(value);
    if ((key == "exitCode" || key == "Exit Code") && exit_code.value_or(0) == 0) exit_code = number_after(value, "");
    if (key == "finishedAt" || key == "Finished") ended_ms = std::max(ended_ms, ms_in(value));
    if (key == "phase" || key == "Status") has_ended_well |= value == "Succeeded";
  }

  void take(const Json& json) {  // NOLINT(misc-no-recursion): parse_json() bounds the depth.
    if (!json.is_structured()) return;
    for (const auto& item : json.items()) {
      if (item.key() == "initContainerStatuses") continue;
      if (item.value().is_string()) take(item.key(), item.value().get_ref<const std::string&>());
      if (item.value().is_number_integer()) take(item.key(), item.value().dump());
      take(item.value());
    }
  }

  [[nodiscard]] std::optional<Ending> ending(const std::string& source) const {
    if (has_ended_well) return std::nullopt;
    std::optional<Ending> found = joblog::ending_of_exit(exit_code.value_or(0), Role::exit);
    // A pod that is taken away gets SIGKILL after its grace period, so any stated reason goes before the exit code.
    const State* best = nullptr;
    for (const std::string& reason : reasons) {
      const State* state = state_in(pod_reasons, reason);
      if (state != nullptr && (best == nullptr || state < best)) best = state;
    }
    if (best != nullptr) found = Ending{best->kind, best->role, std::string(best->what)};
    if (!found) return std::nullopt;
    found->source = source;
    found->stamp_ms = ended_ms;
    found->origins = {{.host = node}};
    return found;
  }
};

}  // namespace

bool looks_like_sacct(std::string_view head) {
  const std::vector<std::string_view> lines = split(head.substr(0, 4000), '\n');
  return std::ranges::any_of(std::span(lines).first(std::min<size_t>(lines.size(), 6)), [](std::string_view line) {
    const std::string heading = lower_case(line);
    // Job scripts print squeue's table, which has capitals, at the top of their logs.
    return !contains(line, "JOBID") && contains(heading, "jobid") && contains(heading, "state") &&
           !contains_any(heading, {"=", ":", "{"});
  });
}

Result<Clues> read_sacct(const std::string& source, std::string_view text) {
  SacctReader reader(source);
  for_each_line_in(text, [&](const Line& line) { reader.take(line); });
  if (!ONPAR_TRY(reader.end_table()) || reader.jobs.empty())
    return error("it has sacct's heading, and no job under it. Save the output of `sacct -P`");
  ONPAR_TRY(reader.settle_times());
  return Clues{.jobs = std::move(reader.jobs)};
}

bool looks_like_pods(std::string_view head) {
  const std::string_view start = trim(head.substr(0, 200));
  if (start.starts_with("Name:")) return contains(head, "\nNamespace:") && contains(head, "\nContainers:");
  return contains(start, "apiVersion") && contains_any(head, {"\"Pod\"", "kind: Pod"}) &&
         contains_any(head, {"\"status\"", "status:"});
}

Result<Clues> read_pods(const std::string& source, std::string_view text) {
  std::vector<Pod> pods;
  if (trim(text).starts_with('{')) {
    const Json json = ONPAR_TRY(parse_json(text));
    const auto add = [&](const Json& pod) {
      pods.emplace_back().take("nodeName", text_at(member(pod, "spec"), "nodeName"));
      pods.back().take(member(pod, "status"));
    };
    for (const Json& pod : array_at(json, "items")) add(pod);
    if (pods.empty()) add(json);
  } else {
    // kubectl's YAML and its description both have one "key: value" a line.
    for_each_line_in(text, [&](const Line& line) {
      if (pods.empty() || line.text.starts_with("Name:") || line.text.starts_with("apiVersion") ||
          line.text.starts_with("- apiVersion")) {
        pods.emplace_back();
      }
      std::string_view key = trim(line.text.substr(0, line.text.find(':')));
      if (key.starts_with("- ")) key.remove_prefix(2);
      pods.back().take(key, trim(after(line.text, ":").value_or("")));
    });
  }
  Clues clues;
  for (const Pod& pod : pods) {
    if (std::optional<Ending> ending = pod.ending(source)) clues.pod_endings.push_back(*std::move(ending));
  }
  return clues;
}

}  // namespace onpar::failure
