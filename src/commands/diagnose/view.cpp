#include "diagnose/view.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "diagnose/against_published.h"
#include "diagnose/efficiency_view.h"
#include "diagnose/failed_job.h"
#include "diagnose/recorded_causes.h"
#include "diagnose/replayed.h"
#include "views/fabric_view.h"

namespace onpar::diagnose {
namespace {

using report::Facts;
using report::KeyFigure;

std::string link_text(const ChainLink& link) {
  return fmt::format("{}{}: {}", link.id, link.subject.empty() ? "" : " (" + link.subject + ")", link.summary);
}

std::string symptom_text(const ChainLink& symptom) {
  if (symptom.ms_per_step) return fmt::format("{}, {} a step", symptom.id, format_duration(*symptom.ms_per_step));
  return symptom.id == trace::id_of(trace::Cause::unexplained) ? "slower steps, with no trace to split them"
                                                               : symptom.id;
}

Facts suspect_facts(const Chain& chain) {
  constexpr size_t most_settings = 3;
  std::vector<std::string> symptoms(chain.symptoms.size());
  std::ranges::transform(chain.symptoms, symptoms.begin(), symptom_text);
  Facts facts{{"SUSPECT", chain.suspect().id + ", until a trial confirms it", report::Tone::doubtful},
              {"Symptom", onpar::join(symptoms, "; ")},
              {"Signal", link_text(*chain.signal)}};
  for (size_t index = 0; index < std::min(chain.settings.size(), most_settings); ++index)
    facts.push_back({index == 0 ? "Setting" : "or", link_text(chain.settings[index])});
  const std::string by_hand = "Make the change, record again, and diagnose the two recordings.";
  facts.insert(facts.end(),
               {{"Fix", chain.fix}, {"Trial", chain.trial.empty() ? by_hand : chain.trial}, {"Next", chain.next}});
  return facts;
}

report::Table step_table(const StepFigures& ours, const StepFigures& theirs, double scale) {
  if (!ours.mean_ms) return {};
  report::Table table{"lrrr", {"ms a step", "Run", scale == 1 ? "Reference" : "Reference, scaled", "Change"}};
  if (!theirs.mean_ms) table.heading = {"ms a step", "Run", "Share"};
  const auto add = [&](const std::string& label, std::optional<double> now, std::optional<double> before) {
    if (before) *before *= scale;
    if (theirs.mean_ms && (now || before)) {
      table.rows.push_back(
          {label, ms_text(now), ms_text(before), now && before ? fmt::format("{:+.2f}", *now - *before) : "-"});
    } else if (now) {
      table.rows.push_back({label, ms_text(now), format_share(*now / *ours.mean_ms, 0)});
    }
  };
  const auto add_direction = [&](const std::string& label, double ExposedTransfer::* ms) {
    const auto of = [&](const StepFigures& step) {
      return step.exposed_transfer ? std::optional(*step.exposed_transfer.*ms) : std::nullopt;
    };
    if (std::max(of(ours), of(theirs)) >= 0.005) add(label, of(ours), of(theirs));
  };
  add("mean", ours.mean_ms, theirs.mean_ms);
  add("  compute", ours.parts.compute_ms, theirs.parts.compute_ms);
  add("  exposed communication", ours.parts.exposed_comm_ms, theirs.parts.exposed_comm_ms);
  add("  exposed transfer", ours.parts.exposed_transfer_ms, theirs.parts.exposed_transfer_ms);
  add_direction("    of it, to the GPU", &ExposedTransfer::host_to_device_ms);
  add_direction("    of it, to the host", &ExposedTransfer::device_to_host_ms);
  add_direction("    of it, GPU to GPU", &ExposedTransfer::device_to_device_ms);
  add("  idle", ours.parts.idle_ms, theirs.parts.idle_ms);
  add("median", ours.median_ms, theirs.median_ms);
  return table;
}

/// "1-3 (warm-up) and 9 (stub)".
std::string left_out_text(std::span<const LeftOutStep> steps) {
  std::vector<std::string> stretches;
  for (auto first = steps.begin(); first != steps.end();) {
    auto last = first;
    while (last + 1 != steps.end() && last[1].reason == first->reason && last[1].number == last->number + 1) ++last;
    const std::string end = last == first ? "" : fmt::format("-{}", last->number);
    stretches.push_back(fmt::format("{}{} ({})", first->number, end, first->reason));
    first = last + 1;
  }
  return listed(stretches, 5);
}

std::string steps_text(const StepFigures& step) {
  if (step.basis == Basis::published) return "A published step time, which is taken as exact.";
  if (step.basis == Basis::typed) return "A step time that was typed in, and taken as exact.";
  std::string text = counted(step.count.value_or(0), "steady step");
  if (step.runs > 1) text += fmt::format(" in {} runs", *step.runs);
  if (step.rate) text += fmt::format(" at {:.5g} {}", *step.rate, step.rate_unit);
  text += fmt::format(", from {} ({})",
                      step.basis == Basis::recording ? "inside the job"
                      : step.basis == Basis::log     ? "a log"
                                                     : "a trace",
                      step.found_by);
  if (step.left_out && !step.left_out->empty()) text += "; left out: " + left_out_text(*step.left_out);
  return text + ".";
}

std::string ranks_text(const RankCounts& ranks) {
  if (ranks.seen <= 1 && ranks.total <= 1) return "";
  std::string text = ranks.total > 0 ? fmt::format(" {} of {} seen", ranks.seen, counted(*ranks.total, "rank"))
                                     : fmt::format(" {} seen", counted(ranks.seen, "GPU"));
  if (ranks.stages > 1) text += fmt::format(", in {} pipeline stages", ranks.stages);
  if (ranks.hosts.empty()) return text + "; the traces name no host.";
  return fmt::format("{}, on {}.", text, listed({ranks.hosts.begin(), ranks.hosts.end()}, 4));
}

std::string side_text(const RunFigures& side) {
  std::string text = side.step ? steps_text(*side.step) : "";
  if (side.ranks) text += ranks_text(*side.ranks);
  if (side.step && side.step->basis != Basis::recording && !side.logs.empty()) {
    const LogFigures& log = side.logs[0];
    text += " " + log.caveat;
    if (!log.pattern.empty()) text += fmt::format(" If that is wrong, correct this: --step-pattern '{}'", log.pattern);
  }
  return std::string(trim(text));
}

std::string wall_time_text(const RunFigures& run) {
  const bool is_recorded = run.recorded && run.recorded->wall;
  if (!is_recorded && (run.logs.empty() || !run.logs[0].wall)) return "";
  const joblog::WallTime& wall = is_recorded ? *run.recorded->wall : *run.logs[0].wall;
  std::vector<std::string> parts;
  for (const auto& [pauses, name] :
       {std::pair(wall.checkpoints, "checkpoints"), {wall.evaluation, "evaluation"}, {wall.restarts, "restarts"}}) {
    if (pauses && pauses->ms > 0) parts.push_back(fmt::format("{} to {}", format_duration(pauses->ms), name));
  }
  return parts.empty() ? "" : fmt::format("Of {}, {}.", format_duration(wall.total_ms), listed(parts));
}

std::string interval_text(const ComparisonFigures& comparison, const RunFigures& run) {
  if (!comparison.low) return "";
  const bool is_from_logs = comparison.basis == Basis::log && !run.timelines.empty();
  return fmt::format("{} to {} of the reference, with 95% confidence{}.", format_share(comparison.low),
                     format_share(comparison.high), is_from_logs ? ", from the logs, which have more steps" : "");
}

std::string gap_text(const StepGap& gap) {
  const double notable_ms = std::max(std::abs(gap.gap_ms) / 50, gap.reference_ms / 200);
  double rest_ms = gap.gap_ms;
  std::string causes;
  for (const auto& [id, ms] : gap.causes) {
    if (std::abs(ms) < notable_ms) continue;
    causes += fmt::format("{:+.2f} {}, ", ms, id);
    rest_ms -= ms;
  }
  return causes.empty() ? "" : fmt::format("{:+.2f} ms: {}{:+.2f} remainder.", gap.gap_ms, causes, rest_ms);
}

/// On the batches and GPU counts that were not given. Empty for two files that are silent alike.
std::string assumed_work_text(const WorkFigures& work, const ComparisonFigures& comparison) {
  const auto& [ours, theirs] = work.unstated;
  const bool is_plain = ours == theirs && work.allowed_for.empty() && comparison.reference_basis != Basis::typed;
  if (!work.comparable || is_plain) return "";
  std::vector<std::string> missing;
  for (const auto& [key, name] : {std::pair("global_batch", "batch"), std::pair("gpus", "GPU count")}) {
    const bool run_lacks = std::ranges::count(ours, key) > 0;
    const bool reference_lacks = std::ranges::count(theirs, key) > 0;
    const std::string_view whose = !run_lacks ? "the reference's" : reference_lacks ? "either side's" : "the run's";
    if (run_lacks || reference_lacks) missing.push_back(fmt::format("{} {}", whose, name));
  }
  return missing.empty() ? "" : fmt::format("Not stated, and so not checked: {}.", listed(missing));
}

std::string work_text(const WorkFigures& work, const ComparisonFigures& comparison) {
  std::string assumed = assumed_work_text(work, comparison);
  if (work.step_scale.value_or(1) == 1 || !comparison.gap) return assumed;
  return std::string(trim(fmt::format(
      "A GPU does {:.3g} times the reference's work in a step, so the reference's times are scaled by that. {}",
      *work.step_scale, assumed)));
}

std::string money_text(const Money& money, std::string_view currency) {
  if (!money.gpu_hours_a_month)
    return money.gpus ? "Unknown, since no lost time was measured." : "Unknown: give --gpus.";
  if (*money.gpu_hours_a_month == 0) return "None beyond the noise.";
  return fmt::format(
      "{}{} GPU-hours a month on {}{}.", money.of == LostTime::gap ? "" : "Up to ",
      format_rounded(*money.gpu_hours_a_month), counted(money.gpus.value_or(0), "GPU"),
      money.cost_a_month && money.price
          ? fmt::format(", or {} at {} a GPU-hour", in_currency(format_money(*money.cost_a_month), currency),
                        format_money(*money.price))
          : "; --price puts it in money");
}

std::string profile_text(const profile::Figures& profile) {
  std::vector<std::string> signals;
  for (const auto& [id, percent] : profile.signals) {
    if (percent >= 0.1) signals.push_back(fmt::format("{} {:.1f}%", id, percent));
  }
  return signals.empty() ? "" : onpar::join(signals, ", ") + ".";
}

void add_comparison_figures(const ComparisonFigures& it, std::vector<KeyFigure>& figures) {
  if (!it.ratio) return;
  const std::string interval =
      it.low ? fmt::format("interval {} to {}", format_share(it.low), format_share(it.high)) : "no interval";
  figures.push_back({"Of the reference", format_share(it.ratio), fmt::format("bar {:g}%; {}", 100 * it.bar, interval)});
  const std::string gap = it.gap ? signed_duration(it.gap->gap_ms) + " a step" : "";
  figures.push_back({*it.ratio > 1 ? "Ahead by" : "The gap", format_share(std::abs(1 - *it.ratio)),
                     it.low < 1 && it.high > 1 ? "within the noise" : gap});
}

void add_money_figure(const std::optional<Money>& money, bool has_gap, std::vector<KeyFigure>& figures) {
  const std::string label = money && money->of == LostTime::winnable ? "Could be won a month, at most" : "Cost a month";
  if (!money || !money->gpu_hours_a_month) {
    if (has_gap) figures.push_back({label, "Unknown", money ? "" : "no price was given"});
    return;
  }
  const std::string hours = format_number(money->gpu_hours_a_month, "GPU-hours");
  const std::string gpus = counted(money->gpus.value_or(0), "GPU");
  figures.push_back(money->cost_a_month && money->price
                        ? KeyFigure{label, format_money(*money->cost_a_month),
                                    fmt::format("{} on {}, at {} a GPU-hour", hours, gpus, format_money(*money->price)),
                                    true}
                        : KeyFigure{label, hours, fmt::format("on {}; no price was given", gpus)});
}

void add_step_figures(const StepFigures& ours, const StepFigures& theirs, std::vector<KeyFigure>& figures) {
  if (ours.mean_ms && theirs.mean_ms) {
    figures.push_back({"Mean step", format_duration(ours.mean_ms),
                       fmt::format("reference {}{}", format_duration(theirs.mean_ms),
                                   theirs.basis == Basis::typed ? ", typed in" : "")});
  } else if (ours.mean_ms) {
    figures.push_back({"Mean step", format_duration(ours.mean_ms), "of " + counted(ours.count.value_or(0), "step")});
    if (ours.parts.compute_ms && *ours.mean_ms > 0)
      figures.push_back({"The GPU computes", format_share(*ours.parts.compute_ms / *ours.mean_ms), "of the step"});
  } else if (ours.rate) {
    figures.push_back({"Mean rate", format_number(ours.rate), ours.rate_unit});
  }
}

}  // namespace

std::string ms_text(std::optional<double> ms) { return ms ? fmt::format("{:.2f}", *ms) : "-"; }

std::string signed_duration(double ms) { return (ms < 0 ? "−" : "+") + format_duration(std::abs(ms)); }

void view(const Report<Figures>& result, report::Page& page) {
  const Figures& figures = result.figures;
  const RunFigures none;
  const RunFigures& run = figures.run ? *figures.run : none;
  const RunFigures& reference = figures.reference ? *figures.reference : none;
  const ComparisonFigures comparison = figures.comparison.value_or(ComparisonFigures());
  const StepGap gap = comparison.gap.value_or(StepGap());
  const WorkFigures work = figures.work.value_or(WorkFigures());
  const bool is_other_work = figures.work && !work.comparable;
  const double scale = work.step_scale.value_or(1);
  const StepFigures step = run.step.value_or(StepFigures());
  const StepFigures reference_step = reference.step.value_or(StepFigures());
  const profile::Figures host = run.profile.value_or(profile::Figures());

  if (figures.failure) add_failure(*figures.failure, page);
  if (figures.goodput) add_goodput(*figures.goodput, result.outcome.currency, page);
  add_comparison_figures(comparison, page.key_figures);
  // A failure and a campaign have costs of their own.
  const bool shows_money = figures.money && (figures.money->lost_share || (!figures.failure && !figures.goodput));
  add_money_figure(shows_money ? figures.money : std::nullopt, gap.gap_ms > 0, page.key_figures);
  add_step_figures(step, reference_step, page.key_figures);
  if (std::string assumed = assumed_work_text(work, comparison); !assumed.empty())
    page.key_figures.push_back({"The same work", "Assumed", std::move(assumed)});
  views::add_fabric_key_figures(run.fabric, page);

  for (const Chain& chain : figures.chains) {
    if (chain.signal) page.add({"", {suspect_facts(chain)}});
  }
  page.add({"", {report::open_findings(result.outcome)}});
  page.add(published_section(figures.published));
  page.add(waterfall(gap, scale != 1));
  page.add({"", {step_table(step, is_other_work ? StepFigures() : reference_step, scale)}});
  add_efficiency(run, figures.reference.has_value(), page);
  // Steps of different work cannot be drawn side by side.
  add_step_charts(run, is_other_work || scale != 1 ? none : reference, page);
  if (run.replay) add_replay(*run.replay, page);
  views::add_fabric_sections(run.fabric, reference.fabric, page);
  page.add(host_profile(host, reference.profile.value_or(profile::Figures())));

  Facts facts{{"Interval", interval_text(comparison, run)},
              {"Gap", gap_text(gap)},
              {"Work", work_text(work, comparison)},
              {"Cost", shows_money ? money_text(*figures.money, result.outcome.currency) : ""},
              {"Run", side_text(run)},
              {"Reference", side_text(reference)},
              {"Wall time", wall_time_text(run)},
              {"Busy CPU", profile_text(host)}};
  std::ranges::move(recorded_facts(run), std::back_inserter(facts));
  const auto is_of_kernels = [](const Finding& it) { return it.id.starts_with("kernel."); };
  if (std::ranges::any_of(result.outcome.findings, is_of_kernels))
    facts.push_back({"Tune", "`onpar tune job -- COMMAND` tries such fixes on the unedited script."});
  // Only the costliest symptom's, or advice would crowd out the findings.
  if (!figures.chains.empty() && !figures.chains[0].signal) {
    if (!run.samples.empty()) facts.push_back({"Trial", figures.chains[0].trial});
    facts.push_back({"Next", figures.chains[0].next});
  }
  page.add({"", {facts}});
}

std::vector<Term> terms(const Report<Figures>& result) {
  const Figures& it = result.figures;
  const auto& [comparison, money, run, reference] = std::tie(it.comparison, it.money, it.run, it.reference);
  std::vector<Term> all{{"Bar", comparison ? fmt::format("{:g}% of the reference.", 100 * comparison->bar)
                                           : "None: the run was not compared with a reference."}};
  if (reference && reference->step && reference->step->basis == Basis::typed) {
    all.push_back({"Typed in", fmt::format("The reference: a step of {}, which was not measured.",
                                           format_duration(reference->step->mean_ms))});
  }
  if (it.published && it.published->run)
    all.push_back({"Published", fmt::format("The reference, which was not measured: {}", it.published->run->source)});
  if (money && money->gpus && (!run || money->gpus != run->shape.gpus))
    all.push_back({"Typed in", fmt::format("The number of GPUs: {}.", *money->gpus)});
  if (money && money->price)
    all.push_back({"Typed in", fmt::format("The price: {} a GPU-hour.",
                                           in_currency(fmt::format("{:g}", *money->price), result.outcome.currency))});
  return all;
}

}  // namespace onpar::diagnose
