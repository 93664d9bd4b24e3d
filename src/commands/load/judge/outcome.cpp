#include "load/judge/outcome.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "load/judge/judge.h"

namespace onpar::load {
namespace {

void append(std::vector<Finding>& findings, const std::vector<Finding>& more) {
  findings.insert(findings.end(), more.begin(), more.end());
}

std::string load_text(double load, const Options& options) {
  return level_text(options.level.rate ? Level{.rate = load} : Level{std::llround(load)});
}

std::string missed_gates(const Stage& stage) {
  std::vector<std::string> missed;
  const bool has_failed = stage.verdict() == Verdict::fail;
  for (const GateResult& result : stage.gates) {
    if (has_failed ? result.status != Status::fail : !result.is_over()) continue;
    missed.push_back(fmt::format("{} is {} against a limit of {}", result.gate.figure(),
                                 result.gate.format(*result.observed), result.gate.format(result.gate.limit)));
  }
  if (!missed.empty()) return listed(missed, 3);
  return stage.has_finding(explained::held_back) ? "the rate was held back" : "the server fell ever further behind";
}

/// Whether the server is to blame for a stage's miss.
bool is_overloaded(const Stage& stage) {
  return stage.verdict() == Verdict::fail ||
         (stage.has_finding(explained::backlog) && !stage.has_finding(explained::held_back));
}

/// The stage at the least load that was too much.
const Stage* first_miss(const Run& run) {
  return run.capacity ? last_stage_at(run, run.capacity->lowest_missed) : nullptr;
}

std::string open_gates(const Stage& stage) {
  std::vector<std::string> open;
  for (const GateResult& result : stage.gates) {
    if (result.status == Status::unknown)
      open.push_back(fmt::format("{} is open, since {}", result.gate.text(), result.why_unknown));
  }
  return open.empty() ? "the run could not be judged" : listed(open, 3);
}

std::string best_goodput_text(const Run& run) {
  const Stage* best = best_goodput_stage(run);
  if (best == nullptr) return "";
  return fmt::format(" The best goodput inside the gates is {} output tokens a second, at {}.",
                     format_rounded(best->figures.per_second(best->figures.good_output_tokens)),
                     level_text(best->level));
}

Finding capacity_finding(const Run& run, const Options& options) {
  using enum Ending;
  const auto& [ending, met, missed] = *run.capacity;
  const std::string why = missed ? missed_gates(*first_miss(run)) : "";
  if (ending == none && first_miss(run)->verdict() != Verdict::fail) {
    return make_finding(explained::capacity, Status::unknown,
                        fmt::format("The capacity is unknown: even at {}, {}.", load_text(*missed, options), why));
  }
  if (ending == none) {
    return make_finding(explained::capacity, Status::fail,
                        fmt::format("No load meets every gate: even at {}, {}.", load_text(*missed, options), why));
  }
  if (ending == undecided) {
    return make_finding(explained::capacity, Status::unknown,
                        fmt::format("The capacity is unknown: the run at {} could not be judged.{}",
                                    level_text(run.stages.back().level),
                                    met ? fmt::format(" The gates held at {}.", load_text(*met, options)) : ""));
  }
  const Stage& best = main_stage(run);
  if (best.verdict() == Verdict::fail) {
    return make_finding(explained::capacity, Status::fail,
                        fmt::format("{}t {}, the most that the other gates allow, {}.",
                                    best_goodput_stage(run) == nullptr ? "No load meets every gate: a" : "A",
                                    load_text(*met, options), missed_gates(best)));
  }
  if (best.verdict() == Verdict::unknown) {
    return make_finding(explained::capacity, Status::unknown,
                        fmt::format("The capacity is unknown: the search ended at {}, where {}.",
                                    load_text(*met, options), open_gates(best)));
  }
  const bool is_floor = ending == ceiling || !is_overloaded(*first_miss(run));
  const std::string tokens = format_rounded(best.figures.per_second(best.figures.output_tokens));
  return make_finding(explained::capacity, Status::pass,
                      fmt::format("The capacity is {}{}, for {} output tokens a second. {}.",
                                  is_floor ? "at least " : "", load_text(*met, options), tokens,
                                  ending == ceiling ? "The search goes no higher"
                                                    : fmt::format("At {}, {}", load_text(*missed, options), why)));
}

std::optional<Finding> limit_finding(const Stage& stage) {
  const std::optional<Limit> limit = limit_of(stage);
  if (!limit || limit->resource == Resource::client || !is_overloaded(stage)) return std::nullopt;
  Finding found = with_subject(std::string(name_of(limit->resource)),
                               make_finding(explained::limit, Status::warn,
                                            fmt::format("{} That was at {}.", limit->reason, level_text(stage.level))));
  found.fix = limit->fix;
  return found;
}

std::optional<Finding> changed_answers(const Stage& stage, const Reference& reference) {
  int64_t compared = 0;
  int64_t different = 0;
  for (const Record& record : stage.traffic.records) {
    const std::optional<bool> is_same = matches(record, reference);
    compared += int{is_same.has_value()};
    different += int{is_same == false};
  }
  if (different == 0) return std::nullopt;
  return make_finding(explained::answers, Status::warn,
                      fmt::format("{} of {} differ from the reference's, at temperature 0.", format_count(different),
                                  counted(compared, "answer")));
}

/// A server that reports its cache hits is judged by them instead.
std::optional<Finding> repeated_prompts(const Stage& stage, const Options& options, const Reference& reference) {
  const bool judges_speed = has_latency_gate(options.gates) || has_gate(options.gates, Metric::regression);
  const bool reports_hits = stage.figures.cached_tokens || (stage.server && stage.server->cache_hit_share);
  const auto is_repeated = [&](const Record& record) { return matches(record, reference).has_value(); };
  if (!judges_speed || reports_hits || stage.repeats > 0 || std::ranges::none_of(stage.traffic.records, is_repeated)) {
    return std::nullopt;
  }
  return make_finding(
      explained::prefix_cache, Status::warn,
      "The reference run sent the same prompts. If they were still in the server's cache, time to the first "
      "token looks better than it is.");
}

std::vector<Finding> reference_findings(const Run& run, const Options& options, const Reference& reference) {
  std::vector<Finding> findings;
  std::vector<std::string> worse;
  for (const Difference& each : differences(run, reference)) {
    if (each.status == Shift::worse) worse.push_back(fmt::format("{} by {}", each.figure, format_share(each.loss, 0)));
  }
  if (!worse.empty()) {
    findings.push_back(make_finding(explained::regression, Status::warn,
                                    fmt::format("Worse than the reference: {}.", listed(worse, 10))));
  }
  if (const std::vector<Change> changed = changes(reference.figures.setup, setup_of(run, options));
      changed.size() > 1) {
    findings.push_back(
        make_finding(explained::changes, Status::warn,
                     "More than one thing changed since the reference, so no difference can be put down to one."));
    for (const Change& change : changed) {
      findings.back().evidence.push_back({change.what, fmt::format("{}, now {}", change.reference, change.now)});
    }
  }
  if (reference.verdict != Verdict::pass) {
    findings.push_back(with_subject(
        reference.input.name, make_finding(explained::reference, Status::warn, "The reference run did not pass.")));
  }
  if (const auto repeated = repeated_prompts(main_stage(run), options, reference)) findings.push_back(*repeated);
  const std::optional<Finding> answers = changed_answers(main_stage(run), reference);
  if (answers && options.temperature == 0) findings.push_back(*answers);
  return findings;
}

bool is_users_gate(const GateResult& result) {
  return !result.gate.is_default || result.gate.metric == Metric::quality;
}

/// A reference is a bar only where it was kept: without a gate on it, a loss fails nothing.
bool has_bar(const Stage& stage, const Options& options, const Reference* reference,
             const std::vector<Finding>& findings) {
  if (std::ranges::any_of(stage.gates, is_users_gate)) return true;
  return reference != nullptr && other_work(stage, options, *reference).empty() &&
         std::ranges::count(findings, explained::regression.id, &Finding::id) == 0;
}

std::string summary_of(const Stage& stage, const Outcome& outcome) {
  const Measurements& figures = stage.figures;
  const std::vector<Finding>& findings = outcome.findings;
  const std::string done = fmt::format("{} of {} succeeded at {}", format_count(figures.succeeded),
                                       counted(figures.offered, "request"), level_text(stage.level));
  if (outcome.verdict == Verdict::fail) return fmt::format("{}, and {}.", done, missed_gates(stage));
  const auto cause = std::ranges::find_if(findings, [](const Finding& each) { return each.unmet.has_value(); });
  if (cause != findings.end()) {
    return fmt::format("{}, but there is no pass. {}", done,
                       (stage.validity.empty() ? *cause : stage.validity.front()).summary);
  }
  const auto unknowns = std::ranges::count(findings, Status::unknown, &Finding::status);
  return fmt::format(
      "{}, and {}.{}", done,
      std::ranges::any_of(stage.gates, is_users_gate) ? "every gate is met" : "no latency target was set",
      unknowns > 0 ? fmt::format(" {} could not be read.", counted(unknowns, "source")) : "");
}

std::string sweep_text(const Run& run) {
  std::vector<std::string> met;
  for (const Stage& stage : run.stages) {
    if (stage.verdict() == Verdict::pass) met.push_back(fmt::format("{:g}", stage.level.load()));
  }
  if (!run.is_sweep || met.empty() || std::ranges::none_of(run.stages.front().gates, is_users_gate)) return "";
  return fmt::format(" The gates held at {} {}.", run.stages.front().level.rate ? "a rate of" : "concurrency",
                     listed(met, met.size()));
}

}  // namespace

std::vector<Difference> differences(const Run& run, const Reference& reference) {
  std::vector<Difference> all = differences(main_stage(run), reference);
  const std::optional<double> before = reference.figures.capacity.value_or(CapacityFigures()).value;
  // Searches end at different loads, each with its latencies just inside the gates.
  if (run.capacity || before) std::erase_if(all, [](const Difference& each) { return each.figure != "tokens"; });
  if (run.capacity && run.capacity->ending == Ending::found && before > 0) {
    all.push_back(capacity_difference(*before, *run.capacity->highest_met));
  }
  return all;
}

Outcome outcome_of(const Run& run, const Options& options, const Reference* reference) {
  const Stage& stage = main_stage(run);
  Outcome outcome{.command = "load", .findings = gate_findings(stage), .currency = options.currency};
  std::vector<Finding>& findings = outcome.findings;
  append(findings, (run.is_sweep ? stage : run.stages.back()).validity);
  append(findings, warnings_about(stage));
  const Stage* overloaded = first_miss(run);
  if (const auto limit = limit_finding(overloaded != nullptr ? *overloaded : stage)) findings.push_back(*limit);
  const ServedModel served = served_model(run, options);
  if (served.finding) findings.insert(findings.begin(), *served.finding);
  if (reference != nullptr) append(findings, reference_findings(run, options, *reference));
  if (run.capacity) {
    Finding capacity = capacity_finding(run, options);
    capacity.summary += best_goodput_text(run);
    if (capacity.status == Status::unknown) capacity.unmet = Requirement::positive_evidence;
    findings.insert(findings.begin(), std::move(capacity));
  }

  outcome.verdict = overall_verdict(Verdict::pass, findings);
  outcome.has_bar = has_bar(stage, options, reference, findings);
  outcome.summary = run.capacity ? findings.front().summary : summary_of(stage, outcome) + sweep_text(run);
  if (served.finding && !contains(outcome.summary, served.finding->summary)) {
    outcome.summary = fmt::format("{} {}", served.finding->summary, outcome.summary);
  } else if (!served.finding && !served.names.empty() && served.names != std::vector{options.model}) {
    outcome.summary += fmt::format(" The server names the model {}.", listed(served.names));
  }
  if (options.trace) outcome.inputs.push_back(options.trace->input);
  if (reference != nullptr) outcome.inputs.push_back(reference->input);
  return outcome;
}

}  // namespace onpar::load
