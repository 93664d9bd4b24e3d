#include "accept/accept.h"

#include <algorithm>
#include <filesystem>

#include "accept/provided.h"
#include "accept/readiness.h"
#include "accept/schedule.h"
#include "accept/stages/stages.h"
#include "base/text.h"
#include "system/files.h"

namespace onpar::accept {
namespace {

Result<void> require_among(const Words& names, const Words& nodes) {
  for (const std::string& name : names) {
    if (std::ranges::count(nodes, name) == 0) return error("{} is not among the nodes of the test", name);
  }
  return {};
}

/// Refuses a request that cannot be met on these nodes.
Result<Words> checked(Words nodes, const Request& request) {
  const Spec& spec = request.spec;
  ONPAR_TRY(about("--again", require_among(request.again, nodes)));
  for (const WorkloadSpec& work : spec.workloads) {
    ONPAR_TRY(about(work.name, require_among(work.nodes, nodes)));
    if (work.node_count > std::ssize(nodes))
      return error("{}: it needs {} nodes, and the test has {}", work.name, work.node_count, nodes.size());
  }
  if (spec.stages(nodes.size()).empty())
    return error(
        "the spec leaves only [fabric] on, which needs two nodes. For one, enable [audit], [bench] or [recipes]");
  return nodes;
}

/// The spec's nodes, or else those that the test began with.
Result<std::pair<Pack, Words>> open_pack(const Request& request, Launcher& launcher, bool is_dry) {
  const Words& named = request.spec.cluster.nodes;
  const auto first_nodes = [&]() -> Result<Words> {
    return checked(named.empty() ? ONPAR_TRY(launcher.list_nodes()) : named, request);
  };
  Pack pack = ONPAR_TRY(Pack::find(request.pack, request.engine, first_nodes));
  Words nodes = ONPAR_TRY(checked(named.empty() ? pack.nodes() : named, request));
  const Variables provided = ONPAR_TRY(read_provided(request.provided, nodes, pack));
  if (request.key && request.pack.resumes) ONPAR_TRY(require_no_strangers(pack));
  // Only now, so that a call that is refused leaves a signed pack as it was.
  if (!is_dry) {
    ONPAR_TRY(pack.claim());
    for (const std::string& node : request.again) ONPAR_TRY(set_provided_aside(node, pack));
    ONPAR_TRY(save_provided(provided, pack));
  }
  ONPAR_TRY(pack.salt_fingerprints(secrets_in(request.spec)));
  for (const std::string& node : request.again) ONPAR_TRY(pack.forget(node));
  return std::pair(std::move(pack), std::move(nodes));
}

void run_stages(AcceptanceRun& acceptance, const Words& nodes) {
  for (const std::string& node : nodes) acceptance.machines.push_back({.name = node});
  acceptance.stages = acceptance.spec.stages(nodes.size());
  acceptance.runner.begin(acceptance.stages[0]);
  if (acceptance.stages[0] != Stage::service) survey(acceptance);  // The audit is a part of it.
  for (const auto& [stage, test] : {std::pair{Stage::bench, &test_nodes},
                                    {Stage::fabric, &test_fabric},
                                    {Stage::storage, &test_storage},
                                    {Stage::recipes, &run_recipes},
                                    {Stage::workloads, &run_workloads},
                                    {Stage::service, &load_service}}) {
    if (stage == Stage::service) acceptance.runner.close();  // It needs no node.
    acceptance.runner.begin(stage);
    if (acceptance.is_due(stage)) test(acceptance);
  }
}

/// The spec is raw, since its commands and addresses may hold secrets.
Result<void> keep_spec_and_results(const Spec& spec, const References& references, const Pack& pack) {
  ONPAR_TRY(write_file(pack.path_of("raw/spec.toml"), text_without_values(spec)));
  std::error_code ignored;
  std::filesystem::remove_all(std::filesystem::path(pack.path_of(brought_name(0))).parent_path(), ignored);
  for (size_t at = 0; at < references.results.size(); ++at)
    ONPAR_TRY(append_to(pack.path_of(brought_name(at)), references.results[at].text()));
  return {};
}

void add_inputs(AcceptanceRun& acceptance) {
  const Spec& spec = acceptance.spec;
  std::vector<Input> inputs;
  for (const std::string& path : {spec.path, spec.audit.expect}) {
    if (!path.empty()) inputs.push_back({.name = path, .kind = "expectations"});
  }
  for (const std::string& path : references_of(spec))
    inputs.push_back({.name = path, .kind = "reference", .is_reference = true});
  // A certificate must not say that this run measured what it read from the pack.
  if (!acceptance.runner.earlier().empty())
    inputs.push_back({.name = std::string(journal_name), .kind = "earlier run"});
  acceptance.inputs.insert(acceptance.inputs.begin(), inputs.begin(), inputs.end());
}

}  // namespace

Result<Acceptance> run(const Request& request, Launcher& launcher) {
  const Spec& spec = request.spec;
  const References references = ONPAR_TRY(read_references(spec));
  auto [pack, nodes] = ONPAR_TRY(open_pack(request, launcher, false));
  unseal(pack);
  ONPAR_TRY(keep_spec_and_results(spec, references, pack));

  Runner runner(spec, nodes, pack, launcher, request.run_context, false);
  AcceptanceRun acceptance{spec, references, pack, runner, FindingLog(nodes)};
  acceptance.figures = {spec.name, std::string(name_of(request.engine)), spec.bar, pack.started_at()};
  run_stages(acceptance, nodes);
  add_inputs(acceptance);
  Acceptance result{.report = conclude(acceptance, launcher), .raw_folder = pack.raw_folder()};
  ONPAR_TRY(pack.record(acceptance.finding_log.failures()));
  Words given = references_of(spec);
  if (!spec.audit.expect.empty()) given.push_back(spec.audit.expect);
  result.sealed = seal(pack, Document(result.report), given, request.key ? &*request.key : nullptr);
  return result;
}

Result<Rehearsal> rehearse(const Request& request, Launcher& launcher) {
  const References references = ONPAR_TRY(read_references(request.spec));
  auto [pack, nodes] = ONPAR_TRY(open_pack(request, launcher, true));
  Runner runner(request.spec, nodes, pack, launcher, request.run_context, true);
  AcceptanceRun acceptance{request.spec, references, pack, runner, FindingLog(nodes)};
  run_stages(acceptance, nodes);
  return Rehearsal{schedule_of(request.spec, std::ssize(nodes), runner.planned()), runner.script()};
}

}  // namespace onpar::accept
