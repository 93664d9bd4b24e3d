#include "diagnose/failed_job.h"

#include <algorithm>
#include <iterator>

#include "diagnose/explanations.h"
#include "failure/campaign.h"
#include "record/secrets.h"

namespace onpar::diagnose {
namespace {

/// A reference that died may have been slow for the same reason, so it is no ground for a pass.
std::optional<Finding> judge_reference(const Gathered& files) {
  std::optional<Finding> finding;
  if (!files.endings.empty() && joblog::first_cause(files.endings).kind != joblog::FailureKind::scheduler) {
    finding = joblog::finding_for(joblog::first_cause(files.endings), true);
  } else if (std::ranges::any_of(files.saved, &SavedRun::job_failed)) {
    finding = make_finding(joblog::job_failed, Status::warn, "The reference is the result of a job that failed.");
  } else {
    return std::nullopt;
  }
  finding->subject = "reference";
  finding->unmet = Requirement::positive_evidence;
  finding->fix = "Compare with a run that ended well.";
  return finding;
}

}  // namespace

void judge_failures(const Request& request, const Sides& sides, Judged& judged) {
  const Gathered& files = sides.run.files;
  // Its patterns take milliseconds to compile, and most jobs have not failed.
  std::optional<record::Secrets> secrets;
  const auto mask = [&](std::string& text) {
    if (!secrets) secrets.emplace(std::span<const std::string>(), std::span<const std::string>());
    record::Secrets(*secrets).mask(text);
  };
  failure::Judgement judgement = failure::judge(
      {files.clues, files.endings, files.logs, request.gpus ? request.gpus : sides.run.shape.gpus, request.price},
      mask);
  // The step in which a job hung may still be logged, once its collective has timed out.
  if (judgement.failure && judgement.failure->kind == failure::Kind::hang && sides.run.step_times.size() == 1 &&
      !files.logs.empty())
    std::erase_if(judged.findings, [](const Finding& it) { return it.id == "step.jitter"; });
  judged.failure = std::move(judgement.failure);
  judged.goodput = std::move(judgement.goodput);
  std::ranges::move(judgement.findings, std::back_inserter(judged.findings));
  if (!sides.reference) return;
  if (std::optional<Finding> finding = judge_reference(sides.reference->files))
    judged.findings.push_back(*std::move(finding));
}

}  // namespace onpar::diagnose
