#include <algorithm>
#include <filesystem>

#include "accept/saved.h"
#include "accept/stages/stages.h"
#include "base/gzip.h"
#include "base/text.h"
#include "diagnose/diagnose.h"
#include "system/files.h"
#include "system/stamp.h"

namespace onpar::accept {
namespace {

/// A step time holds only for the number of nodes that it was taken on, so a workload never runs on fewer.
Result<Platform> nodes_for(const Campaign& campaign, const WorkloadSpec& work) {
  Platform nodes = platforms_of(campaign)[0];
  if (!work.nodes.empty()) nodes.clear();
  for (const std::string& name : work.nodes)
    nodes.push_back(&*std::ranges::find(campaign.machines, name, &Machine::name));
  const size_t wanted = work.node_count > 0 ? work.node_count : nodes.size();
  std::erase_if(nodes, [&](const Machine* machine) { return campaign.runner.is_lost(machine->name); });
  if (nodes.size() < wanted)
    return error("It needs {} of one platform, and {} answered.", counted(static_cast<int64_t>(wanted), "node"),
                 nodes.size());
  const std::set<std::string> failing = campaign.ledger.failing_nodes();
  std::ranges::stable_partition(nodes, [&](const Machine* machine) { return !failing.contains(machine->name); });
  nodes.resize(wanted);
  std::ranges::sort(nodes);
  return nodes;
}

Job job_of(const Spec& spec, const WorkloadSpec& work, const Platform& nodes, int64_t run) {
  Job job{.id = fmt::format("workloads/{}/run{}", work.name, run),
          .order = {.kind = Order::Kind::workload,
                    .words = work.record_arguments,
                    .environment = work.environment,
                    .directory = work.directory,
                    .home = spec.cluster.image.empty() ? spec.folder : "",
                    .gpus = nodes[0]->gpus > 0 ? nodes[0]->gpus : spec.cluster.gpus_per_node},
          .seconds = work.timeout_s,
          .tasks_per_node = work.tasks_per_node,
          .uses_mpi = true,
          .stamp = stamp_of_command(work.command, work.directory.empty() ? spec.folder : work.directory)};
  job.order.environment.insert(spec.cluster.environment.begin(), spec.cluster.environment.end());
  job.order.words.emplace_back("--");
  job.order.words.insert(job.order.words.end(), work.command.begin(), work.command.end());
  for (const Machine* machine : nodes) job.nodes.push_back(machine->name);
  return job;
}

/// Why the attempt is no recording of a whole run, if it is not.
std::optional<Finding> trouble_with(const Job& job, const Attempt& attempt) {
  for (const Reply& reply : attempt.replies) {
    const Json report = reply.report();
    const std::string failure = shortened(text_at(report, "failure"), 300);
    if (failure.empty()) continue;
    const bool has_run = report.contains("exit_code");
    Finding finding =
        finding_of(workload_bar, has_run ? Status::fail : Status::unknown,
                   fmt::format("On {}, it {}{}.", reply.node, has_run ? "" : "could not start: ", failure));
    finding.fix = fmt::format("Read its output under {} among the raw files, and run again with --resume.", job.id);
    return finding;
  }
  if (!attempt.is_open) return std::nullopt;
  Finding finding = finding_of(workload_bar, Status::unknown, "It did not run to its end, or left no recording.");
  finding.fix = not_run.fix;
  return finding;
}

/// The pack's own names stand for the raw files, wherever those are.
Result<Json> diagnosis_of(const Campaign& campaign, const WorkloadSpec& work, Words recordings) {
  diagnose::Request request = ONPAR_TRY(request_for(work, campaign.spec));
  request.run = std::move(recordings);
  std::string text = line_of(diagnose::diagnose(request, ONPAR_TRY(diagnose::gather(request))));
  const std::string quoted = line_of(campaign.pack.raw_folder());
  const std::string_view folder = std::string_view(quoted).substr(1, quoted.size() - 2);
  std::string named;
  std::string_view rest = text;
  for (size_t at = 0; (at = rest.find(folder)) != std::string_view::npos; rest.remove_prefix(at + folder.size()))
    named.append(rest.substr(0, at)) += "raw";
  return parse_json(named.append(rest));
}

/// Brings a result of another command into the ledger: its verdict as one finding, then what fails or warns in it.
void take_result(Ledger& ledger, Stage stage, Finding verdict, const Json& document) {
  constexpr int most_causes = 5;
  const std::string name = verdict.subject;
  ledger.add(stage, std::move(verdict));
  int causes = 0;
  for (Finding& finding : findings_in(document)) {
    if (finding.status > Status::warn || ++causes > most_causes) break;
    finding.subject = finding.subject.empty() ? name : fmt::format("{}: {}", name, finding.subject);
    ledger.add(stage, std::move(finding));
  }
}

Status status_of(const Json& document) {
  const std::string verdict = text_at(document, "verdict");
  return verdict == "pass" ? Status::pass : verdict == "fail" ? Status::fail : Status::unknown;
}

/// Why a run that is fast enough still proves nothing. Empty if it does.
std::string_view doubt_about(const Json& document) {
  constexpr double most_credible_ratio = 10;
  const Json& comparison = member(member(document, "diagnose"), "comparison");
  // A gradient norm may overflow in healthy FP16 training, and a loss may not.
  const auto has_diverged = [](const Finding& each) {
    return each.id == "job.loss-nan" && contains(each.summary, "'s loss ");
  };
  if (std::ranges::any_of(findings_in(document), has_diverged))
    return "But a loss stopped being a number, so these may not be the steps of real training.";
  if (!number_at(comparison, "low")) return "But it logged too few steps for an interval.";
  if (number_at(comparison, "ratio") > most_credible_ratio)
    return "But at over ten times its speed, the reference is hardly of this job.";
  return "";
}

Finding judge_workload(const WorkloadSpec& work, const Json& document, const std::string& name) {
  const bool has_reference = !work.references.empty() || work.reference_step_s;
  const bool is_compared = member(member(document, "diagnose"), "comparison").is_object();
  const Status status = status_of(document) == Status::pass && !is_compared ? Status::unknown : status_of(document);
  Finding finding = finding_of(workload_bar, status, text_at(document, "summary"));
  finding.evidence = {{name, work.reference_step_s ? fmt::format("the reference is a step of {}, typed in the spec",
                                                                 format_duration(1e3 * *work.reference_step_s))
                                                   : "the whole diagnosis"}};
  if (const std::string_view doubt = doubt_about(document); status == Status::pass && !doubt.empty()) {
    finding.status = Status::unknown;
    finding.summary = fmt::format("{} {}", finding.summary, doubt);
    finding.fix = "Read the job's output among the raw files, and mend the job or its reference.";
  }
  if (has_reference || status == Status::fail) return finding;
  finding.summary = "It has no reference to reach. " + finding.summary;
  finding.fix = "Set reference or reference_step, and run again with --resume: the recording is kept.";
  return finding;
}

/// Of the files that `load` reads its requests and its reference from.
std::string stamp_of_traffic(const Words& arguments, const std::filesystem::path& folder) {
  std::string stamp;
  for (size_t at = 0; at < arguments.size(); ++at) {
    const std::string_view flag = split(arguments[at], '=')[0];
    if (flag != "--trace" && flag != "--prompts" && flag != "--reference") continue;
    const std::string_view next = at + 1 < arguments.size() ? arguments[at + 1] : std::string_view();
    stamp += stamp_of_file(folder / after(arguments[at], "=").value_or(next));
  }
  return stamp;
}

/// The workload's finding, and its diagnosis if it has one.
std::pair<Finding, Json> run_workload(Campaign& campaign, const WorkloadSpec& work, Json& row) {
  const std::string name = fmt::format("evidence/workloads/{}.json.gz", work.name);
  const std::string path = campaign.pack.path_of(name);
  if (!campaign.runner.is_dry()) std::remove(path.c_str());
  const Result<Platform> nodes = nodes_for(campaign, work);
  if (!nodes) {
    Finding finding = finding_of(workload_bar, Status::unknown, nodes.error().message);
    finding.fix = "Bring the other nodes back, or set nodes to as many as the reference had.";
    return {finding, Json()};
  }
  Words recordings;
  for (int64_t run = 1; run <= work.runs; ++run) {
    const Job job = job_of(campaign.spec, work, *nodes, run);
    row["nodes"] = job.nodes;
    const Attempt attempt = campaign.runner.run(job);
    if (campaign.runner.is_dry()) continue;
    if (std::optional<Finding> trouble = trouble_with(job, attempt)) return {*std::move(trouble), Json()};
    for (const Reply& reply : attempt.replies)
      row["files_left_out"] = integer_at(row, "files_left_out") + integer_at(reply.report(), "left_out");
    recordings.push_back(campaign.pack.path_of("raw/" + job.id));
  }
  if (campaign.runner.is_dry()) return {};
  const Result<Json> document = diagnosis_of(campaign, work, std::move(recordings));
  const Result<void> saved =
      document ? append_to(path, deflate_gzip(json_text(*document))) : tl::unexpected(document.error());
  if (!saved)
    return {finding_of(workload_bar, Status::unknown, "It could not be judged: " + saved.error().message), Json()};
  return {judge_workload(work, *document, name), *document};
}

}  // namespace

void run_workloads(Campaign& campaign) {
  for (const WorkloadSpec& work : campaign.spec.workloads) {
    campaign.runner.remark(
        fmt::format("The workload {}. Nodes that fail an earlier stage are chosen last.", work.name));
    Json row{{"name", work.name}, {"nodes", Json::array()}, {"runs", work.runs}};
    auto [finding, document] = run_workload(campaign, work, row);
    const Json& diagnosis = member(document, "diagnose");
    row["status"] = name_of(finding.status);
    row["summary"] = finding.summary;
    row["step_ms"] = member(member(member(diagnosis, "run"), "step"), "mean_ms");
    for (const char* key : {"reference_ms", "ratio", "low", "high"})
      row[key] = member(member(diagnosis, "comparison"), key);
    row["bar"] = work.bar;
    row["reference_is_typed"] = work.reference_step_s.has_value();
    campaign.figures["workloads"].push_back(std::move(row));
    finding.subject = work.name;
    take_result(campaign.ledger, Stage::workloads, std::move(finding), document);
  }
}

void load_service(Campaign& campaign) {
  const ServiceSpec& service = campaign.spec.service;
  Job job{.id = "service/load",
          .nodes = {"here"},
          .order = {.kind = Order::Kind::measure,
                    .words = {"load", service.url, "--model", service.model},
                    .home = campaign.spec.folder},
          .seconds = service.timeout_s,
          .is_here = true,
          .stamp = stamp_of_traffic(service.arguments, campaign.spec.folder)};
  Words& words = job.order.words;
  for (const std::string& target : service.targets) words.insert(words.end(), {"--slo", target});
  words.insert(words.end(), service.arguments.begin(), service.arguments.end());
  campaign.runner.remark("The load test, from this machine.");
  const Attempt attempt = campaign.runner.run(job);
  const std::string name = attempt.replies[0].evidence();
  const Json document = attempt.is_finished() ? read_result(campaign.pack.path_of(name)).value_or(Json()) : Json();
  Finding finding = finding_of(service_targets, status_of(document), text_at(document, "summary"));
  if (document.is_null()) {
    finding.summary = "The load test gave no result.";
    finding.fix = not_run.fix;
  } else {
    finding.evidence = {{name, "the whole load test"}};
  }
  finding.subject = service.model;
  campaign.figures["service"] = {
      {"model", service.model}, {"status", name_of(finding.status)}, {"summary", finding.summary}};
  take_result(campaign.ledger, Stage::service, std::move(finding), document);
}

}  // namespace onpar::accept
