#include <algorithm>
#include <csignal>
#include <filesystem>

#include "accept/stages/stages.h"
#include "base/gzip.h"
#include "base/text.h"
#include "diagnose/figures.h"
#include "load/figures.h"
#include "system/files.h"
#include "system/fingerprint.h"

namespace onpar::accept {
namespace {

/// A step time holds only for the number of nodes that it was taken on, so a workload never runs on fewer.
Result<Platform> nodes_for(const AcceptanceRun& acceptance, const WorkloadSpec& work) {
  Platform nodes = platforms_of(acceptance)[0];
  if (!work.nodes.empty()) nodes.clear();
  for (const std::string& name : work.nodes)
    nodes.push_back(&*std::ranges::find(acceptance.machines, name, &Machine::name));
  const size_t wanted = work.node_count > 0 ? work.node_count : nodes.size();
  std::erase_if(nodes, [&](const Machine* machine) { return acceptance.runner.is_lost(machine->name); });
  if (nodes.size() < wanted)
    return error("It needs {} of one platform, and {} answered.", counted(static_cast<int64_t>(wanted), "node"),
                 nodes.size());
  const std::set<std::string> failing = acceptance.finding_log.failing_nodes();
  std::ranges::stable_partition(nodes, [&](const Machine* machine) { return !failing.contains(machine->name); });
  nodes.resize(wanted);
  std::ranges::sort(nodes);
  return nodes;
}

int64_t gpus_on_each(const Spec& spec, const Platform& nodes) {
  return nodes[0]->gpus > 0 ? nodes[0]->gpus : spec.cluster.gpus_per_node;
}

Job job_of(const Spec& spec, const WorkloadSpec& work, const Platform& nodes, int64_t run) {
  Words words = work.record_arguments;
  words.emplace_back("--");
  words.insert(words.end(), work.command.begin(), work.command.end());
  Job job{.id = fmt::format("workloads/{}/run{}", work.name, run),
          .task_spec = {.work = WorkloadTask{words, gpus_on_each(spec, nodes)},
                        .environment = work.environment,
                        .directory = work.directory,
                        .home = spec.cluster.image.empty() ? spec.folder : ""},
          .seconds = work.timeout_s,
          .tasks_per_node = work.tasks_per_node,
          .uses_mpi = true,
          .stamp = command_fingerprint(work.command, work.directory.empty() ? spec.folder : work.directory)};
  job.task_spec.environment.insert(spec.cluster.environment.begin(), spec.cluster.environment.end());
  for (const Machine* machine : nodes) job.nodes.push_back(machine->name);
  return job;
}

/// By a signal that asks a job to stop, where a crash or the OOM killer sends another.
bool was_asked_to_end(const Reply& reply) {
  const int code = reply.report.exit_code.value_or(0);
  return !reply.report.timed_out && (code == 128 + SIGHUP || code == 128 + SIGINT || code == 128 + SIGTERM);
}

/// The tasks whose program ran, and did not end well. Those that were asked to end come last, since a launcher does
/// that to the partners of a task that failed.
std::vector<Reply> bad_ends_of(std::vector<Reply> ends) {
  std::erase_if(ends, [](const Reply& end) { return end.report.failure.empty() || !end.report.exit_code; });
  std::ranges::stable_partition(ends, std::not_fn(was_asked_to_end));
  return ends;
}

/// For an attempt that left no whole run, though no task's program failed.
Finding unfinished_workload(const Job& job, const Attempt& attempt) {
  Finding finding =
      unmet_finding(workload_bar, Requirement::positive_evidence, "It did not run to its end, or left no recording.");
  finding.fix = not_run.fix;
  for (const Reply& reply : attempt.replies) {
    const std::string failure = shortened(reply.report.failure, 300);
    if (failure.empty()) continue;
    finding.summary = fmt::format("On {}, it could not start: {}.", reply.node, failure);
    finding.fix = fmt::format("Read its output under {} among the raw files, and run again with --resume.", job.id);
    break;
  }
  return finding;
}

/// What a workload or the service comes to.
struct Judged {
  Finding verdict;
  std::vector<Finding> causes;  ///< The gravest first.
};

using Diagnosis = Report<diagnose::Figures>;

/// The log may tell why the job ended. The exit codes and the timeout, which only the tasks saw, overrule a kinder
/// tale.
Judged judge_bad_end(const Job& job, const std::vector<Reply>& ends, std::vector<Finding> told) {
  constexpr std::string_view job_failed = "job.failed";
  std::erase_if(told,
                [&](const Finding& finding) { return finding.id != job_failed || finding.subject == "reference"; });
  const Reply& first = ends[0];
  const auto is_alike = [&](const Reply& end) {
    return !end.report.timed_out && end.report.exit_code == first.report.exit_code;
  };
  const bool log_tells_of_failure = !told.empty() && told[0].status == Status::fail;
  const bool log_tells_of_a_stop =
      !told.empty() && told[0].status == Status::warn && std::ranges::all_of(ends, is_alike);
  const bool has_failed = log_tells_of_failure || !(was_asked_to_end(first) || log_tells_of_a_stop);

  const std::string what = fmt::format("On {}, it {}.", first.node, shortened(first.report.failure, 300));
  Finding verdict = make_finding(workload_bar, has_failed ? Status::fail : Status::unknown,
                                 has_failed ? what : what + " It was stopped from outside, before its end.");
  verdict.fix = fmt::format("Read its output under {} among the raw files, and run again with --resume.", job.id);
  const Status status = has_failed ? Status::fail : Status::warn;
  if (told.empty() || told[0].status != status) {
    told = {{.id = std::string(job_failed),
             .status = status,
             .summary = what,
             .evidence = {{std::string(journal_name), job.id}},
             .fix = verdict.fix}};
  }
  return {std::move(verdict), std::move(told)};
}

/// The pack's own names stand for the raw files, wherever those are.
Result<Diagnosis> diagnosis_of(const AcceptanceRun& acceptance, const WorkloadSpec& work, Words recordings,
                               int64_t gpus) {
  diagnose::Request request = request_for(work, acceptance.spec);
  request.run = std::move(recordings);
  request.folder_alias = {acceptance.pack.raw_folder(), "raw"};
  // Or a job that does not say would be taken to have as many as its reference.
  if ((request.reference_gpus || work.is_against_published) && gpus > 0) request.allocated_gpus = gpus;
  return diagnose::diagnose(request);
}

/// The verdict, each cause that forbids a pass, and the first few others that fail or warn.
void take_result(FindingLog& finding_log, Stage stage, const std::string& name, Judged judged) {
  constexpr int most_causes = 5;
  judged.verdict.subject = name;
  finding_log.add(stage, std::move(judged.verdict));
  int causes = 0;
  for (Finding& finding : judged.causes) {
    const bool is_shown = finding.status <= Status::warn && ++causes <= most_causes;
    if (!is_shown && !finding.unmet && finding.id != "job.failed") continue;
    if (finding.id == "job.other-work" && finding.variant == "batch")
      finding.fix = "Set batch and reference_batch for the workload, and run again with --resume.";
    if (finding.id == "reference.not-exact")
      finding.fix = "Say what its log does not under setup, or run it as onpar references lists it, and use --resume.";
    finding.subject = finding.subject.empty() ? name : fmt::format("{}: {}", name, finding.subject);
    finding_log.add(stage, std::move(finding));
  }
}

/// Withdraws the pass of a run that is fast enough, and still proves nothing.
void question_pass(Finding& pass, const diagnose::ComparisonFigures& comparison, const std::vector<Finding>& findings) {
  constexpr double most_credible_ratio = 10;
  const auto withdraw = [&](Requirement unmet, std::string_view why) {
    pass.unmet = unmet;
    pass.status = Status::unknown;
    pass.summary = fmt::format("{} But {}.", pass.summary, why);
    pass.fix = "Read the job's output among the raw files, and fix the job or its reference.";
  };
  // A gradient norm may overflow in healthy FP16 training, and a loss may not.
  const auto has_diverged = [](const Finding& each) { return each.id == "job.loss-nan" && each.variant == "loss"; };
  if (std::ranges::any_of(findings, has_diverged))
    return withdraw(Requirement::same_work,
                    "a loss stopped being a number, so these may not be the steps of real training");
  if (!comparison.low) return withdraw(Requirement::enough_samples, "it logged too few steps for an interval");
  if (comparison.ratio > most_credible_ratio)
    withdraw(Requirement::same_work, "at over ten times its speed, the reference is hardly of this job");
}

Finding judge_workload(const WorkloadSpec& work, const Diagnosis& diagnosis, const std::string& name) {
  const Verdict verdict = diagnosis.outcome.verdict;
  const Status status =
      verdict == Verdict::pass && !diagnosis.figures.comparison ? Status::unknown : status_of(verdict);
  Finding finding = make_finding(workload_bar, status, diagnosis.outcome.summary);
  finding.evidence = {{name, work.reference_step_s ? fmt::format("the reference is a step of {}, typed in the spec",
                                                                 format_duration(1e3 * *work.reference_step_s))
                                                   : "the whole diagnosis"}};
  if (status == Status::pass) question_pass(finding, *diagnosis.figures.comparison, diagnosis.outcome.findings);
  if (work.has_reference() || status == Status::fail) return finding;
  finding.summary = "It has no reference to reach. " + finding.summary;
  finding.fix = "Set reference or reference_step, and run again with --resume: the recording is kept.";
  return finding;
}

/// Of the files that `load` reads its requests and its reference from.
std::string traffic_fingerprint(const Words& arguments, const std::filesystem::path& folder) {
  std::string stamp;
  for (const auto& [flag, value] : flags_in(arguments)) {
    if (flag == "--trace" || flag == "--prompts" || flag == "--reference") stamp += file_fingerprint(folder / value);
  }
  return stamp;
}

/// A pod returns only a few MiB, and the file that stayed behind may be the log that tells how the job ended.
void note_files_left_out(Judged& judged, int64_t count) {
  if (count == 0) return;
  Finding gap = unmet_finding(evidence_left_out, Requirement::complete_evidence,
                              fmt::format("{} of its recording or output did not come back.", counted(count, "file")));
  gap.fix =
      "A task may return 1 GiB, and a pod 6 MiB. Write less under {output}, or record less with record_arguments.";
  if (judged.verdict.status == Status::pass) {
    judged.verdict.status = Status::unknown;
    judged.verdict.summary += " But " + gap.summary;
    judged.verdict.fix = gap.fix;
  }
  judged.causes.push_back(std::move(gap));
}

void take_figures(const WorkloadSpec& work, const diagnose::Figures& figures, WorkloadFigures& row) {
  if (figures.run && figures.run->step) row.step_ms = figures.run->step->mean_ms;
  row.work = figures.work;
  row.published = figures.published;
  const std::optional<diagnose::ComparisonFigures>& comparison = figures.comparison;
  if (!comparison) return;
  std::tie(row.ratio, row.low, row.high) = std::tie(comparison->ratio, comparison->low, comparison->high);
  // The comparison's is scaled to the run's batch, and a certificate must give the step that was typed.
  if (comparison->gap)
    row.reference_ms = work.reference_step_s ? 1e3 * *work.reference_step_s : comparison->gap->reference_ms;
}

Judged run_workload(AcceptanceRun& acceptance, const WorkloadSpec& work, WorkloadFigures& row) {
  const std::string name = fmt::format("evidence/workloads/{}.json.gz", work.name);
  const std::string path = acceptance.pack.path_of(name);
  if (!acceptance.runner.is_dry()) std::remove(path.c_str());
  const Result<Platform> nodes = nodes_for(acceptance, work);
  if (!nodes) {
    Finding finding = unmet_finding(workload_bar, Requirement::same_work, nodes.error().message);
    finding.fix = "Bring the other nodes back, or set nodes to as many as the reference had.";
    return {finding};
  }
  const int64_t gpus = std::ssize(*nodes) * gpus_on_each(acceptance.spec, *nodes);
  Words recordings;
  for (int64_t run = 1; run <= work.runs; ++run) {
    const Job job = job_of(acceptance.spec, work, *nodes, run);
    row.nodes = job.nodes;
    const Attempt attempt = acceptance.runner.run(job);
    if (acceptance.runner.is_dry()) continue;
    recordings.push_back(acceptance.pack.path_of("raw/" + job.id));
    if (const std::vector<Reply> ends = bad_ends_of(attempt.replies); !ends.empty()) {
      const Result<Diagnosis> diagnosis = diagnosis_of(acceptance, work, {recordings.back()}, gpus);
      return judge_bad_end(job, ends, diagnosis ? diagnosis->outcome.findings : std::vector<Finding>());
    }
    if (attempt.is_open) return {unfinished_workload(job, attempt)};
    for (const Reply& reply : attempt.replies)
      row.files_left_out =
          row.files_left_out.value_or(0) + std::clamp<int64_t>(reply.report.files_left_out, 0, INT32_MAX);
  }
  if (acceptance.runner.is_dry()) return {};
  const Result<Diagnosis> diagnosis = diagnosis_of(acceptance, work, std::move(recordings), gpus);
  const Result<void> saved =
      diagnosis ? append_to(path, deflate_gzip(Document(*diagnosis).text())) : tl::unexpected(diagnosis.error());
  if (!saved) return {make_finding(workload_bar, Status::unknown, "It could not be judged: " + saved.error().message)};
  take_figures(work, diagnosis->figures, row);
  Judged judged{judge_workload(work, *diagnosis, name), findings_and_gaps(diagnosis->outcome)};
  note_files_left_out(judged, row.files_left_out.value_or(0));
  return judged;
}

std::string why_it_missed(const Judged& judged) {
  const auto cost_of = [](const Finding& cause) {
    const bool is_cause = cause.status <= Status::warn && cause.cost && cause.cost->basis != Cost::Basis::published;
    return is_cause ? cause.cost->ms_per_step.value_or(0) : 0;
  };
  const auto costliest = std::ranges::max_element(judged.causes, {}, cost_of);
  if (judged.verdict.status != Status::fail || costliest == judged.causes.end() || cost_of(*costliest) <= 0) return "";
  return fmt::format("Most goes to {}, {} a step: {}", costliest->id, format_duration(cost_of(*costliest)),
                     costliest->summary);
}

Finding judge_service(const ServiceSpec& service, const Outcome& outcome, const std::string& name) {
  // A resumed pack may hold a result of 0.1.0, which claims a bar even if it had none.
  const OrderedMap<std::string_view> flags = flags_in(service.arguments);
  const bool was_given_one =
      !service.targets.empty() || flags.find("--slo") != nullptr || flags.find("--reference") != nullptr;
  if (outcome.verdict == Verdict::pass && !(outcome.has_bar && was_given_one)) {
    Finding finding =
        unmet_finding(no_target, Requirement::positive_evidence, "It has no target to reach. " + outcome.summary);
    finding.fix = "Set slo under [service], and run again with --resume.";
    return finding;
  }
  Finding finding = make_finding(service_targets, status_of(outcome.verdict), outcome.summary);
  finding.evidence = {{name, "the whole load test"}};
  return finding;
}

}  // namespace

void run_workloads(AcceptanceRun& acceptance) {
  for (const WorkloadSpec& work : acceptance.spec.workloads) {
    acceptance.runner.remark(
        fmt::format("The workload {}. Nodes that fail an earlier stage are chosen last.", work.name));
    WorkloadFigures& row = acceptance.figures.workloads.emplace_back(
        WorkloadFigures{.name = work.name,
                        .runs = work.runs,
                        .bar = work.bar,
                        .reference_is_typed = work.reference_step_s.has_value(),
                        .reference_batch = work.reference_batch,
                        .reference_gpus = work.reference_gpus,
                        .batch = work.batch,
                        .gpus = work.gpus});
    Judged judged = run_workload(acceptance, work, row);
    row.status = judged.verdict.status;
    row.summary = judged.verdict.summary;
    row.why = why_it_missed(judged);
    if (!row.why.empty()) judged.verdict.summary += " " + row.why;
    take_result(acceptance.finding_log, Stage::workloads, work.name, std::move(judged));
  }
}

void load_service(AcceptanceRun& acceptance) {
  const ServiceSpec& service = acceptance.spec.service;
  Words words{"load", service.url, "--model", service.model};
  for (const std::string& target : service.targets) words.insert(words.end(), {"--slo", target});
  words.insert(words.end(), service.arguments.begin(), service.arguments.end());
  acceptance.runner.remark("The load test, from this machine.");
  const Attempt attempt =
      acceptance.runner.run(Job{.id = "service/load",
                                .nodes = {"here"},
                                .task_spec = {.work = MeasureTask{std::move(words)}, .home = acceptance.spec.folder},
                                .seconds = service.timeout_s,
                                .is_here = true,
                                .stamp = traffic_fingerprint(service.arguments, acceptance.spec.folder)});
  const std::string name = attempt.replies[0].evidence();
  const auto load =
      attempt.is_finished() ? read_report<load::Figures>(acceptance.pack.path_of(name), "load") : std::nullopt;
  Judged judged{make_finding(service_targets, Status::unknown, "The load test gave no result.")};
  judged.verdict.fix = not_run.fix;
  if (load) judged = {judge_service(service, load->outcome, name), findings_and_gaps(load->outcome)};
  acceptance.figures.service = {load ? join(load->figures.model.served, ", ") : "", service.model,
                                judged.verdict.status, judged.verdict.summary};
  take_result(acceptance.finding_log, Stage::service, service.model, std::move(judged));
}

}  // namespace onpar::accept
