#include <algorithm>

#include "accept/provided.h"
#include "accept/stages/stages.h"
#include "base/parallel.h"
#include "base/text.h"
#include "node/checks.h"
#include "node/parity.h"
#include "node/parsing.h"
#include "system/files.h"

namespace onpar::accept {
namespace {

using node::CheckResult;
using node::NodeReport;

constexpr size_t most_threads = 16;

std::vector<Job> snapshot_jobs(const AcceptanceRun& acceptance, bool is_on_host) {
  const Spec& spec = acceptance.spec;
  const bool is_where_jobs_run = !is_on_host || spec.cluster.image.empty() || !acceptance.runner.reaches_hosts();
  const double window_s = spec.audit.enabled && is_on_host ? spec.audit.window_s : 0;
  TaskSpec task_spec{
      MeasureTask{window_s > 0 ? Words{"snapshot", "--window", fmt::format("{}s", window_s)} : Words{"snapshot"}}};
  if (is_where_jobs_run) task_spec.environment = spec.cluster.environment;
  std::vector<Job> jobs;
  jobs.reserve(acceptance.machines.size());
  for (const Machine& machine : acceptance.machines) {
    jobs.push_back({.id = fmt::format("{}/{}", is_on_host ? "snapshots" : "containers", machine.name),
                    .nodes = {machine.name},
                    .task_spec = task_spec,
                    .seconds = window_s + 180,
                    .is_on_host = is_on_host});
  }
  return jobs;
}

/// It takes the launcher's name for the node, whatever the host calls itself.
Result<node::Snapshot> read_as(const std::string& node, const std::string& path) {
  Content content = ONPAR_TRY(open_content(path));
  node::Snapshot snapshot = ONPAR_TRY(node::read_snapshot(content));
  ONPAR_TRY(node::require_one_machine(snapshot));
  if (snapshot.entries.empty()) return error("it is empty");
  snapshot.name = node;
  return snapshot;
}

/// Runs the jobs, and calls `take` on several threads with each snapshot that comes back.
void gather(AcceptanceRun& acceptance, bool is_on_host,
            const std::function<void(size_t, const node::Snapshot&)>& take) {
  const std::vector<Job> jobs = snapshot_jobs(acceptance, is_on_host);
  const std::vector<Attempt> attempts = acceptance.runner.run(jobs);
  std::vector<char> is_rubbish(jobs.size());
  parallel_for(jobs.size(), std::min(usable_cpus(), most_threads), [&](size_t at) {
    if (!attempts[at].is_finished()) return;
    const Result<node::Snapshot> snapshot =
        read_as(jobs[at].nodes[0], acceptance.pack.path_of(attempts[at].replies[0].evidence()));
    is_rubbish[at] = snapshot ? 0 : 1;
    if (snapshot) take(at, *snapshot);
  });
  for (size_t at = 0; at < jobs.size(); ++at) {
    if (is_rubbish[at] != 0) acceptance.runner.reject(jobs[at], attempts[at]);
  }
}

bool is_alarm(const CheckResult& result) { return result.finding.status <= Status::warn; }

/// What an image brings along, as against what it is lent by the host.
bool is_of_the_image(std::string_view trait) { return trait.starts_with("lib"); }

/// Keeps of a container's report what its host's does not say already.
void keep_what_is_new(NodeReport& inside, const NodeReport& host) {
  std::erase_if(inside.results, [&](const CheckResult& result) {
    const auto says_as_much = [&](const CheckResult& other) {
      return other.finding.id == result.finding.id && other.finding.status <= result.finding.status;
    };
    return !is_alarm(result) || std::ranges::any_of(host.results, says_as_much);
  });
  Finding differs = make_finding(container_differs, Status::warn, "");
  Words names;
  for (const node::Difference& each : differences_from(inside, host).value_or(std::vector<node::Difference>())) {
    if (is_of_the_image(each.trait) || (each.trait.starts_with("variable ") && each.expected == "not set")) continue;
    names.push_back(each.trait);
    differs.evidence.push_back({each.trait, fmt::format("{} in the container; {} on the host",
                                                        shortened(each.value, 200), shortened(each.expected, 200))});
  }
  for (CheckResult& result : inside.results) result.finding.summary += " That is inside the container.";
  differs.summary = fmt::format("The container differs from its host in {}.", listed(names));
  if (!names.empty()) inside.results.push_back({.finding = std::move(differs)});
  std::erase_if(inside.traits, [](const auto& trait) { return !is_of_the_image(trait.first); });
  inside.nvlink_cluster.clear();
}

class Auditor {
 public:
  explicit Auditor(AcceptanceRun& acceptance)
      : acceptance_(acceptance),
        site_(acceptance.references.site),
        hosts_(acceptance.machines.size()),
        containers_(hosts_.size()),
        provided_(hosts_.size()) {}

  void survey_hosts() {
    gather(acceptance_, true, [&](size_t at, const node::Snapshot& snapshot) {
      hosts_[at] = node::report_on(snapshot, site_);
      acceptance_.machines[at] = machine_of(snapshot, hosts_[at], site_);
      add_provided(at, snapshot);
    });
    note_versions();
  }

  void survey_containers() {
    gather(acceptance_, false, [&](size_t at, const node::Snapshot& snapshot) {
      keep_what_is_new(containers_[at] = node::report_on(snapshot, site_), hosts_[at]);
    });
  }

  void judge(bool has_containers) {
    for (size_t at = 0; at < hosts_.size(); ++at) {
      if (hosts_[at].name.empty()) continue;
      if (!has_containers || !containers_[at].name.empty())
        acceptance_.finding_log.cover(Stage::audit, hosts_[at].name);
      note_provided(at);
    }
    for (std::vector<NodeReport>* reports : {&hosts_, &containers_})
      std::erase_if(*reports, [](const NodeReport& report) { return report.name.empty(); });
    const std::optional<NodeReport>& reference = acceptance_.references.node;
    node::judge_parity(hosts_, reference ? &*reference : nullptr, site_);
    node::judge_parity(containers_, nullptr, site_);
    for (const NodeReport& report : hosts_) judge_host(report);
    for (const NodeReport& report : containers_) {
      for (const CheckResult& result : report.results) {
        if (is_alarm(result)) acceptance_.finding_log.add_of_node(Stage::audit, report.name, result.finding);
      }
    }
    conclude();
  }

 private:
  enum class Provided { nothing, taken, unusable };

  void add_provided(size_t at, const node::Snapshot& ours) {
    const std::string path = acceptance_.pack.path_of(provided_name(ours.name));
    if (!is_regular_file(path)) return;
    const Result<node::Snapshot> theirs = read_as(ours.name, path);
    provided_[at] = theirs && !is_another_machine(ours, *theirs) ? Provided::taken : Provided::unusable;
    if (provided_[at] == Provided::taken) complete_with(hosts_[at], node::report_on(*theirs, site_));
  }

  void note_provided(size_t at) {
    const std::string& node = hosts_[at].name;
    if (provided_[at] == Provided::taken)
      acceptance_.inputs.push_back({.name = provided_name(node), .kind = "provided snapshot"});
    if (provided_[at] != Provided::unusable) return;
    acceptance_.finding_log.add_of_node(
        Stage::audit, node,
        make_finding(required_check, Status::unknown,
                     "The provider's snapshot is damaged or has other GPUs, and was not used."));
  }

  void note_versions() {
    for (const auto& [key, trait] :
         {std::pair{"chip", "GPU model"}, {"driver", "GPU driver"}, {"kernel", "kernel"}, {"cpu", "CPU model"}}) {
      std::set<std::string> values;
      for (const NodeReport& report : hosts_) {
        if (const auto value = node::trait_value(report.traits, trait)) values.emplace(*value);
      }
      if (!values.empty()) acceptance_.environment[key] = listed({values.begin(), values.end()}, 4);
    }
  }

  void judge_host(const NodeReport& report) {
    const Words& required = acceptance_.spec.audit.required;
    std::set<std::string> unmet;
    for (const CheckResult& result : report.results) {
      const Finding& finding = result.finding;
      const bool lacks_subject =
          finding.id == node::parity_id ||
          (report.gpus == 0 && node::starts_with_any(finding.id, {"gpu.", "nvlink.", "driver."}));
      const bool is_unmade = finding.status == Status::unknown ||
                             (finding.status == Status::not_applicable && lacks_subject && !result.is_waived);
      if (is_unmade && std::ranges::count(required, finding.id) > 0) unmet.insert(finding.id);
      if (finding.id == "driver.versions" && finding.status == Status::pass) matching_drivers_.insert(report.name);
      if (finding.status >= Status::pass && !result.is_waived && !finding.unmet) continue;
      // A node that did not answer every read was not audited to the end.
      const bool is_harmless = finding.status == Status::unknown && finding.id != "node.responsive";
      acceptance_.finding_log.add_of_node(Stage::audit, report.name, finding, is_harmless ? Blame::none : Blame::node);
    }
    if (!report.is_covered) {
      const Explanation& coverage = node::coverage_explanation;
      acceptance_.finding_log.add_of_node(
          Stage::audit, report.name,
          unmet_finding(coverage, Requirement::positive_evidence, std::string(coverage.title)));
    }
    if (unmet.empty()) return;
    are_all_met_ = false;
    Finding finding = make_finding(required_check, Status::unknown,
                                   fmt::format("Required, and not made: {}.", listed({unmet.begin(), unmet.end()})));
    if (report.gpus == 0) {
      finding.summary += " The node shows no GPU.";
      finding.fix = "Give the job its GPUs with gpus_per_node, or take these checks out of require.";
    } else {
      provider_.nodes.push_back(report.name);
      provider_.root_would_add.insert(report.root_would_add.begin(), report.root_would_add.end());
      provider_.checks.merge(unmet);
    }
    acceptance_.finding_log.add_of_node(Stage::audit, report.name, std::move(finding));
  }

  void conclude() {
    const Words& required = acceptance_.spec.audit.required;
    if (are_all_met_ && !required.empty() && hosts_.size() == acceptance_.machines.size()) {
      acceptance_.finding_log.add(Stage::audit,
                                  make_finding(required_check, Status::pass,
                                               fmt::format("Every required check ran: {}.", listed(required, 24))));
    }
    acceptance_.figures.audit = {required, hosts_.size(), containers_.size(), matching_drivers_.size()};
    if (!provider_.nodes.empty()) acceptance_.figures.provider = provider_;
  }

  AcceptanceRun& acceptance_;
  const node::Site& site_;
  std::vector<NodeReport> hosts_;  ///< One without a name is of a node that was not seen.
  std::vector<NodeReport> containers_;
  std::vector<Provided> provided_;
  bool are_all_met_ = true;
  ProviderRequest provider_{std::string(provider_command)};
  std::set<std::string> matching_drivers_;
};

}  // namespace

void survey(AcceptanceRun& acceptance) {
  const Spec& spec = acceptance.spec;
  Auditor auditor(acceptance);
  acceptance.runner.remark("A trial on one node, a greeting of the others, and a snapshot of each.");
  auditor.survey_hosts();
  if (!spec.audit.enabled) return;
  const bool has_containers = !spec.cluster.image.empty() && acceptance.runner.reaches_hosts();
  if (has_containers) {
    acceptance.runner.remark("The same from inside the image.");
    auditor.survey_containers();
  }
  auditor.judge(has_containers);
}

}  // namespace onpar::accept
