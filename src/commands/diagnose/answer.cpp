#include "diagnose/answer.h"

#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "diagnose/explanations.h"
#include "diagnose/kernel_faults.h"

namespace onpar::diagnose {
namespace {

struct Answer {
  Verdict verdict = Verdict::unknown;
  std::string summary;
};

std::string step_time_text(const StepTimeEstimate& step_time) {
  return step_time.rate_unit.empty() ? format_duration(step_time.mean())
                                     : fmt::format("{:.5g} {}", 1 / step_time.mean(), step_time.rate_unit);
}

/// Never rounds a miss up to the bar.
std::string percent_text(double ratio, double bar) {
  const bool hides_a_miss = ratio < bar && std::round(1000 * ratio) >= 1000 * bar;
  return hides_a_miss ? fmt::format("{:.2f}%", std::floor(10'000 * ratio) / 100) : format_share(ratio);
}

/// What the percentage is of, where it is not plainly the same step on the same chip.
std::string terms_of(const Comparison& comparison, const WorkMatch& work) {
  std::string text;
  if (!work.allowed_for.empty()) {
    text = work.measure == "rate" ? " by " + comparison.run.rate_unit : fmt::format(" by {} a second", work.measure);
    if (work.per_gpu && work.measure != "rate") text += " for each GPU";
  }
  return work.chips.empty() ? text : fmt::format("{} ({})", text, work.chips);
}

Answer compared(const Comparison& comparison, const WorkMatch& work) {
  const auto percent = [&](double ratio) { return percent_text(ratio, comparison.bar); };
  std::string text = fmt::format("{} of the reference{}", percent(comparison.ratio), terms_of(comparison, work));
  if (comparison.answer == Verdict::unknown) {
    text += fmt::format(", but anywhere from {} to {}", percent(*comparison.low), percent(*comparison.high));
  }
  text += fmt::format("; the bar is {:g}%.", 100 * comparison.bar);
  if (!comparison.low) return {comparison.answer, text + " One sample gives no interval."};
  if (comparison.answer != Verdict::unknown) return {comparison.answer, text};
  if (!comparison.shortfall)
    return {Verdict::unknown, text + " It is so close to the bar that more steps will not decide it."};
  const auto [steps, runs] = *comparison.shortfall;
  const std::string more = runs > 0 ? fmt::format("{} ({})", counted(runs, "more run"), counted(steps, "step"))
                                    : counted(steps, "more step");
  return {Verdict::unknown, fmt::format("{} About {} a side would decide it.", text, more)};
}

Answer on_its_own(const RunEvidence& run, std::span<const Finding> findings) {
  std::string text = "No reference was given. ";
  if (run.jobs.empty()) {
    const StepTimeEstimate& step_time = run.step_times.front();
    return {Verdict::pass, text + (step_time.rate_unit.empty() ? "A step takes " : "The job runs at ") +
                               step_time_text(step_time) + "."};
  }
  return {Verdict::pass, efficiency_answer(run, findings)};
}

std::string why_not_compared(const Sides& sides) {
  if (sides.run.step_times.empty()) return "The run has no step time to compare with the reference's.";
  if (sides.reference->step_times.empty()) return "The reference has no step time to compare with.";
  return fmt::format("The run gives {} and the reference {}, which cannot be compared.",
                     step_time_text(sides.run.step_times.back()), step_time_text(sides.reference->step_times.back()));
}

Answer about_the_host(const Sides& sides, std::span<const Finding> findings) {
  const auto is_blind = [](const profile::Profile& profile) { return !profile.blind.empty(); };
  const auto signals = std::ranges::count(findings, Status::warn, &Finding::status);
  if (signals == 0 && std::ranges::any_of(sides.run.files.profiles, is_blind)) {
    return {Verdict::unknown, "The profile cannot show a fault of the host."};
  }
  if (sides.reference && sides.reference->files.profiles.empty())
    return {Verdict::unknown, "The reference has no profile to compare with."};
  const std::string text =
      fmt::format("The profile shows {}{}; no step time was measured.",
                  signals == 0 ? "no known fault of the host" : counted(signals, "sign") + " of a slow host",
                  sides.reference ? " that the reference's does not" : "");
  return {sides.reference && signals > 0 ? Verdict::unknown : Verdict::pass, text};
}

Answer without_steps(const Request& request, const Sides& sides, const Judged& judged) {
  const RunEvidence& run = sides.run;
  if (!run.recorded.empty()) return {Verdict::unknown, "The job has made too few steps for a steady one."};
  if (!run.files.logs.empty()) return {Verdict::unknown, "The log has no steady step that can be timed."};
  if (!run.files.profiles.empty() && run.files.recordings.empty()) return about_the_host(sides, judged.findings);
  if (!run.files.recordings.empty())
    return {Verdict::unknown,
            fmt::format("The recording holds no timeline, and {}.",
                        request.step_pattern ? "the step pattern matches no line of its output"
                                             : "no steps were found in its output. --step-pattern reads any log")};
  if (!run.files.endings.empty()) return {Verdict::unknown, "The job ended with no step that can be timed."};
  if (!run.files.nodes.empty())
    return {Verdict::unknown, "A snapshot holds no speed: give a trace or a log with it, or use `onpar audit`."};
  if (std::ranges::any_of(run.files.inputs, [](const Input& it) { return it.kind != Input::ignored; }))
    return {Verdict::unknown, "These files show no failure of a job, and no steps. --step-pattern reads any log."};
  return {Verdict::unknown, "Nothing that was given could be read."};
}

Answer first_answer(const Request& request, const Sides& sides, const Judged& judged) {
  const RunEvidence& run = sides.run;
  if (judged.comparison) return compared(*judged.comparison, *judged.work);
  if (judged.work) return {Verdict::unknown, judged.work->obstacle->summary};
  const bool has_job = !run.step_times.empty() || !run.jobs.empty();
  const bool asks_about_steps = sides.reference && !sides.reference->step_times.empty();
  if (judged.fabric && !asks_about_steps &&
      (run.files.fabric.has_measurements() || (!has_job && run.files.recordings.empty()))) {
    const bool lacks_reference = sides.reference && sides.reference->files.fabric.empty();
    if (lacks_reference)
      return {Verdict::unknown, "The reference has nothing of the fabric to compare with. " + judged.fabric->summary};
    return {judged.fabric->answer, judged.fabric->summary};
  }
  if (run.files.has_traces && !has_job)
    return {Verdict::unknown, std::ranges::find(judged.findings, unseen.id, &Finding::id)->summary};
  const auto cut =
      std::ranges::find_if(judged.findings, [](const Finding& it) { return it.id == unseen.id && it.unmet; });
  if (cut != judged.findings.end() && cut->subject == "run" && run.step_times.empty())
    return {Verdict::unknown, cut->summary};
  if (asks_about_steps || (has_job && sides.reference)) return {Verdict::unknown, why_not_compared(sides)};
  if (request.window && run.step_times.empty() && (has_job || !run.files.logs.empty()))
    return {Verdict::unknown, "No step is in the range of --steps."};
  if (has_job) return on_its_own(run, judged.findings);
  return without_steps(request, sides, judged);
}

}  // namespace

Outcome answer_to(const Request& request, const Sides& sides, const Judged& judged) {
  Answer answer = first_answer(request, sides, judged);
  std::vector<Input> inputs = sides.run.files.inputs;
  if (sides.reference) std::ranges::copy(sides.reference->files.inputs, std::back_inserter(inputs));
  const Verdict verdict = overall_verdict(answer.verdict, judged.findings, inputs);
  const auto death = std::ranges::find_if(judged.findings, is_failed_job);
  const auto doubt = std::ranges::find_if(judged.findings, [](const Finding& it) {
    return it.id == joblog::job_failed.id && it.status == Status::unknown;
  });
  if (death != judged.findings.end()) {
    answer.summary = death->summary + (judged.comparison ? " Until then: " + answer.summary : "");
  } else if (doubt != judged.findings.end() && verdict == Verdict::unknown && sides.run.step_times.empty()) {
    answer.summary = doubt->summary;
  } else if (verdict == Verdict::fail && answer.verdict != verdict) {
    answer.summary += fmt::format(" But {} fails.", judged.findings.front().id);
  } else if (verdict != answer.verdict) {
    answer.summary = fmt::format("{} Apart from that: {}", *why_no_pass(judged.findings, inputs), answer.summary);
  }
  if (judged.goodput) {
    answer.summary += fmt::format(" Goodput is {} over {}.", format_share(judged.goodput->fraction),
                                  counted(std::ssize(judged.goodput->attempts), "start"));
    if (const std::optional<double> cost = judged.goodput->lost_cost)
      answer.summary += fmt::format(" The lost time cost {}.", in_currency(format_money(*cost), request.currency));
  }
  if (!judged.chains.empty() && judged.chains.front().signal && death == judged.findings.end()) {
    answer.summary += fmt::format(" The first suspect is {}.", judged.chains.front().suspect().id);
  }
  if (verdict == Verdict::pass && request.reference_step_ms && !request.reference_batch)
    answer.summary += " The typed reference states no batch.";
  if (const std::string open = unknown_ids(judged.findings); verdict == Verdict::pass && !open.empty())
    answer.summary += fmt::format(" Not checked: {}.", open);
  const bool has_bar = sides.reference || sides.run.files.fabric.has_measurements();
  return {"diagnose",
          verdict,
          std::move(answer.summary),
          judged.findings,
          std::move(inputs),
          has_bar,
          request.price ? request.currency : ""};
}

}  // namespace onpar::diagnose
