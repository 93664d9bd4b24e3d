#include "bench/judge.h"

#include <algorithm>

#include "base/text.h"
#include "bench/explanations.h"
#include "fabric/fabric.h"
#include "fabric/run_rules.h"
#include "workers/placement.h"

namespace onpar::bench {
namespace {

void append(std::vector<Finding>& findings, std::vector<Finding> more) {
  std::ranges::move(more, std::back_inserter(findings));
}

/// Something that was asked for and has neither a figure nor a problem would otherwise pass in silence.
std::vector<Problem> with_omissions(const Observed& observed) {
  std::vector<Problem> problems = observed.problems;
  const Settings& settings = observed.settings;
  std::vector<std::string> asked = settings.selectors;
  for (const Test& test : asked.empty() ? selected_tests(settings) : std::vector<Test>()) asked.emplace_back(test.id);
  for (const std::string& selector : asked) {
    const auto has_figure = [&](const Measurement& each) { return is_within(each.id, selector); };
    const auto has_run = [&](const fabric::CollectiveRun& run) { return is_within(run.source, selector); };
    if (std::ranges::any_of(observed.measurements, has_figure) ||
        std::ranges::any_of(observed.collectives.runs, has_run))
      continue;
    bool is_explained = false;
    for (Problem& problem : problems) {
      const bool is_of_storage = is_within(selector, "storage") && is_within(problem.id, "storage");
      if (!is_within(problem.id, selector) && !is_within(selector, problem.id) && !is_of_storage) continue;
      is_explained = true;
      // The default suite is whatever applies to the node. A test that the user named has to run.
      if (problem.kind == Problem::Kind::not_applicable && !settings.selectors.empty())
        problem.kind = Problem::Kind::unavailable;
    }
    if (is_explained) continue;
    problems.push_back({.id = selector,
                        .message = "it has nothing to measure here",
                        .fix = "Some figures need a newer chip, several GPUs or NUMA nodes, or larger --sizes."});
  }
  return problems;
}

fabric::Options fabric_options(const Observed& observed, fabric::Options options) {
  const std::vector<fabric::CollectiveRun>& runs = observed.collectives.runs;
  // Under a launcher, a task may see only its own GPU.
  if (!runs.empty() && observed.settings.meeting_place.empty()) options.node = {runs[0].gpu, observed.visible_gpus};
  return options;
}

/// Gives each collective's figure the expected figure that the fabric's rules used.
void add_expectations(Judgement& judgement, const Observed& observed, const fabric::Judgement& judged) {
  const fabric::Setup setup = fabric::setup_of(observed.collectives, judgement.fabric);
  for (const fabric::CollectiveRun& run : observed.collectives.runs) {
    const auto figure =
        std::ranges::find(judgement.figures, run.source, [](const Figure& each) { return each.kind->id; });
    if (figure == judgement.figures.end()) continue;
    const std::optional<fabric::ExpectedBandwidth> stick =
        check_bandwidth(run, curve_of(run), setup_for(run, setup, judgement.fabric), judgement.fabric.bar).expectation;
    if (stick && stick->kind == fabric::ExpectedBandwidth::Kind::healthy) figure->healthy = {stick->gbs, stick->gbs};
    if (stick && stick->kind == fabric::ExpectedBandwidth::Kind::ceiling) figure->ceiling = stick->gbs;
    if (stick || (figure->reference && judged.comparison)) figure->status = Status::pass;
    for (const Finding& finding : judged.findings) {
      if (std::ranges::count(finding.evidence, run.source, &Evidence::source) == 0) continue;
      figure->status = std::min(figure->status.value_or(Status::pass), finding.status);
    }
  }
}

/// Judges them as diagnose judges nccl-tests. False if that leaves their speed undecided.
bool judge_collectives(Judgement& judgement, const Observed& observed, const Expectations& expectations) {
  if (observed.collectives.runs.empty()) return true;
  const fabric::Observations none;
  fabric::Judgement judged = fabric::judge(
      observed.collectives, expectations.reference ? expectations.reference->collectives : none, judgement.fabric);
  // Our own finding says why a run stopped, and names the rank.
  std::erase_if(judged.findings, [](const Finding& finding) { return finding.id == "nccl.run-failed"; });
  for (Finding& finding : judged.findings) {
    if (finding.id == "nccl.low-bandwidth" && finding.status <= Status::warn && !observed.lack_of_cpus.empty()) {
      finding.status = Status::unknown;
      finding.unmet = Requirement::same_work;
      finding.summary += fmt::format(" But {}, so the links may not be the limit.", observed.lack_of_cpus);
      finding.fix = fmt::format("Measure again with a CPU for each rank: {}.", workers::more_cpus);
    }
    if (finding.id != "nccl.wrong-values") continue;
    finding.evidence.push_back({"the ranks", "it arrived on " + listed(observed.ranks_with_wrong_data, 4)});
  }
  add_expectations(judgement, observed, judged);
  const bool is_decided = judged.answer != Verdict::unknown || observed.collectives.runs[0].shares_gpu;
  const bool says_why = std::ranges::count(judged.findings, Status::unknown, &Finding::status) > 0;
  if (!is_decided && !says_why) {
    judged.findings.emplace_back(unmet_finding(explained::unavailable, Requirement::positive_evidence, judged.summary))
        .fix = "Give a healthy result with --reference.";
  }
  append(judgement.outcome.findings, std::move(judged.findings));
  return is_decided;
}

std::string passing_summary(const Judgement& judgement, const Observed& observed) {
  const auto with = [&](std::optional<Status> status) {
    return std::ranges::count(judgement.figures, status, &Figure::status);
  };
  const auto findings = [&](Status status) {
    return std::ranges::count(judgement.outcome.findings, status, &Finding::status);
  };
  std::vector<std::string> parts;
  if (with(Status::pass) > 0) parts.push_back(fmt::format("{} on par", with(Status::pass)));
  if (with(Status::warn) > 0) parts.push_back(fmt::format("{} low", with(Status::warn)));
  if (with(Status::unknown) > 0) parts.push_back(fmt::format("{} undecided", with(Status::unknown)));
  if (with(std::nullopt) > 0) parts.push_back(fmt::format("{} with nothing to compare with", with(std::nullopt)));
  std::string summary =
      fmt::format("{} and no fault: {}", counted(std::ssize(judgement.figures), "figure"), listed(parts));
  if (findings(Status::warn) > 0) summary += "; " + counted(findings(Status::warn), "warning");
  if (findings(Status::unknown) > 0) summary += "; not checked: " + unknown_ids(judgement.outcome.findings);
  if (std::ranges::any_of(observed.collectives.runs, &fabric::CollectiveRun::shares_gpu)) {
    summary += "; the ranks share a GPU, which tests the mechanism and no fabric";
  }
  return summary + ".";
}

std::string summary_of(const Judgement& judgement, const Observed& observed) {
  const Outcome& outcome = judgement.outcome;
  if (outcome.verdict == Verdict::pass) return passing_summary(judgement, observed);
  auto first = std::ranges::find_if(outcome.findings,
                                    [](const Finding& each) { return each.status == Status::fail || each.unmet; });
  if (first == outcome.findings.end()) first = std::ranges::find(outcome.findings, Status::unknown, &Finding::status);
  if (first == outcome.findings.end()) return "Nothing was measured.";
  std::string summary = first->summary;
  if (summary.ends_with('.')) summary.pop_back();
  const int64_t more = std::ranges::count(outcome.findings, Status::fail, &Finding::status) - 1;
  if (more > 0) summary += fmt::format("; and {}", counted(more, "more failure"));
  return summary + ".";
}

}  // namespace

Judgement judge(const Observed& observed, const Expectations& expectations) {
  const std::optional<Reference>& reference = expectations.reference;
  Judgement judgement{.outcome = {.command = "bench", .findings = report_problems(with_omissions(observed))},
                      .figures = figures_of(observed, reference ? &*reference : nullptr),
                      .fabric = fabric_options(observed, expectations.fabric)};
  std::vector<Finding>& findings = judgement.outcome.findings;
  append(findings, check_speeds(judgement.figures, observed, expectations.fabric.bar));
  if (reference) {
    judgement.outcome.inputs.push_back({.name = reference->name, .kind = "onpar-result", .is_reference = true});
    const auto is_compared = [](const Figure& figure) { return figure.reference.has_value(); };
    if (!judgement.figures.empty() && std::ranges::none_of(judgement.figures, is_compared)) {
      findings
          .emplace_back(unmet_finding(explained::below_reference, Requirement::same_work,
                                      "The reference has none of these figures."))
          .fix = "Give a result of the same tests.";
    }
  }
  const bool is_answered = judge_collectives(judgement, observed, expectations) && !judgement.figures.empty();
  append(findings, check_conditions(judgement.figures, observed));

  sort_findings(findings);
  judgement.outcome.verdict = overall_verdict(is_answered ? Verdict::pass : Verdict::unknown, findings);
  judgement.outcome.has_bar =
      std::ranges::any_of(judgement.figures, [](const Figure& each) { return each.status.has_value(); });
  judgement.outcome.summary = summary_of(judgement, observed);
  return judgement;
}

std::vector<Explanation> explanations() {
  std::vector<Explanation> all(explained::all.begin(), explained::all.end());
  all.insert(all.end(), fabric::explanations().begin(), fabric::explanations().end());
  return all;
}

}  // namespace onpar::bench
