#include "tune/job/tier_report.h"

#include <cmath>

#include "base/statistics.h"
#include "base/text.h"
#include "base/units.h"
#include "tune/explanations.h"
#include "tune/job/catalogue.h"
#include "tune/search_report.h"

namespace onpar::tune {
namespace {

/// Rounded up, since it is given as a bound.
std::string bound_text(double difference) {
  const double unit = std::pow(10, std::floor(std::log10(difference)));
  return fmt::format("{:.1g}", std::ceil(difference / unit) * unit);
}

std::string output_text(double difference, std::string_view check) {
  const std::string_view what = check == "file" ? "output" : "losses";
  if (check == "unchecked") return "output unchecked";
  return difference == 0 ? fmt::format("bit-identical {}", what)
                         : fmt::format("{} within {}", what, bound_text(difference));
}

/// Those above the allowed one that add something.
std::vector<const TierFigures*> higher_tiers(const TiersFigures& all) {
  std::vector<const TierFigures*> higher;
  for (size_t index = static_cast<size_t>(all.allowed) + 1; index < all.tiers.size(); ++index) {
    if (all.tiers[index].settings != all.tiers[index - 1].settings) higher.push_back(&all.tiers[index]);
  }
  return higher;
}

TierFigures tier_figures(const Tiers& tiers, size_t index, const JobTuning& tuning) {
  const TierOutcome& outcome = tiers.all.at(index);
  TierFigures tier{.tier = static_cast<Tier>(index),
                   .settings = outcome.rung.settings,
                   .gain = Speedup::of(tiers.base_gain),
                   .runs = std::ssize(outcome.costs),
                   .difference = outcome.difference,
                   .tolerance = tiers.tolerances.at(index),
                   .compile_s = outcome.rung.compile_s,
                   .peak_bytes = outcome.peak_bytes};
  if (outcome.costs.empty()) return tier;
  const double cost = mean(outcome.costs);
  const double saved = mean(tiers.base_costs) - cost;
  tier.value = tuning.unit == "ms" ? cost : 1 / cost;
  if (outcome.costs.size() > 1) {
    const Gain gain = gain_between(tiers.base_costs, outcome.costs);
    tier.gain = Speedup::of(tiers.base_gain ? compounded(*tiers.base_gain, gain) : gain);
  } else {
    tier.gain = {tier.gain.speedup.value_or(1) * mean(tiers.base_costs) / cost};
  }
  if (tier.compile_s > 0 && saved > 0 && tuning.measure == "step time" && tuning.unit == "ms")
    tier.pays_after_steps = std::llround(std::ceil(1e3 * tier.compile_s / saved));
  return tier;
}

}  // namespace

TiersFigures tiers_figures(const JobRequest& request, const JobTuning& tuning) {
  const Tiers& tiers = *tuning.tiers;
  const double base_cost = mean(tiers.base_costs) * (tiers.base_gain ? tiers.base_gain->ratio() : 1);
  TiersFigures all{.allowed = request.allowed,
                   .kept_tier = tiers.kept.value_or(Tier::exact),
                   .baseline = tuning.unit == "ms" ? base_cost : 1 / base_cost,
                   .baseline_peak_bytes = tiers.base_peak_bytes};
  for (size_t index = 0; index < tier_count; ++index) all.tiers.push_back(tier_figures(tiers, index, tuning));
  if (!tiers.kept) return all;
  all.difference = all.tiers[static_cast<size_t>(*tiers.kept)].difference;
  for (const auto& [name, value] : tuning.search.kept) {
    if (const JobChange* known = job_change({name, value}))
      all.edits.push_back({Change{name, value}.text(), fmt::format(fmt::runtime(known->code), value)});
  }
  return all;
}

std::string kept_sentence(const Figures& figures) {
  const SearchFigures& search = *figures.job->search;
  return fmt::format("The job is {:.2f} times as fast ({:.2f} to {:.2f}) in the {} tier, with {}{}.",
                     *figures.gain.speedup, *figures.gain.low, *figures.gain.high, name_of(search.tiers->kept_tier),
                     output_text(search.tiers->difference, search.output_check),
                     search.spread > 0 ? "; plain runs are within " + bound_text(search.spread) : "");
}

std::vector<std::string> higher_tiers_sentence(const TiersFigures& tiers) {
  std::vector<std::string> parts;
  for (const TierFigures* tier : higher_tiers(tiers)) {
    parts.push_back(fmt::format("{:.2f}{} with --allow {}{}", tier->gain.speedup.value_or(1),
                                parts.empty() ? " times as fast" : "", name_of(tier->tier),
                                tier->difference > 0 ? " (within " + bound_text(tier->difference) + ")" : ""));
  }
  if (parts.empty()) return {};
  return {fmt::format("It ran {}.", join(parts, "; "))};
}

void add_tier_findings(const TiersFigures& tiers, const Figures& figures, std::vector<Finding>& findings) {
  const SearchFigures& search = *figures.job->search;
  if (!tiers.edits.empty()) {
    findings.push_back(finding(ids::kept, Status::pass, join(texts_of(figures.kept), " "), kept_sentence(figures),
                               fmt::format("Run {}.", shell_word(search.launcher))));
  }
  for (const TierFigures* tier : higher_tiers(tiers)) {
    findings.push_back(
        finding(ids::not_allowed, Status::not_applicable, std::string(name_of(tier->tier)),
                fmt::format("With {}, the job ran {:.2f} times as fast, with {}.", listed(texts_of(tier->settings), 20),
                            tier->gain.speedup.value_or(1), output_text(tier->difference, search.output_check)),
                fmt::format("Run the same command with --allow {}. It needs no new search.", name_of(tier->tier))));
  }
}

}  // namespace onpar::tune
