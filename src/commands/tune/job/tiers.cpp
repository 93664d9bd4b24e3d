#include "tune/job/tiers.h"

#include <algorithm>
#include <ranges>

#include "base/statistics.h"
#include "base/text.h"
#include "tune/job/catalogue.h"

namespace onpar::tune {
namespace {

/// The settings are judged after this many runs, with a 5% chance of error divided among the looks.
constexpr std::array<size_t, 4> looks{2, 3, 5, 8};
constexpr double chance_a_look = 0.05 / looks.size();
constexpr size_t fewest_base_runs = 3;
constexpr double least_log_gain = 0.005;

/// A higher tier must win this much over a lower one.
constexpr double worth_a_tier = 1.02;

bool is_within(const Observation& seen, double tolerance) {
  return seen.cost > 0 && (seen.ending == Ending::measured || seen.difference > 0) && seen.difference <= tolerance;
}

class Confirmer {
 public:
  Confirmer(const Ladder& ladder, const std::function<double(Tier)>& tolerance, const Runner& runner, Search& search)
      : ladder_(ladder), tolerance_(tolerance), runner_(runner), search_(search), base_(search.kept) {
    tiers_.base_gain = search.gain;
    settled_.fill(base_);
  }

  Tiers run(Tier allowed) && {
    const auto highest = static_cast<size_t>(allowed);
    for (size_t index = highest + 1; index-- > 0;) settle(index);
    // The fastest first, and after a failure the fastest of the tiers below it.
    for (size_t end = highest + 1; end > 0 && !tiers_.kept;) {
      end = fastest_up_to(end - 1);
      if (settled_.at(end) == base_) break;
      if (confirm(end)) tiers_.kept = static_cast<Tier>(end);
    }
    for (size_t index = highest + 1; index < tier_count; ++index) settle(index);
    conclude(allowed);
    return std::move(tiers_);
  }

 private:
  [[nodiscard]] double tolerance(size_t index) const { return tolerance_(static_cast<Tier>(index)); }

  [[nodiscard]] std::vector<const Observation*> runs_of(const Settings& settings) const {
    std::vector<const Observation*> runs;
    for (const Trial& trial : search_.trials) {
      if (trial.settings == settings) runs.push_back(&trial.observation);
    }
    return runs;
  }

  [[nodiscard]] std::vector<double> costs_of(const Settings& settings) const {
    std::vector<double> costs;
    for (const Observation* seen : runs_of(settings)) {
      if (seen->cost > 0) costs.push_back(seen->cost);
    }
    return costs;
  }

  /// False if the time ran out first.
  bool have_runs(const Settings& settings, size_t count) {
    while (runs_of(settings).size() < count) {
      const std::optional<Observation> seen =
          search_.stop == Stop::finished ? runner_(Phase::confirm, settings) : std::nullopt;
      if (!seen && search_.stop == Stop::finished) search_.stop = Stop::cut_short;
      if (!seen) return false;
      search_.trials.push_back({Phase::confirm, settings, *seen});
      if (seen->ending == Ending::resumed) search_.stop = Stop::job_resumes;
    }
    return true;
  }

  /// Null if every run with them stayed within the tier.
  [[nodiscard]] const Observation* fault_of(const Settings& settings, size_t index) const {
    for (const Observation* seen : runs_of(settings)) {
      if (!is_within(*seen, tolerance(index))) return seen;
    }
    return nullptr;
  }

  bool passes(const Settings& settings, size_t index) {
    return settings == base_ || (have_runs(settings, 1) && fault_of(settings, index) == nullptr);
  }

  /// One that a trial names, one that has failed another tier, and then from the end of the catalogue.
  [[nodiscard]] std::vector<std::string> suspects_in(const Settings& settings, const std::string& reason) const {
    std::vector<std::string> names;
    for (const JobChange& known : job_changes() | std::views::reverse) {
      const std::string name(known.name);
      if (settings.contains(name) && !base_.contains(name) && std::ranges::count(names, name) == 0)
        names.push_back(name);
    }
    std::ranges::stable_partition(names, [&](const std::string& name) { return faults_.contains(name); });
    std::ranges::stable_partition(names, [&](const std::string& name) { return reason.starts_with(name + " "); });
    return names;
  }

  /// Takes changes out until the rest pass, and then puts back those that were not to blame.
  void settle(size_t index) {
    const Settings& screened = ladder_.rungs.at(index).settings;
    Settings settings = screened;
    std::vector<std::string> removed;
    while (!passes(settings, index)) {
      if (search_.stop != Stop::finished) return;
      removed.push_back(suspects_in(settings, fault_of(settings, index)->reason).front());
      settings.erase(removed.back());
    }
    for (const std::string& name : removed | std::views::reverse) {
      Settings more = settings;
      more[name] = screened.at(name);
      if (passes(more, index)) {
        settings = std::move(more);
      } else if (const Observation* fault = fault_of(more, index)) {
        faults_[name] = fault->reason;
      }
    }
    settled_.at(index) = std::move(settings);
  }

  [[nodiscard]] size_t fastest_up_to(size_t highest) const {
    size_t best = 0;
    for (size_t index = 1; index <= highest; ++index) {
      if (mean(costs_of(settled_.at(index))) * worth_a_tier < mean(costs_of(settled_.at(best)))) best = index;
    }
    return best;
  }

  bool confirm(size_t index) {
    const Settings settings = settled_.at(index);
    const size_t earlier_base_runs = runs_of(base_).size();
    for (size_t count = 2; count <= looks.back(); ++count) {
      // A run without the changes comes between each two with them, so that a drift favours neither.
      if (!have_runs(base_, std::max(fewest_base_runs, earlier_base_runs + count - 1)) || !have_runs(settings, count))
        return false;
      if (const Observation* fault = fault_of(settings, index)) {
        for (const std::string& name : suspects_in(settings, ""))
          faults_.emplace(name, "in a later run, " + fault->reason);
        break;
      }
      if (std::ranges::count(looks, count) == 0) continue;
      const Gain gain = gain_between(costs_of(base_), costs_of(settings));
      if (gain.log_ratio >= least_log_gain && gain.is_beyond_noise(chance_a_look)) {
        search_.kept = settings;
        search_.gain = search_.gain ? compounded(*search_.gain, gain) : gain;
        return true;
      }
      if (gain.log_ratio < (count == looks.front() ? 0 : std::max(gain.standard_error, least_log_gain))) break;
    }
    std::ranges::replace(settled_, settings, base_);
    return false;
  }

  [[nodiscard]] std::optional<int64_t> peak_of(const Settings& settings) const {
    std::optional<int64_t> peak;
    for (const Observation* seen : runs_of(settings)) peak = std::max(peak, seen->peak_bytes);
    return peak;
  }

  void conclude(Tier allowed) {
    tiers_.base_costs = costs_of(base_);
    tiers_.base_peak_bytes = peak_of(base_);
    for (Settings& settings : settled_) {
      if (settings != search_.kept && mean(costs_of(settings)) >= mean(tiers_.base_costs)) settings = base_;
    }
    for (size_t index = 0; index < tier_count; ++index) {
      const bool is_decided = tiers_.kept && index <= static_cast<size_t>(allowed);
      const size_t best = is_decided ? std::min(index, static_cast<size_t>(*tiers_.kept)) : fastest_up_to(index);
      const Settings& settings = settled_.at(best);
      tiers_.tolerances.at(index) = tolerance(index);
      TierOutcome& outcome = tiers_.all.at(index) = {ladder_.rungs.at(best)};
      if (outcome.rung.settings != settings) outcome.rung.parts.reset();
      if (!settings.contains(std::string(compile_setting))) outcome.rung.compile_s = 0;
      outcome.rung.settings = settings;
      if (settings == base_) continue;
      outcome.costs = costs_of(settings);
      outcome.peak_bytes = peak_of(settings);
      for (Trial& trial : search_.trials) {
        if (trial.settings != settings) continue;
        outcome.difference = std::max(outcome.difference, trial.observation.difference);
        trial.observation.ending = Ending::measured;
        trial.observation.reason.clear();
      }
    }
    for (const Decision& screened : ladder_.decisions) search_.decisions.push_back(decided(screened, allowed));
    if (ladder_.is_cut_short && search_.stop == Stop::finished) search_.stop = Stop::cut_short;
  }

  [[nodiscard]] Decision decided(Decision decision, Tier allowed) const {
    const auto has_it = [&](const Settings& settings) {
      const auto found = settings.find(decision.change.name);
      return found != settings.end() && found->second == decision.change.value;
    };
    const auto* const first =
        std::ranges::find_if(tiers_.all, [&](const TierOutcome& it) { return has_it(it.rung.settings); });
    const auto fault = faults_.find(decision.change.name);
    const bool has_won = decision.outcome == ChangeOutcome::kept;
    if (first != tiers_.all.end()) {
      const auto tier = static_cast<Tier>(first - tiers_.all.begin());
      if (fault != faults_.end()) decision.tier = tier;
      decision.outcome = has_it(search_.kept) ? ChangeOutcome::kept
                         : tier > allowed     ? ChangeOutcome::not_allowed
                                              : ChangeOutcome::no_gain;
      decision.reason = has_won ? "" : "it wins only together with the others";
      if (decision.outcome == ChangeOutcome::not_allowed)
        decision.reason = fmt::format("it needs --allow {}", name_of(tier));
      if (decision.outcome == ChangeOutcome::no_gain) decision.reason = "a higher tier does as well without it";
    } else if (fault != faults_.end()) {
      std::tie(decision.outcome, decision.reason) = std::pair(ChangeOutcome::rejected, fault->second);
    } else if (has_won) {
      decision.outcome = ChangeOutcome::no_gain;
      decision.reason = "its gain did not hold";
    }
    if ((has_won || first != tiers_.all.end()) && decision.outcome == ChangeOutcome::no_gain &&
        search_.stop != Stop::finished)
      std::tie(decision.outcome, decision.reason) = std::pair(ChangeOutcome::undecided, "");
    return decision;
  }

  const Ladder& ladder_;
  const std::function<double(Tier)>& tolerance_;
  const Runner& runner_;
  Search& search_;
  Settings base_;
  std::array<Settings, tier_count> settled_;
  std::map<std::string, std::string> faults_;  // Why a change was taken out of some tier.
  Tiers tiers_;
};

}  // namespace

Tiers confirm_tiers(const Ladder& ladder, Tier allowed, const std::function<double(Tier)>& tolerance, const Runner& run,
                    Search& search) {
  return Confirmer(ladder, tolerance, run, search).run(allowed);
}

}  // namespace onpar::tune
