#include "tune/job/screen.h"

#include <algorithm>

#include <unistd.h>

#include "base/text.h"
#include "diagnose/request.h"
#include "tune/job/catalogue.h"

namespace onpar::tune {
namespace {

using Kind = JobChange::Kind;

Settings needing_a_start(Settings settings) {
  std::erase_if(settings, [](const auto& setting) {
    const JobChange* known = job_change({setting.first, setting.second});
    return known != nullptr && known->kind != Kind::start;
  });
  return settings;
}

int64_t steps_to_settle(const Settings& from, const Settings& to) {
  std::vector<std::pair<std::string, std::string>> switched;
  std::ranges::set_symmetric_difference(from, to, std::back_inserter(switched));
  int64_t steps = 0;
  for (const auto& [name, value] : switched) {
    const Kind kind = job_change({name, value})->kind;
    const bool is_captured_again = kind >= Kind::kernels && to.contains("ONPAR_GRAPHS");
    const bool is_slow = is_captured_again || (to.contains(name) && (kind == Kind::pauses || kind == Kind::compile));
    steps = std::max<int64_t>(steps, is_slow ? settling_steps - 1 : 1);
  }
  return steps;
}

std::optional<StepDiagnosis> diagnosis_of(const std::vector<std::string>& traces) {
  const Result<Report<diagnose::Figures>> report = diagnose::diagnose({.run = traces});
  if (!report) return std::nullopt;
  const diagnose::RunFigures& run = *report->figures.run;
  if (!run.step || !run.step->parts.compute_ms || !run.step->mean_ms) return std::nullopt;
  StepDiagnosis found{.parts = run.step->parts, .step_ms = *run.step->mean_ms};
  for (const Finding& finding : report->outcome.findings) {
    if (finding.status <= Status::warn) found.findings.insert(finding.id);
  }
  for (const trace::KernelFix& fix : run.efficiency ? run.efficiency->fixes : std::vector<trace::KernelFix>())
    found.saved_ms[std::string(name_of(fix.remedy))] = fix.saved_ms;
  for (const auto& each : run.efficiency ? run.efficiency->operators : decltype(run.efficiency->operators)())
    found.convolution_ms += each.family == trace::Family::convolution ? each.ms : 0;
  found.saved_ms["step.exposed-comm"] = found.parts.exposed_comm_ms.value_or(0);
  found.saved_ms["step.exposed-transfer"] = found.parts.exposed_transfer_ms.value_or(0);
  if (!run.replay || !run.replay->is_sound) return found;
  found.step_ms = run.replay->measured_ms - run.replay->profiler_ms.value_or(0);
  for (const trace::PricedFix& fix : run.replay->fixes)
    found.gain_ms[fix.remedy ? std::string(name_of(*fix.remedy)) : fix.id] = fix.gain_ms;
  return found;
}

std::set<std::string> traits_of(const LiveJob& job) {
  std::set<std::string> traits = job.changes().traits;
  const auto framework = job.facts().find("framework");
  traits.insert(framework != job.facts().end() && framework->second.starts_with("JAX") ? "jax" : "torch");
  if (traits.contains("jax") && job.facts().contains("chip")) traits.insert("gpu");
  if (job.rows_by_rank().size() > 1) traits.insert("peers");
  return traits;
}

std::string failure_in(const record::ChangesReport& report, const Settings& settings) {
  for (const auto& [name, value] : settings) {
    if (const auto aside = report.aside.find(name); aside != report.aside.end()) return aside->second;
    if (is_made_by_module(name) && !report.acted.contains(name)) return std::string(nothing_to_act_on);
  }
  return "";
}

}  // namespace

Result<TrialExit> Screen::close() {
  if (!running_) return TrialExit();
  Result<TrialExit> exit = trials_.finish(*running_);
  running_.reset();
  return exit;
}

/// False if the job ended on the way.
Result<bool> Screen::reach(const Settings& settings) {
  if (running_ && at_start_ != needing_a_start(settings)) ONPAR_TRY(close());
  if (!running_) {
    at_start_ = needing_a_start(settings);
    switched_ = settings;
    running_.emplace(ONPAR_TRY(trials_.start_screening(number_++, settings)));
    return running_->job->await() && warm_up(*running_->job, settling_steps - 1);
  }
  const int64_t steps = steps_to_settle(std::exchange(switched_, settings), settings);
  return steps == 0 ||
         (running_->job->advance({.steps = 1, .settings = settings}) && warm_up(*running_->job, steps - 1));
}

std::optional<Screening> Screen::timed(Question question, const Settings& settings) {
  LiveJob& job = *running_->job;
  Screening seen{.workers = loader_workers(job, settings)};
  const double step_ms = job.last_step_ms();
  const Stretch stretch =
      question == Question::long_time ? long_stretch(step_ms, seen.workers) : short_stretch(step_ms);
  const size_t first = job.rows().size() + static_cast<size_t>(stretch.unseen);
  const bool is_whole = job.advance({.steps = stretch.steps(), .settings = settings});
  // A job that is shorter than the stretch gives what it has.
  const std::optional<Pace> pace =
      undisturbed_pace_of(std::span(job.rows()).subspan(std::min(first, job.rows().size())));
  if (!is_whole && (!pace || first > static_cast<size_t>(settling_steps + stretch.unseen))) return std::nullopt;
  seen.traits = traits_of(job);
  seen.failure = pace ? failure_in(job.changes(), settings) : "its steps were all checkpoints or evaluation";
  if (seen.failure.empty()) seen.pace = *pace;
  return seen;
}

std::optional<Screening> Screen::diagnosed() {
  LiveJob& job = *running_->job;
  const double usual_ms = job.last_step_ms();
  const int64_t steps = usual_ms > 150 ? 3 : 4;
  const record::WindowOrder window{.purpose = recording::Purpose::operators, .steps = steps};
  if (!job.advance({.steps = steps, .settings = switched_, .window = window})) return std::nullopt;
  has_no_profile_ = job.traces().empty();
  Screening seen{.diagnosis = has_no_profile_ ? std::nullopt : diagnosis_of(job.traces())};
  // A window that the job cut short, as by capturing a graph, holds only part of a step.
  if (seen.diagnosis && seen.diagnosis->step_ms < 0.3 * usual_ms) seen.diagnosis.reset();
  for (const std::string& trace : job.traces()) unlink(trace.c_str());
  return seen;
}

Result<Screening> Screen::ask(Question question, const Settings& settings) {
  if (question == Question::diagnosis && has_no_profile_) return Screening();
  for (;;) {
    const size_t number = number_;
    const size_t steps_before = running_ ? running_->job->rows().size() : 0;
    std::optional<Screening> seen;
    if (ONPAR_TRY(reach(settings))) seen = question == Question::diagnosis ? diagnosed() : timed(question, settings);
    const bool is_new = number != number_;
    if (seen) {
      const LiveJob::Rows& rows = running_->job->rows();
      for (size_t index = is_new ? 0 : steps_before; index < rows.size(); ++index)
        seen->compile_s += rows[index].compile_ms / 1e3;
      return *std::move(seen);
    }
    const TrialExit exit = ONPAR_TRY(close());
    const std::string fault = fault_of(exit);
    // The profiler now and then crashes a process that it has already left once.
    if (question == Question::diagnosis && !is_new && exit.kind == TrialExit::Kind::exited) continue;
    has_no_profile_ |= question == Question::diagnosis;
    if (!fault.empty() || is_new || exit.kind == TrialExit::Kind::ended_by_us)
      return Screening{.failure = fault.empty() ? "the job has too few steps" : fault};
  }
}

}  // namespace onpar::tune
