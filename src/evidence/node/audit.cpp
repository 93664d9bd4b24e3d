#include "node/audit.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <set>
#include <tuple>
#include <utility>

#include "base/parallel.h"
#include "base/text.h"
#include "node/drain.h"
#include "node/history.h"
#include "node/parity.h"
#include "node/state.h"
#include "system/files.h"

namespace onpar::node {
namespace {

constexpr size_t most_named_nodes = 8;
constexpr size_t most_threads = 16;
constexpr size_t most_evidence = 8;

NodeReport unread_node(const std::string& path, const Error& failure) {
  NodeReport report{.name = std::string(base_name(path))};
  for (const Rule& rule : all_rules()) {
    report.results.push_back({.finding = {.id = std::string(rule.id),
                                          .summary = "The node's snapshot could not be read.",
                                          .evidence = {{path, failure.message}},
                                          .fix = "Take or copy the snapshot again."}});
  }
  return report;
}

/// Frees most of a report once a later one of its node is seen, so that a year of snapshots fits in memory.
class LatestReports {
 public:
  void add(NodeReport& report) {
    const std::scoped_lock lock(mutex_);
    NodeReport*& latest = latest_.try_emplace(report.name, &report).first->second;
    NodeReport* other = &report;
    if (is_later_snapshot(*latest, report)) std::swap(latest, other);
    if (!is_later_snapshot(*other, *latest) || share_a_gpu(other->devices, latest->devices) == false) return;
    std::erase_if(other->results, [](const CheckResult& result) { return result.finding.status != Status::fail; });
    other->results.shrink_to_fit();
  }

 private:
  std::mutex mutex_;
  std::map<std::string, NodeReport*> latest_;
};

Result<std::vector<NodeReport>> judge_nodes(Sources& sources, const Site& site) {
  std::vector<NodeReport> reports(sources.nodes.size());
  std::vector<std::optional<Error>> failures(reports.size());
  std::vector<std::string> paths(reports.size());
  std::ranges::transform(sources.nodes, paths.begin(), &NodeSource::path);
  LatestReports latest;
  parallel_for(reports.size(), std::min(usable_cpus(), most_threads), [&](size_t index) {
    const bool is_named = sources.nodes[index].is_named;
    const Result<Snapshot> snapshot = load(std::move(sources.nodes[index]));
    reports[index] = snapshot ? report_on(*snapshot, site) : unread_node(paths[index], snapshot.error());
    reports[index].path = paths[index];
    latest.add(reports[index]);
    if (!snapshot && (is_named || reports.size() == 1)) failures[index] = snapshot.error();
    for (Input& input : snapshot ? std::span<Input>() : sources.inputs) {
      if (input.name != paths[index]) continue;
      input.note = after(snapshot.error().message, input.name + ": ").value_or(snapshot.error().message);
      input.left_out = true;
    }
  });
  for (const std::optional<Error>& failure : failures) {
    if (failure) return tl::unexpected(*failure);
  }
  return reports;
}

void tell_namesakes_apart(std::vector<NodeReport>& reports) {
  std::map<std::string, int> uses;
  for (const NodeReport& report : reports) ++uses[report.name];
  for (NodeReport& report : reports) {
    if (uses[report.name] > 1) report.name += fmt::format(" ({})", report.path);
  }
}

/// The nodes that share one finding.
struct Group {
  Finding finding;
  std::vector<std::string> nodes;
  std::vector<std::string> subjects;  ///< Each node's own.
  bool is_waived = false;
  const NodeReport* last_node = nullptr;
};

std::string subject_of(const Group& group) {
  const bool is_same_everywhere =
      std::ranges::count(group.subjects, group.subjects.front()) == std::ssize(group.subjects);
  if (is_same_everywhere)
    return node_list(group.nodes) + (group.subjects.front().empty() ? "" : ": " + group.subjects.front());
  if (group.nodes.size() > most_named_nodes) return node_list(group.nodes);
  std::vector<std::string> parts(group.nodes.size());
  std::ranges::transform(
      group.nodes, group.subjects, parts.begin(),
      [](const std::string& node, const std::string& subject) { return fmt::format("{}: {}", node, subject); });
  return join(parts, "; ");
}

/// Nodes differ alike only if the values agree too.
std::string likeness_of(const Finding& finding) {
  std::string text = finding.summary;
  for (const Evidence& item : finding.id == parity_id ? finding.evidence : std::vector<Evidence>()) text += item.text;
  return text;
}

void add_subject(Group& group, const NodeReport& report, const Finding& finding, bool is_only_node) {
  if (std::exchange(group.last_node, &report) != &report) {
    group.nodes.push_back(report.name);
    group.subjects.push_back(finding.subject);
    return;
  }
  group.subjects.back() += ", " + finding.subject;
  if (!is_only_node) return;
  group.finding.subject = group.subjects.back();
  if (!finding.evidence.empty()) group.finding.evidence.push_back(finding.evidence[0]);
}

void add_evidence_of_node(Group& group, const NodeReport& report, const Finding& finding) {
  for (const Evidence& item : finding.evidence) {
    if (group.finding.evidence.size() < most_evidence)
      group.finding.evidence.push_back({fmt::format("{}: {}", report.name, item.source), item.text});
  }
}

std::vector<Group> groups_of(const std::vector<NodeReport>& reports) {
  std::vector<Group> groups;
  std::map<std::tuple<std::string_view, Status, std::string>, size_t> index_of;
  for (const NodeReport& report : reports) {
    for (const CheckResult& result : report.results) {
      const Finding& finding = result.finding;
      const auto [place, is_new] =
          index_of.try_emplace({finding.id, finding.status, likeness_of(finding)}, groups.size());
      if (is_new) groups.push_back({.finding = finding, .is_waived = result.is_waived});
      Group& group = groups[place->second];
      if (finding.unmet) group.finding.unmet = finding.unmet;
      add_subject(group, report, finding, reports.size() == 1);
      if (reports.size() == 1 || finding.id == parity_id) continue;
      if (is_new) group.finding.evidence.clear();
      if (is_new || is_alarm(finding.status)) add_evidence_of_node(group, report, finding);
    }
  }
  return groups;
}

std::vector<Finding> findings_of(const std::vector<Group>& groups, size_t node_count) {
  std::vector<Finding> findings;
  for (const Group& group : groups) {
    const bool is_parity = group.finding.id == parity_id && group.finding.status == Status::warn;
    if (is_parity && group.nodes.size() <= most_named_nodes) {
      for (const std::string& node : group.nodes) findings.emplace_back(group.finding).subject = node;
    } else {
      findings.emplace_back(group.finding).subject = node_count == 1 ? group.finding.subject : subject_of(group);
    }
  }
  return findings;
}

std::vector<std::string> ids_with(const NodeReport& report, Status status) {
  std::vector<std::string> ids;
  for (const CheckResult& result : report.results) {
    if (result.finding.status == status && std::ranges::count(ids, result.finding.id) == 0)
      ids.push_back(result.finding.id);
  }
  return ids;
}

std::vector<LayerCounts> count_by_layer(const std::vector<Finding>& findings) {
  std::map<std::string_view, Status> worst;
  for (const Finding& finding : findings) {
    Status& status = worst.try_emplace(finding.id, finding.status).first->second;
    status = std::min(status, finding.status);
  }
  std::vector<LayerCounts> layers;
  const auto count = [&](std::string_view name, std::string_view id) {
    if (layers.empty() || layers.back().name != name) layers.push_back({std::string(name)});
    LayerCounts& layer = layers.back();
    ++*std::array{&layer.fail, &layer.warn, &layer.unknown, &layer.pass, &layer.not_applicable}.at(
        static_cast<size_t>(worst[id]));
  };
  for (const Rule& rule : all_rules()) count(name_of(rule.layer), rule.id);
  count("parity", parity_id);
  for (const Explanation& explanation : history_explanations) {
    if (worst.contains(explanation.id)) count("history", explanation.id);
  }
  return layers;
}

std::vector<ShellFix> fixes_of(const std::vector<NodeReport>& reports) {
  std::map<std::pair<std::string, std::string>, size_t> index_of;
  std::vector<ShellFix> fixes;
  for (const NodeReport& report : reports) {
    for (const CheckResult& result : report.results) {
      std::vector<std::string> apply;
      std::vector<std::string> undo;
      for (const Remedy& remedy : result.remedies) {
        if (std::ranges::count(apply, remedy.apply) > 0) continue;
        apply.push_back(remedy.apply);
        if (!remedy.undo.empty()) undo.push_back(remedy.undo);
      }
      if (apply.empty()) continue;
      const auto [place, is_new] = index_of.try_emplace({join(apply, "\n"), join(undo, "\n")}, fixes.size());
      if (is_new) fixes.push_back({result.finding.id, result.finding.summary, {}, std::move(apply), std::move(undo)});
      fixes[place->second].nodes.push_back(report.name);
    }
  }
  return fixes;
}

/// Marks the required checks that were not made, and gives their ids. A check on GPUs has not been made on a node that
/// shows none, whatever became of them.
std::vector<std::string> mark_unmet(const std::vector<std::string>& required, std::vector<NodeReport>& reports) {
  std::vector<std::string> ids;
  for (const std::string& id : required) {
    for (NodeReport& report : reports) {
      const bool needs_a_subject =
          id == parity_id || (report.gpus == 0 && starts_with_any(id, {"gpu.", "nvlink.", "driver."}));
      for (CheckResult& result : report.results) {
        const Status status = result.finding.status;
        const bool is_unmade =
            status == Status::unknown || (status == Status::not_applicable && needs_a_subject && !result.is_waived);
        if (result.finding.id != id || !is_unmade) continue;
        result.finding.unmet = Requirement::positive_evidence;
        if (std::ranges::count(ids, id) == 0) ids.push_back(id);
      }
    }
  }
  return ids;
}

/// Most faults of a GPU show only in the kernel log, so one that the kernel refused is evidence left out.
void mark_refused_logs(std::vector<NodeReport>& reports, const Site& site) {
  for (NodeReport& report : reports) {
    if (report.gpus.value_or(0) == 0 || std::ranges::count(report.root_would_add, "the kernel log") == 0) continue;
    for (CheckResult& result : report.results) {
      Finding& finding = result.finding;
      if (finding.id != "gpu.xid" || finding.status != Status::unknown || finding.unmet) continue;
      finding.unmet = Requirement::complete_evidence;
      finding.subject = "kernel log";
      apply_waivers(site, report.name, result);
    }
  }
}

/// Adds node.coverage if it is due, and says so in a sentence.
std::string check_coverage(const std::vector<NodeReport>& reports, std::vector<Finding>& findings) {
  std::vector<std::string> names;
  for (const NodeReport& report : reports) {
    if (!report.is_covered) names.push_back(report.name);
  }
  if (names.empty()) return "";
  Finding& finding = findings.emplace_back(
      unmet_finding(coverage_explanation, Requirement::positive_evidence, std::string(coverage_explanation.title)));
  if (reports.size() == 1) return " " + finding.summary;
  finding.subject = node_list(names);
  return fmt::format(" No GPU, link or port could be checked on {}.", finding.subject);
}

/// The other reasons why a pass is withheld, each in a sentence.
std::string reservations(const Outcome& outcome, const std::vector<std::string>& unmet_ids) {
  std::vector<std::string> open;
  for (const Finding& finding : outcome.findings) {
    const bool is_told = finding.id == coverage_explanation.id || std::ranges::count(unmet_ids, finding.id) > 0;
    if (finding.unmet && !is_told && std::ranges::count(open, finding.id) == 0) open.push_back(finding.id);
  }
  std::string text = open.empty() ? "" : fmt::format(" Left open: {}.", listed(open));
  if (std::ranges::any_of(outcome.inputs, &Input::left_out)) text += " Not every file could be read.";
  if (!unmet_ids.empty()) text += fmt::format(" Required, and not made: {}.", listed(unmet_ids));
  return text;
}

/// The versions that every node shares.
Environment environment_of(const std::vector<NodeReport>& reports) {
  Environment environment;
  for (const auto& [key, trait] : {std::pair{"chip", "GPU model"},
                                   {"driver", "GPU driver"},
                                   {"kernel", "kernel"},
                                   {"cpu", "CPU model"},
                                   {"nccl", "libnccl"}}) {
    const std::optional<std::string_view> value = trait_value(reports.front().traits, trait);
    const auto is_shared = [&, name = trait](const NodeReport& report) {
      return trait_value(report.traits, name) == value;
    };
    if (value && std::ranges::all_of(reports, is_shared)) environment[key] = *value;
  }
  return environment;
}

std::string summary_of(const Figures& figures, int64_t waived) {
  const auto total = [&](int64_t LayerCounts::* count) {
    int64_t sum = 0;
    for (const LayerCounts& layer : figures.layers) sum += layer.*count;
    return sum;
  };
  const std::vector<NodeFigures>& nodes = figures.nodes;
  const auto failing = std::ranges::count_if(nodes, [](const NodeFigures& node) { return !node.fail.empty(); });
  const std::string where = nodes.size() == 1 ? nodes.front().name
                                              : counted(std::ssize(nodes), "node") +
                                                    (failing > 0 ? fmt::format(", {} failing", failing) : "");
  return fmt::format("{}: {} failed, {} warned, {} passed and {} not checked{}.", where,
                     counted(total(&LayerCounts::fail), "check"), total(&LayerCounts::warn), total(&LayerCounts::pass),
                     total(&LayerCounts::unknown),
                     waived > 0 ? fmt::format("; {} waived", counted(waived, "finding")) : "");
}

}  // namespace

std::string node_list(const std::vector<std::string>& names) {
  if (names.size() <= most_named_nodes) return listed(names);
  std::map<std::pair<std::string, size_t>, std::set<int64_t>> numbers;  // By prefix and number of digits.
  std::vector<std::string> parts;
  for (const std::string& name : names) {
    const size_t start = name.find_last_not_of("0123456789") + 1;
    const std::optional<int64_t> number = parse_integer(name.substr(start));
    if (number) numbers[{name.substr(0, start), name.size() - start}].insert(*number);
    if (!number) parts.push_back(name);
  }
  for (const auto& [kind, set] : numbers) {
    std::vector<std::string> ranges;
    for (auto first = set.begin(); first != set.end();) {
      auto last = first;
      while (std::next(last) != set.end() && *std::next(last) - 1 == *last) ++last;
      ranges.push_back(fmt::format("{:0{}}", *first, kind.second) +
                       (last == first ? "" : fmt::format("-{:0{}}", *last, kind.second)));
      first = std::next(last);
    }
    parts.push_back(set.size() == 1 ? kind.first + ranges.front()
                                    : fmt::format("{}[{}]", kind.first, join(ranges, ",")));
  }
  return fmt::format("{}: {}", counted(std::ssize(names), "node"), shortened(join(parts, ","), 400));
}

Result<Report<Figures>> audit(Sources sources, AuditOptions options) {
  if (sources.nodes.empty()) return error("there is no node to audit");
  for (const std::string& id : options.required) ONPAR_TRY(about("--require", require_known_check(id)));
  std::optional<NodeReport> reference;
  if (options.reference) {
    reference = report_on(*options.reference, options.site);
    if (options.site.power_profiles.empty())
      options.site.power_profiles = trait_value(reference->traits, "power profiles").value_or("");
    if (options.site.vboost.empty()) options.site.vboost = trait_value(reference->traits, "vboost").value_or("");
  }
  std::vector<NodeReport> reports = ONPAR_TRY(judge_nodes(sources, options.site));
  std::vector<NodeChange> changes = fold_history(reports, options.site);
  tell_namesakes_apart(reports);
  judge_parity(reports, reference ? &*reference : nullptr, options.site);
  const std::vector<std::string> unmet_ids = mark_unmet(options.required, reports);
  mark_refused_logs(reports, options.site);
  const std::vector<Group> groups = groups_of(reports);
  Outcome outcome{
      .command = "audit", .findings = findings_of(groups, reports.size()), .inputs = std::move(sources.inputs)};

  Figures figures{.layers = count_by_layer(outcome.findings),
                  .required = options.required,
                  .unmet = unmet_ids,
                  .fixes = fixes_of(reports),
                  .drain = nodes_to_drain(reports),
                  .changes = std::move(changes)};
  std::vector<const Traits*> settings;
  if (reference) figures.reference = reference->name;
  for (const NodeReport& report : reports) {
    figures.nodes.push_back({report.name,
                             report.cpus,
                             report.gpus,
                             report.chip,
                             report.platform,
                             report.taken_at,
                             ids_with(report, Status::fail),
                             ids_with(report, Status::warn),
                             ids_with(report, Status::unknown),
                             report.snapshots,
                             {},
                             report.devices});
    settings.push_back(&report.traits);
    figures.root_would_add.insert(report.root_would_add.begin(), report.root_would_add.end());
  }
  store_settings(settings, figures);
  outcome.summary = summary_of(figures, std::ranges::count(groups, true, &Group::is_waived));
  if (const int64_t most = std::ranges::max(figures.nodes, {}, &NodeFigures::snapshots).snapshots; most > 1)
    outcome.summary +=
        fmt::format(" That is by the last of {}{} snapshots.", figures.nodes.size() > 1 ? "up to " : "", most);
  outcome.summary += check_coverage(reports, outcome.findings);
  outcome.summary += reservations(outcome, unmet_ids);
  outcome.verdict = overall_verdict(Verdict::pass, outcome.findings, outcome.inputs);
  return make_report(std::move(outcome), environment_of(reports), std::move(figures));
}

}  // namespace onpar::node
