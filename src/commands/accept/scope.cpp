// What a result does not speak for: tests that the spec leaves out, and parts that this run did not measure.
#include <algorithm>

#include "accept/stages/stages.h"
#include "base/text.h"
#include "node/audit.h"

namespace onpar::accept {
namespace {

/// Of a stage that ran.
void add_omissions(Stage stage, const AcceptanceRun& acceptance, std::vector<Untested>& rows) {
  const Spec& spec = acceptance.spec;
  const auto add = [&](bool is_left_out, std::string what, const char* why) {
    if (is_left_out) rows.push_back({std::string(name_of(stage)), std::move(what), why});
  };
  if (stage == Stage::audit) {
    for (const std::string& id : AuditSpec().required) {
      add(acceptance.figures.unmade.contains(id) && std::ranges::count(spec.audit.required, id) == 0, id,
          "it could not run, and the spec does not require it");
    }
  } else if (stage == Stage::bench) {
    const Words& tests = spec.bench.settings.selectors;
    add(!tests.empty(), "bench beyond " + join(tests, " + "), "the spec names its tests");
    add(spec.bench.chooses_gpus, "GPUs outside --devices", "the spec chooses the GPUs");
  } else if (stage == Stage::fabric) {
    add(!spec.fabric.rails, "each rail alone", "switched off in the spec");
    add(acceptance.has_untested_network, "a network beside NVLink", "the nodes are of one rack, and have no RDMA port");
  } else if (stage == Stage::storage) {
    add(!spec.storage.least_read, "read speed", "the spec sets no target");
    add(!spec.storage.least_write, "write speed", "the spec sets no target");
    add(!spec.storage.restore_within_s, "restore time", "the spec sets no target");
  } else if (stage == Stage::recipes) {
    add(spec.recipes.on_cpu, "the recipes on GPUs", "the spec runs them on the CPU");
    for (const RecipeFigures& row : acceptance.figures.recipes)
      add(row.status == Status::unknown, "the speed of " + row.name, "it has no figure to reach that can decide");
  }
}

std::string why_not_run(Stage stage, const AcceptanceRun& acceptance) {
  const Spec& spec = acceptance.spec;
  if (stage == Stage::recipes && spec.recipes.enabled) return acceptance.why_no_recipes;
  if (stage == Stage::fabric && spec.fabric.enabled) return "there is only one node";
  return stage < Stage::storage ? "switched off in the spec" : "not in the spec";
}

std::string when_text(const std::string& first, const std::string& last) {
  if (last.empty()) return "at no known time";
  return first == last || first.empty() ? "at " + last : fmt::format("from {} to {}", first, last);
}

}  // namespace

Words nodes_left_idle(const AcceptanceRun& acceptance) {
  if (acceptance.stages[0] <= Stage::recipes) return {};  // These test every node.
  std::set<std::string_view> used;
  for (const WorkloadFigures& work : acceptance.figures.workloads) used.insert(work.nodes.begin(), work.nodes.end());
  Words idle;
  for (const Machine& machine : acceptance.machines) {
    if (!used.contains(machine.name)) idle.push_back(machine.name);
  }
  return idle;
}

std::vector<Untested> untested_of(const AcceptanceRun& acceptance) {
  std::vector<Untested> rows;
  for (const Stage stage : all_stages) {
    const std::string name(name_of(stage));
    if (acceptance.is_due(stage)) {
      add_omissions(stage, acceptance, rows);
    } else {
      rows.push_back({name, name, why_not_run(stage, acceptance)});
    }
  }
  if (const Words idle = nodes_left_idle(acceptance); !idle.empty() && acceptance.is_due(Stage::workloads))
    rows.push_back({std::string(name_of(Stage::workloads)), node::node_list(idle), "no stage ran there"});
  return rows;
}

Finding resumed_finding(const std::vector<EarlierPart>& parts) {
  Finding finding = make_finding(resumed, Status::warn, "");
  Words names;
  std::set<std::string> times;
  for (const EarlierPart& part : parts) {
    names.push_back(part.name);
    times.insert({part.first_at, part.last_at});
    const std::string where =
        part.nodes.empty() ? "" : " on " + node::node_list({part.nodes.begin(), part.nodes.end()});
    finding.evidence.push_back(
        {std::string(journal_name), fmt::format("{}: {}{}, {}", part.name, counted(part.jobs, "job"), where,
                                                when_text(part.first_at, part.last_at))});
  }
  finding.summary = fmt::format("Kept from an earlier run, and measured {}: {}.",
                                when_text(*times.begin(), *times.rbegin()), listed(names));
  return finding;
}

}  // namespace onpar::accept
