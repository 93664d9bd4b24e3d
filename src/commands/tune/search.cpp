#include "tune/search.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/statistics.h"

namespace onpar::tune {
namespace {

/// The chance that a search in which nothing helps keeps something, if every change reached confirmation.
constexpr double false_gain_chance = 0.05;

/// Confirmation is judged after this many pairs of runs, so that a large gain is settled early.
constexpr std::array looks{3, 5, 8, 12};

/// Less than this is not worth a setting, and is within what the order of runs can cause.
constexpr double least_gain = 0.005;

/// Machines drift, so a change is screened against the latest runs only.
constexpr size_t recent_runs = 6;

static_assert(most_trials_a_change == 3 + 2 * looks.back());

bool has_cost(const Observation& seen) { return seen.ending == Ending::measured || seen.ending == Ending::rounded; }

class Searcher {
 public:
  Searcher(std::span<const Change> changes, const Runner& runner) : runner_(runner) {
    for (const Change& change : changes) search_.decisions.push_back({.change = change});
  }

  Search run(const Chooser& choose, int opening) && {
    for (int index = 0; index < opening && is_going(); ++index) run_kept(index == 0 ? Phase::warm_up : Phase::baseline);
    while (const std::optional<size_t> next = is_going() ? choose(search_) : std::nullopt) {
      Decision& decision = search_.decisions[*next];
      changed_costs_.clear();
      if (!passes_screen(decision)) continue;
      decision.confirming.first = search_.trials.size();
      confirm(decision);
      decision.confirming.second = search_.trials.size();
    }
    return std::move(search_);
  }

 private:
  [[nodiscard]] bool is_going() const { return search_.stop == Stop::finished; }

  [[nodiscard]] std::span<const double> recent_costs() const {
    return std::span(kept_costs_).last(std::min(kept_costs_.size(), recent_runs));
  }

  std::optional<Observation> run_trial(Phase phase, const Settings& settings) {
    std::optional<Observation> seen = is_going() ? runner_(phase, settings) : std::nullopt;
    if (seen) search_.trials.push_back({phase, settings, *seen});
    if (is_going() && !seen) search_.stop = Stop::cut_short;
    if (seen && seen->ending == Ending::resumed) search_.stop = Stop::job_resumes;
    return is_going() ? seen : std::nullopt;
  }

  /// Runs what has been kept so far. Once the search is under way, one failure in a row is put down to chance.
  std::optional<double> run_kept(Phase phase) {
    std::optional<Observation> seen = run_trial(phase, search_.kept);
    if (seen && phase > Phase::baseline && (seen->ending == Ending::crashed || seen->ending == Ending::hung))
      seen = run_trial(phase, search_.kept);
    if (!seen) return std::nullopt;
    if (seen->ending == Ending::measured) {
      if (phase != Phase::warm_up) kept_costs_.push_back(seen->cost);
      return seen->cost;
    }
    const bool varies = seen->ending == Ending::rounded || seen->ending == Ending::changed_output;
    search_.stop = varies ? Stop::output_varies : Stop::baseline_failed;
    withdraw_all();
    return std::nullopt;
  }

  /// The job fails or varies, and the cause may be any of the changes.
  void withdraw_all() {
    for (Decision& decision : search_.decisions) {
      if (decision.outcome != ChangeOutcome::kept) continue;
      decision.outcome = ChangeOutcome::undecided;
      decision.reason = "a later run with it failed or gave another output";
    }
    search_.kept.clear();
    search_.gain.reset();
  }

  std::optional<double> run_changed(Phase phase, Decision& decision) {
    Settings settings = search_.kept;
    settings[decision.change.name] = decision.change.value;
    const std::optional<Observation> seen = run_trial(phase, settings);
    if (!seen) return std::nullopt;
    decision.outcome = has_cost(*seen) ? ChangeOutcome::undecided : ChangeOutcome::rejected;
    if (seen->cost > 0) {
      changed_costs_.push_back(seen->cost);
      decision.screened = mean(recent_costs()) / mean(changed_costs_);
    }
    if (seen->ending == Ending::rounded) decision.difference = std::max(decision.difference, seen->difference);
    if (has_cost(*seen)) return seen->cost;
    decision.reason = seen->reason;
    return std::nullopt;
  }

  /// Up to two runs, to drop what is plainly no faster. They play no part in the confirmation.
  bool passes_screen(Decision& decision) {
    std::vector<double> costs;
    for (const double errors_needed : {-0.5, 0.25}) {
      if (!costs.empty() && !run_kept(Phase::screen)) return false;
      const std::optional<double> cost = run_changed(Phase::screen, decision);
      if (!cost) return false;
      costs.push_back(*cost);
      const std::span<const double> recent = recent_costs();
      const double noise = std::sqrt(variance(recent)) / mean(recent);
      const double error =
          noise * std::sqrt(1 / static_cast<double>(recent.size()) + 1 / static_cast<double>(costs.size()));
      if (std::log(mean(recent) / mean(costs)) <= errors_needed * error) {
        decision.outcome = ChangeOutcome::no_gain;
        return false;
      }
    }
    return true;
  }

  /// Which of the two goes first alternates, so that a drift favours neither.
  bool run_pair(Decision& decision, std::vector<double>& old_costs, std::vector<double>& new_costs) {
    const bool starts_with_change = old_costs.size() % 2 == 1;
    for (const bool is_change : {starts_with_change, !starts_with_change}) {
      const std::optional<double> cost = is_change ? run_changed(Phase::confirm, decision) : run_kept(Phase::confirm);
      if (!cost) return false;
      (is_change ? new_costs : old_costs).push_back(*cost);
    }
    return true;
  }

  void confirm(Decision& decision) {
    const double chance = false_gain_chance / static_cast<double>(search_.decisions.size() * looks.size());
    std::vector<double> old_costs;
    std::vector<double> new_costs;
    for (const int pairs : looks) {
      while (std::ssize(new_costs) < pairs) {
        if (!run_pair(decision, old_costs, new_costs)) return;
      }
      const Gain gain = gain_between(old_costs, new_costs);
      decision.gain = gain;
      if (gain.log_ratio >= least_gain && gain.is_beyond_noise(chance)) return accept(decision, gain, new_costs);
      const double errors_needed = pairs == looks.front() ? 0 : 1;
      if (gain.log_ratio < errors_needed * std::max(gain.standard_error, least_gain) || gain.high() < 1 + least_gain)
        break;
    }
    decision.outcome = ChangeOutcome::no_gain;
  }

  void accept(Decision& decision, const Gain& gain, const std::vector<double>& costs) {
    if (decision.difference > 0) {
      decision.outcome = ChangeOutcome::needs_tolerance;
      return;
    }
    decision.outcome = ChangeOutcome::kept;
    search_.kept[decision.change.name] = decision.change.value;
    search_.gain = search_.gain ? compounded(*search_.gain, gain) : gain;
    kept_costs_ = costs;
  }

  const Runner& runner_;
  Search search_;
  std::vector<double> kept_costs_;
  std::vector<double> changed_costs_;  // With the change that is being decided.
};

}  // namespace

int64_t Search::count_open() const {
  return std::ranges::count_if(decisions, [](const Decision& each) {
    return each.outcome == ChangeOutcome::untried || each.outcome == ChangeOutcome::undecided;
  });
}

std::optional<size_t> first_untried(const Search& search) {
  const auto found = std::ranges::find(search.decisions, ChangeOutcome::untried, &Decision::outcome);
  return found == search.decisions.end() ? std::nullopt : std::optional<size_t>(found - search.decisions.begin());
}

Search search(std::span<const Change> changes, const Runner& run, const Chooser& choose, int opening) {
  return Searcher(changes, run).run(choose, opening);
}

}  // namespace onpar::tune
