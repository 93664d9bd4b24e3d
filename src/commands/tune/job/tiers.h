#pragma once

#include <array>
#include <functional>

#include "tune/job/ladder.h"

// Runs each tier's screened settings afresh, holds their output against the baseline's, and confirms the one to keep.
namespace onpar::tune {

struct TierOutcome {
  Rung rung;
  std::vector<double> costs;  ///< Empty if nothing of this tier or a lower one helped.
  double difference = 0;
  std::optional<int64_t> peak_bytes;
};

struct Tiers {
  std::array<TierOutcome, tier_count> all;
  std::array<double, tier_count> tolerances{};
  std::vector<double> base_costs;
  std::optional<int64_t> base_peak_bytes;
  std::optional<Gain> base_gain;  ///< Of what the search had kept before.
  std::optional<Tier> kept;
};

/// `search` has the trials so far and what they kept, which the ladder was built on. It gets the ladder's decisions,
/// the new trials, and whatever is confirmed. `tolerance` may grow as more plain runs show their spread.
Tiers confirm_tiers(const Ladder& ladder, Tier allowed, const std::function<double(Tier)>& tolerance, const Runner& run,
                    Search& search);

}  // namespace onpar::tune
