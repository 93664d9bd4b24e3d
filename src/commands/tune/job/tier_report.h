#pragma once

#include <string>
#include <vector>

#include "tune/job/tuning.h"

// The tiers of a job's search, in figures and in words.
namespace onpar::tune {

TiersFigures tiers_figures(const JobRequest& request, const JobTuning& tuning);

/// For a search that kept a tier.
std::string kept_sentence(const Figures& figures);

/// None, or one that says what each tier above the allowed one would win.
std::vector<std::string> higher_tiers_sentence(const TiersFigures& tiers);

void add_tier_findings(const TiersFigures& tiers, const Figures& figures, std::vector<Finding>& findings);

}  // namespace onpar::tune
