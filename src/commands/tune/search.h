#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/fields.h"
#include "result/tier.h"
#include "tune/gain.h"

// The search knows nothing of jobs or machines. Its course depends only on what the trials gave, so replaying saved
// trials resumes it.
namespace onpar::tune {

/// What differs from the baseline, by name.
using Settings = std::map<std::string, std::string>;

struct Change {
  std::string name;
  std::string value;

  [[nodiscard]] std::string text() const { return name + "=" + value; }
  bool operator==(const Change&) const = default;

  ONPAR_FIELDS(name, value)
};

enum class Phase { warm_up, baseline, screen, confirm };
ONPAR_NAMES(Phase, "warm-up", "baseline", "screen", "confirm")

enum class Ending {
  measured,
  rounded,  ///< Measured, with an output that differs by no more than rounding would explain.
  changed_output,
  crashed,
  hung,
  no_effect,  ///< The setting could not be applied.
  resumed,    ///< The job went on from an earlier trial's checkpoint.
};
ONPAR_NAMES(Ending, "measured", "rounded", "changed_output", "crashed", "hung", "no_effect", "resumed")

struct Observation {
  Ending ending = Ending::measured;
  double cost = 0;        ///< Above zero if measured. Lower is faster.
  double difference = 0;  ///< The largest relative one between its output's numbers and the baseline's.
  double seconds = 0;
  std::string reason;
  std::optional<int64_t> peak_bytes;

  ONPAR_FIELDS(ending, cost, difference, seconds, reason, peak_bytes | if_set)
};

struct Trial {
  Phase phase = Phase::baseline;
  Settings settings;
  Observation observation;

  ONPAR_FIELDS(phase, settings, observation | flattened)
};

enum class ChangeOutcome { untried, kept, no_gain, rejected, needs_tolerance, undecided, ruled_out, not_allowed };
ONPAR_NAMES(ChangeOutcome, "untried", "kept", "no_gain", "rejected", "needs_tolerance", "undecided", "ruled_out",
            "not_allowed")

struct Decision {
  Change change;
  ChangeOutcome outcome = ChangeOutcome::untried;
  std::optional<Gain> gain;  ///< On the confirming runs, over everything kept before it.
  double difference = 0;
  std::string reason;
  std::pair<size_t, size_t> confirming;  ///< Its first confirming trial, and the one after its last.
  std::optional<Tier> tier;
  std::optional<double> predicted;  ///< Its speedup in the replay.
  std::optional<double> screened;   ///< And in the runs that chose it, however they ended.
};

enum class Stop { finished, cut_short, baseline_failed, output_varies, job_resumes };
ONPAR_NAMES(Stop, "finished", "cut_short", "baseline_failed", "output_varies", "job_resumes")

struct Search {
  Stop stop = Stop::finished;
  std::vector<Trial> trials;
  std::vector<Decision> decisions;  ///< One for each change, in order.
  Settings kept;
  std::optional<Gain> gain;  ///< Of all that was kept.

  [[nodiscard]] int64_t count_open() const;
};

/// Runs one trial. Nothing means that the time is up, or that the user asked to stop.
using Runner = std::function<std::optional<Observation>(Phase, const Settings&)>;

inline constexpr int opening_trials = 4;
inline constexpr int most_trials_a_change = 27;

/// The place of the change to try next, which must be untried, or nothing if none is worth trying.
using Chooser = std::function<std::optional<size_t>(const Search&)>;

std::optional<size_t> first_untried(const Search& search);

/// Tries one change at a time, each on top of those kept so far.
Search search(std::span<const Change> changes, const Runner& run, const Chooser& choose = first_untried,
              int opening = opening_trials);

}  // namespace onpar::tune
