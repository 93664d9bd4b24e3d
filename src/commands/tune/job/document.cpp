#include <algorithm>
#include <cmath>

#include "base/quantity.h"
#include "base/text.h"
#include "base/units.h"
#include "tune/explanations.h"
#include "tune/figures.h"
#include "tune/job/tier_report.h"
#include "tune/job/trials.h"
#include "tune/job/tuning.h"
#include "tune/search_report.h"

namespace onpar::tune {
namespace {

/// The power of ten that leaves room above a difference.
std::string tolerance_for(double difference) {
  return fmt::format("--tolerance {:g}", std::pow(10, std::ceil(std::log10(2 * difference))));
}

std::optional<Finding> finding_of(const Decision& decision, const JobTuning& tuning) {
  const std::string subject = decision.change.text();
  if (decision.outcome == ChangeOutcome::rejected)
    return finding(ids::rejected, Status::not_applicable, subject, decision.reason + ".",
                   std::string(ids::rejected.fix));
  if (!decision.gain) return std::nullopt;
  const std::string gain = fmt::format("The job is {} with it", gain_text(*decision.gain));
  if (decision.outcome == ChangeOutcome::kept) {
    const std::string script = subject.starts_with("host.") ? "host-settings.sh" : "launch.sh";
    return finding(ids::kept, Status::pass, subject, gain + ".",
                   fmt::format("Run {}.", shell_word(tuning.folder + "/" + script)));
  }
  if (decision.outcome != ChangeOutcome::needs_tolerance) return std::nullopt;
  return finding(ids::needs_tolerance, Status::warn, subject,
                 fmt::format("{}, but its output differs by up to {:.2g} of the value.", gain, decision.difference),
                 fmt::format("If that is acceptable, tune again with {}.", tolerance_for(decision.difference)));
}

/// Why the search ended early.
Finding stop_finding(const JobTuning& tuning) {
  const Search& search = tuning.search;
  if (search.stop == Stop::cut_short) {
    return unfinished_finding(search, tuning.was_interrupted);
  }
  const Observation& last = search.trials.back().observation;
  Finding stop;
  if (search.stop == Stop::output_varies) {
    stop = finding(ids::output_varies, Status::unknown, "",
                   fmt::format("The job's output does not repeat: {}.", last.reason));
    if (last.difference > 0)
      stop.fix = fmt::format("Seed the job and make it deterministic, or give {}.", tolerance_for(last.difference));
  } else if (search.stop == Stop::job_resumes) {
    stop = finding(ids::job_resumes, Status::unknown, "",
                   fmt::format("The job resumes from a checkpoint when it is repeated: {}.", last.reason));
  } else {
    stop = finding(ids::baseline_failed, Status::unknown, "",
                   fmt::format("The baseline could not be measured: {}.", last.reason));
  }
  stop.evidence = {{fmt::format("{}/trials/{}/output.log", tuning.folder, search.trials.size()), "the trial's output"}};
  return stop;
}

/// Whether a trial of an earlier call had this change.
bool was_tried_before(const Change& change, const JobTuning& tuning) {
  const auto earlier =
      std::span(tuning.search.trials).first(std::min(tuning.resumed_trials, tuning.search.trials.size()));
  return std::ranges::any_of(earlier, [&](const Trial& trial) {
    const auto setting = trial.settings.find(change.name);
    return setting != trial.settings.end() && setting->second == change.value;
  });
}

Finding resumed_finding(const JobTuning& tuning) {
  std::vector<std::string> parts{"the reference output"};
  if (tuning.resumed_recording) parts.emplace_back("the step before tuning");
  for (const Decision& decision : tuning.search.decisions) {
    if (was_tried_before(decision.change, tuning)) parts.push_back("trials of " + decision.change.text());
  }
  return finding(ids::resumed, Status::warn, "",
                 fmt::format("An earlier call ran the first {}, which gave {}.",
                             counted(static_cast<int64_t>(tuning.resumed_trials), "trial"), listed(parts)));
}

void add_caveats(Outcome& outcome, const JobTuning& tuning) {
  if (tuning.resumed_trials > 0) outcome.findings.push_back(resumed_finding(tuning));
  if (tuning.write_guard == "full") return;
  outcome.findings.push_back(
      finding(ids::unguarded, Status::warn, "",
              fmt::format("{} of the trials' writes were guarded: {}.",
                          tuning.write_guard == "off" ? "None" : "Not all", tuning.write_guard_gap)));
}

Outcome outcome_of(const JobTuning& tuning, const Figures& figures) {
  const Search& search = tuning.search;
  // A gain has beaten the baseline.
  Outcome outcome{.command = "tune", .verdict = Verdict::pass, .has_bar = search.gain.has_value()};
  add_caveats(outcome, tuning);
  for (const Decision& decision : search.decisions) {
    if (std::optional<Finding> found = finding_of(decision, tuning)) outcome.findings.push_back(*std::move(found));
  }
  std::vector<std::string> sentences;
  const std::optional<TiersFigures>& tiers = figures.job->search->tiers;
  if (tiers) add_tier_findings(*tiers, figures, outcome.findings);
  if (tiers && tuning.tiers->kept) {
    sentences.push_back(kept_sentence(figures));
  } else if (search.gain) {
    const bool is_checked = tuning.output_check != "unchecked";
    sentences.push_back(fmt::format("With {}, the job is {} by {}{}.", listed(texts_of(search.kept)),
                                    gain_text(*search.gain), tuning.measure, is_checked ? "" : "; output unchecked"));
  } else if (search.stop == Stop::finished) {
    sentences.push_back(fmt::format("Nothing was kept, of {} in {}{}.", counted(std::ssize(search.decisions), "change"),
                                    counted(std::ssize(search.trials), "trial"),
                                    tuning.output_check == "unchecked" ? "; output unchecked" : ""));
  }
  if (tiers) std::ranges::copy(higher_tiers_sentence(*tiers), std::back_inserter(sentences));
  if (!tuning.unscreened.empty()) {
    sentences.push_back(fmt::format("No change inside the job could be tried: {}.", tuning.unscreened));
    outcome.findings.push_back(unmet_finding(ids::baseline_failed, Requirement::enough_samples, sentences.back()));
  }
  if (!sentences.empty() && tuning.output_check == "unchecked") {
    Finding& unchecked = outcome.findings.emplace_back(
        tuning.spread > 0 ? finding(ids::output_varies, Status::unknown, "",
                                    fmt::format("Plain runs differ by up to {:.2g} of the value.", tuning.spread))
                          : finding(ids::output_unchecked, Status::unknown, "",
                                    "The job logs no loss, and no file was named to compare."));
    if (search.gain) unchecked.unmet = Requirement::same_work;
  }
  if (search.stop != Stop::finished) {
    sentences.push_back(outcome.findings.emplace_back(stop_finding(tuning)).summary);
    outcome.verdict = Verdict::unknown;
  }
  outcome.verdict = overall_verdict(outcome.verdict, outcome.findings);
  outcome.summary = join(sentences, " ");
  return outcome;
}

std::optional<double> gpu_hours(double seconds, const JobTuning& tuning) {
  if (tuning.gpus == 0) return std::nullopt;
  return rounded(seconds * static_cast<double>(tuning.gpus) / seconds_an_hour, 3);
}

Figures figures_of(const JobRequest& request, const JobTuning& tuning) {
  const Search& search = tuning.search;
  Figures figures{.kind = "job", .kept = search.kept, .gain = Speedup::of(search.gain), .notes = tuning.notes};
  if (!search.gain && search.stop == Stop::finished) figures.gain.speedup = 1;
  double seconds = 0;
  for (const auto& [phase, settings, seen] : search.trials) {
    JobTrial trial{seen.ending, std::nullopt, seen.seconds, figures.trials.size() < tuning.resumed_trials};
    if (seen.cost > 0) trial.value = tuning.unit == "ms" ? seen.cost : 1 / seen.cost;
    figures.trials.push_back(
        {std::ssize(figures.trials) + 1, std::string(name_of(phase)), settings, seen.reason, trial});
    seconds += seen.seconds;
  }
  figures.job = {
      .search = SearchFigures{.measure = tuning.measure,
                              .unit = tuning.unit,
                              .output_check = tuning.output_check,
                              .tolerance =
                                  std::max(request.tolerance_of(tuning.tiers ? tuning.tiers->kept.value_or(Tier::exact)
                                                                             : request.allowed),
                                           spread_allowance * tuning.spread),
                              .ending = search.stop,
                              .step_before = tuning.before,
                              .step_after = tuning.after,
                              .launcher = tuning.has_launcher ? tuning.folder + "/launch.sh" : "",
                              .resumed_trials = static_cast<int64_t>(tuning.resumed_trials),
                              .step_before_resumed = tuning.resumed_recording,
                              .write_guard = tuning.write_guard,
                              .spread = tuning.spread,
                              .search_s = tuning.seconds,
                              .waited_s = tuning.waited_s,
                              .tiers = tuning.tiers ? std::optional(tiers_figures(request, tuning)) : std::nullopt},
      .gpu_hours = gpu_hours(tuning.tiers ? std::max(seconds, tuning.seconds) : seconds, tuning)};
  for (const Decision& each : search.decisions) {
    figures.job->changes.push_back({each.change.text(), each.outcome, each.reason,
                                    was_tried_before(each.change, tuning), Speedup::of(each.gain), each.tier,
                                    each.predicted, each.screened});
  }
  return figures;
}

/// A trial's length is not known before one has run, so the hours are the most that the limits allow.
Report<Figures> dry_run_report(const JobRequest& request, const JobTuning& tuning, Environment environment) {
  const int64_t count = std::ssize(tuning.planned);
  const int64_t most = opening_trials + most_trials_a_change * count;
  const double seconds =
      std::min(request.budget_s, static_cast<double>(most) * request.trial_timeout_s.value_or(request.budget_s));
  JobFigures job{.dry_run = true, .most_trials = most, .gpu_hours = gpu_hours(seconds, tuning)};
  for (const Change& change : tuning.planned) job.changes.push_back({change.text()});
  std::vector<std::string> notes = tuning.notes;
  if (!request.only_knobs)
    notes.emplace_back(
        "The baseline's diagnosis may add changes. A PyTorch or JAX job is screened for the tiers' changes instead, in "
        "a few minutes.");
  const std::string summary =
      fmt::format("Nothing was run. {} would take {} to {} trials, and at most {}{}.", counted(count, "change"),
                  opening_trials + count, most, format_duration(1e3 * seconds),
                  job.gpu_hours ? fmt::format(", or {:g} GPU-hours", *job.gpu_hours) : "; --gpus gives the GPU-hours");
  return make_report({.command = "tune", .verdict = Verdict::pass, .summary = summary, .has_bar = false},
                     std::move(environment), Figures{.kind = "job", .notes = notes, .job = job});
}

}  // namespace

Report<Figures> report_of(const JobRequest& request, const JobTuning& tuning) {
  Environment environment = environment_of(tuning.trial_context);
  if (tuning.is_dry_run) return dry_run_report(request, tuning, std::move(environment));
  const Figures figures = figures_of(request, tuning);
  return make_report(outcome_of(tuning, figures), std::move(environment), figures);
}

}  // namespace onpar::tune
