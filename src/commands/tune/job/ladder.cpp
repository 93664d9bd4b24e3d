#include "tune/job/ladder.h"

#include <algorithm>
#include <cmath>

#include "base/statistics.h"
#include "base/text.h"
#include "tune/job/catalogue.h"

namespace onpar::tune {
namespace {

using Kind = JobChange::Kind;

constexpr double least_gain = 1.015;
constexpr double least_gain_across_processes = 1.05;
constexpr double plain_gain = 1.15;  // One look decides it.
constexpr int most_looks = 3;

/// Once the step has shrunk to this share, the limit may have moved.
constexpr double diagnose_again_at = 0.9;
constexpr double try_again_at = 0.8;

constexpr double least_share = 0.005;  // Of the step, for a change to be worth a look.
constexpr double waiting_share = 0.15;

Settings with(Settings settings, const Change& change) {
  settings[change.name] = change.value;
  return settings;
}

double busy_ms(const diagnose::StepParts& parts) {
  return parts.compute_ms.value_or(0) + parts.exposed_comm_ms.value_or(0) + parts.exposed_transfer_ms.value_or(0);
}

/// As when another process had the GPU during the profile.
bool is_disturbed(const diagnose::StepParts& parts, double step_ms) { return parts.compute_ms > 1.15 * step_ms; }

struct Point {
  Settings settings;
  Screening seen;
  std::optional<StepDiagnosis> diagnosis;
  double diagnosed_at_ms = 0;
  Settings diagnosed_with;

  [[nodiscard]] double ms() const { return seen.pace.ms; }

  [[nodiscard]] bool waits_for_workers() const {
    return seen.workers > 0 && seen.pace.loader_ms > waiting_share * ms();
  }

  /// The profiler slows the host, so its idle time would be too high.
  [[nodiscard]] double idle_share() const { return diagnosis ? 1 - busy_ms(diagnosis->parts) / ms() : 1; }
};

struct Candidate {
  const JobChange* known = nullptr;
  Decision decision;
  double decided_at_ms = 0;
  bool has_just_won = false;
  Settings ruled_out_with;
};

/// Their gains overlap, so they are not added up.
double largest_of(const std::map<std::string, double>& gains, const JobChange& known) {
  double largest = 0;
  for (const std::string_view cure : words(known.cures)) {
    if (const auto found = gains.find(std::string(cure)); found != gains.end())
      largest = std::max(largest, found->second);
  }
  return largest;
}

std::optional<double> predicted_at(const Point& point, const JobChange& known) {
  if (!point.diagnosis || point.diagnosis->gain_ms.empty() || known.cures.empty()) return std::nullopt;
  const double step_ms = point.diagnosis->step_ms;
  return step_ms / std::max(step_ms - largest_of(point.diagnosis->gain_ms, known), 0.02 * step_ms);
}

/// Whether it shortens the kernels, and so may win once compiling and graphs have taken the host out of the way.
bool is_hidden_by_host(const Point& point, const JobChange& known) {
  if (known.kind != Kind::kernels || !point.diagnosis) return false;
  const double least_saved_share = point.idle_share() > waiting_share ? 0.03 : 0.1;
  return largest_of(point.diagnosis->saved_ms, known) >
         least_saved_share * point.diagnosis->parts.compute_ms.value_or(0);
}

/// These choose other kernels throughout, which the replay foresees only in part.
bool is_hard_to_foresee(const JobChange& known) {
  return known.name == "ONPAR_BF16" || known.name == "ONPAR_CHANNELS_LAST";
}

/// Why it cannot help here, or nothing.
std::string_view objection_to(const Point& point, const Candidate& candidate) {
  const JobChange& known = *candidate.known;
  const Pace& pace = point.seen.pace;
  if (known.name == workers_setting) {
    if (parse_integer(candidate.decision.change.value) <= point.seen.workers) return "the loader has as many already";
    return pace.loader_ms < 4 * least_share * pace.ms ? "the step does not wait for the loader" : "";
  }
  if (point.waits_for_workers()) return "the step waits for the loader's workers";
  if (known.kind == Kind::pauses) return pace.gc_ms < 2 * least_share * pace.ms ? "collections take no time" : "";
  if (!point.diagnosis) return "";
  if (known.kind == Kind::graphs) return point.idle_share() < 0.03 ? "the GPU is never idle" : "";
  if (known.name == "ONPAR_CUDNN_BENCHMARK" && point.diagnosis->convolution_ms < 0.25 * pace.ms)
    return "convolutions take little of the step";
  if (known.kind == Kind::compile || known.cures.empty() || known.name == "ONPAR_KEEP_CACHE") return "";
  if (is_hard_to_foresee(known)) return "";
  if (known.name == "ONPAR_FUSED_OPTIMIZER" && point.idle_share() > waiting_share)
    return "";  // It spares the host too.
  const StepDiagnosis& found = *point.diagnosis;
  const double most_ms = std::max(largest_of(found.gain_ms, known), largest_of(found.saved_ms, known));
  const bool is_named = std::ranges::any_of(words(known.cures), [&](std::string_view cure) {
    return found.gain_ms.empty() && found.findings.contains(std::string(cure));
  });
  return most_ms < least_share * found.step_ms && !is_named ? "the diagnosis shows nothing for it to win" : "";
}

class Climber {
 public:
  Climber(std::span<const Change> changes, const Screener& screener) : screener_(screener) {
    for (const Change& change : changes) candidates_.push_back({job_change(change), {.change = change}});
  }

  Ladder run(const Settings& base) && {
    ladder_.rungs.fill({base});
    Point eager{base, ask(Question::long_time, base)};
    ladder_.failure = eager.seen.failure;
    if (eager.ms() == 0) return std::move(ladder_);
    diagnose(eager);
    if (eager.diagnosis)
      std::tie(ladder_.before, ladder_.findings) = std::pair(eager.diagnosis->parts, eager.diagnosis->findings);

    Point best = eager;
    for (size_t index = 0; index < tier_count; ++index) {
      tier_ = static_cast<Tier>(index);
      const auto before = std::pair(eager.settings, hidden_);
      improve(eager, false);
      if (tier_ <= Tier::rounding || before != std::pair(eager.settings, hidden_)) {
        Point top = finished(eager);
        if (top.settings != best.settings && top.ms() * least_gain < best.ms()) {
          best = std::move(top);
          if (best.diagnosed_with != best.settings) best.diagnosed_at_ms = 0;
          diagnose(best);
        }
      }
      ladder_.rungs.at(index) = {best.settings,
                                 best.settings.contains(std::string(compile_setting)) ? best.seen.compile_s : 0,
                                 best.diagnosis ? std::optional(best.diagnosis->parts) : std::nullopt};
    }
    for (Candidate& candidate : candidates_) {
      if (candidate.decision.outcome == ChangeOutcome::untried && !ladder_.is_cut_short)
        continue;  // Its twin was taken.
      if (fits(candidate)) ladder_.decisions.push_back(std::move(candidate.decision));
    }
    return std::move(ladder_);
  }

 private:
  Screening ask(Question question, const Settings& settings) {
    std::optional<Screening> answer = ladder_.is_cut_short ? std::nullopt : screener_(question, settings);
    ladder_.is_cut_short = !answer;
    if (answer) traits_.insert(answer->traits.begin(), answer->traits.end());
    return answer.value_or(Screening());
  }

  void diagnose(Point& point) {
    const bool is_current =
        point.diagnosed_with == point.settings || point.ms() > diagnose_again_at * point.diagnosed_at_ms;
    if (point.diagnosed_at_ms > 0 && is_current) return;
    point.diagnosed_with = point.settings;
    point.diagnosis = profile_of(point);
    point.diagnosed_at_ms = point.ms();
  }

  std::optional<StepDiagnosis> profile_of(const Point& point) {
    const std::optional<StepDiagnosis> first = ask(Question::diagnosis, point.settings).diagnosis;
    return first && is_disturbed(first->parts, point.ms()) ? ask(Question::diagnosis, point.settings).diagnosis : first;
  }

  /// A host that limits the step both with and without a change hides its gain from the clock, but not from a profile.
  bool shortens_kernels(const Point& point, const Point& changed) {
    const std::optional<StepDiagnosis> after = point.diagnosis ? profile_of(changed) : std::nullopt;
    return after && after->parts.compute_ms < 0.9 * point.diagnosis->parts.compute_ms.value_or(0);
  }

  [[nodiscard]] bool fits(Candidate& candidate) const {
    const bool draws_anew = candidate.known->name == workers_setting && traits_.contains("random_loader");
    candidate.decision.tier = draws_anew ? Tier::sampling : candidate.known->tier;
    return std::ranges::all_of(words(candidate.known->needs),
                               [&](std::string_view trait) { return traits_.contains(std::string(trait)); });
  }

  [[nodiscard]] bool is_open(Candidate& candidate, const Point& point) const {
    const Decision& decision = candidate.decision;
    if (!fits(candidate) || decision.tier > tier_ || point.settings.contains(decision.change.name)) return false;
    if (candidate.known->kind >= Kind::compile) return true;
    if (decision.outcome == ChangeOutcome::untried) return true;
    if (decision.outcome == ChangeOutcome::ruled_out && decision.reason != nothing_to_act_on)
      return candidate.ruled_out_with != point.settings;
    const bool is_costly = candidate.known->kind == Kind::start && decision.outcome == ChangeOutcome::no_gain;
    return !is_costly && decision.outcome != ChangeOutcome::rejected && decision.reason != nothing_to_act_on &&
           point.ms() < try_again_at * candidate.decided_at_ms;
  }

  /// Adds one change after another, the most promising first.
  void improve(Point& point, bool is_compiled) {
    while (!ladder_.is_cut_short) {
      Candidate* next = nullptr;
      const auto promise = [&](const Candidate& it) {
        if (it.known->name == workers_setting) return HUGE_VAL;  // A window starts with a full queue of batches.
        return it.known->kind == Kind::start ? 0 : predicted_at(point, *it.known).value_or(1);
      };
      diagnose(point);
      for (Candidate& candidate : candidates_) {
        const bool is_worth_compiling = candidate.known->kind == Kind::kernels && promise(candidate) > 1.08;
        const bool is_in_reach =
            candidate.known->kind <= (is_compiled ? Kind::pauses : Kind::start) || is_worth_compiling;
        if (is_in_reach && is_open(candidate, point) && (next == nullptr || promise(candidate) > promise(*next)))
          next = &candidate;
      }
      if (next == nullptr) return;
      const bool may_win_later = is_hidden_by_host(point, *next->known);
      if (std::optional<Point> changed = tried(point, *next); next->has_just_won) {
        point = *std::move(changed);
      } else if (changed &&
                 (may_win_later || (is_hard_to_foresee(*next->known) && shortens_kernels(point, *changed)))) {
        hidden_.insert({next->decision.change.name, next->decision.change.value});
      }
    }
  }

  /// With compiling and graphs, which would have to be made again after most other changes.
  Point finished(Point& eager) {
    Point best = eager;
    Point point = eager;
    point.settings.insert(hidden_.begin(), hidden_.end());
    if (point.settings != eager.settings) {
      point.seen = ask(Question::short_time, point.settings);
      point.diagnosed_at_ms = 0;  // The step is as long as it was, but the kernels are not.
    }
    if (point.ms() == 0) point = eager;
    for (const Kind kind : {Kind::compile, Kind::graphs}) {
      for (Candidate& candidate : candidates_) {
        if (candidate.known->kind != kind || !is_open(candidate, point) || ladder_.is_cut_short) continue;
        if (kind == Kind::graphs) diagnose(point);
        // Graphs may yet free a compiled model that the host limits.
        std::optional<Point> changed = tried(point, candidate);
        if (changed && (kind == Kind::compile || candidate.has_just_won)) point = *std::move(changed);
        if (point.ms() * least_gain < best.ms()) best = point;
      }
    }
    if (best.settings == eager.settings) return best;
    const Settings before = best.settings;
    improve(best, true);
    for (const auto& setting : best.settings) {
      if (!before.contains(setting.first)) eager.settings.insert(setting);
    }
    return best;
  }

  /// Decides the candidate. Nothing if it was not measured, or failed.
  std::optional<Point> tried(Point& point, Candidate& candidate) {
    Decision& decision = candidate.decision;
    const std::string_view objection = objection_to(point, candidate);
    candidate.decided_at_ms = point.ms();
    candidate.has_just_won = false;
    if (!objection.empty()) {
      candidate.ruled_out_with = point.settings;
      if (!decision.screened)
        std::tie(decision.outcome, decision.reason) = std::pair(ChangeOutcome::ruled_out, objection);
      return std::nullopt;
    }
    const Decision earlier = decision;
    decision = {.change = decision.change,
                .outcome = ChangeOutcome::undecided,
                .tier = decision.tier,
                .predicted = predicted_at(point, *candidate.known)};
    Point changed = point;
    changed.settings = with(point.settings, decision.change);
    const bool is_faster = wins(point, changed, *candidate.known, decision);
    if (ladder_.is_cut_short) return std::nullopt;
    decision.reason = changed.seen.failure;
    decision.outcome = is_faster          ? ChangeOutcome::kept
                       : changed.ms() > 0 ? ChangeOutcome::no_gain
                                          : ChangeOutcome::rejected;
    if (decision.reason == nothing_to_act_on) decision.outcome = ChangeOutcome::ruled_out;
    candidate.has_just_won = is_faster;
    if (!is_faster && earlier.outcome == ChangeOutcome::kept) decision = earlier;  // It won in a lower tier.
    return changed.ms() > 0 ? std::optional(std::move(changed)) : std::nullopt;
  }

  /// Takes turns between the two until the gain is plain, or plainly none.
  bool wins(Point& point, Point& changed, const JobChange& known, Decision& decision) {
    const Question question = known.kind == Kind::pauses ? Question::long_time : Question::short_time;
    std::vector<double> gains;
    double compile_s = point.seen.compile_s;
    for (int look = 0; look < most_looks; ++look) {
      if (look > 0 || question == Question::long_time) {
        const Screening again = ask(question, point.settings);
        if (again.pace.ms > 0) point.seen.pace = again.pace;
      }
      changed.seen = ask(question, changed.settings);
      if (changed.ms() == 0) return false;
      changed.seen.compile_s = compile_s = std::max(compile_s, changed.seen.compile_s);
      // Whether a collection falls into a short stretch is chance.
      const auto ms = [&](const Point& it) {
        return it.ms() - (known.kind == Kind::pauses ? 0 : std::min(it.seen.pace.gc_ms, it.ms() / 2));
      };
      gains.push_back(ms(point) / ms(changed));
      const double gain = median(gains);
      decision.screened = gain;
      if (known.kind == Kind::start) return gain > least_gain_across_processes;
      if (gain > (look == 0 ? plain_gain : 1.05) && std::ranges::min(gains) > 1) return true;
      const bool was_expected = decision.predicted > 1.05;
      if (std::ranges::max(gains) < (look > 0 ? 1.005 : was_expected ? 0.7 : 0.98)) return false;
    }
    return median(gains) > (std::ranges::min(gains) > 1 ? least_gain : 1.05);
  }

  const Screener& screener_;
  std::vector<Candidate> candidates_;
  std::set<std::string> traits_;
  Tier tier_ = Tier::exact;
  Settings hidden_;  // See is_hidden_by_host.
  Ladder ladder_;
};

}  // namespace

std::optional<diagnose::StepParts> within_step(std::optional<diagnose::StepParts> profiled, double step_ms) {
  if (!profiled || is_disturbed(*profiled, step_ms)) return std::nullopt;
  profiled->idle_ms = std::max(step_ms - busy_ms(*profiled), 0.0);
  return profiled;
}

Ladder climb(const Settings& base, std::span<const Change> changes, const Screener& screen) {
  return Climber(changes, screen).run(base);
}

}  // namespace onpar::tune
