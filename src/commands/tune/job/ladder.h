#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "diagnose/figures.h"
#include "tune/job/stepping.h"
#include "tune/search.h"

// Finds each tier's fastest settings by switching changes inside a running job. Its course depends only on the answers
// that it gets, so replaying saved ones resumes it.
namespace onpar::tune {

inline constexpr size_t tier_count = 4;
inline constexpr std::string_view nothing_to_act_on = "it found nothing to act on";

/// Of a few profiled steps. The maps are by the id of a finding or the name of a remedy.
struct StepDiagnosis {
  diagnose::StepParts parts;
  double step_ms = 0;
  std::map<std::string, double> gain_ms;   ///< By the replay. Empty if it is not sound.
  std::map<std::string, double> saved_ms;  ///< Of the GPU's time, even if the step would not be shorter.
  std::set<std::string> findings;
  double convolution_ms = 0;

  ONPAR_FIELDS(parts, step_ms, gain_ms, saved_ms, findings, convolution_ms)
};

enum class Question { short_time, long_time, diagnosis };

struct Screening {
  Pace pace;  ///< Zero if it failed, or was a diagnosis.
  std::string failure;
  double compile_s = 0;
  int64_t workers = 0;  ///< The loader's.
  std::set<std::string> traits;
  std::optional<StepDiagnosis> diagnosis;

  ONPAR_FIELDS(pace | flattened, failure, compile_s, workers, traits, diagnosis | if_set)
};

/// Nothing means that the time is up.
using Screener = std::function<std::optional<Screening>(Question, const Settings&)>;

struct Rung {
  Settings settings;
  double compile_s = 0;
  std::optional<diagnose::StepParts> parts;
};

struct Ladder {
  std::array<Rung, tier_count> rungs;
  std::vector<Decision> decisions;  ///< `kept` here means only that it won its screening.
  std::optional<diagnose::StepParts> before;
  std::set<std::string> findings;  ///< Before any change.
  std::string failure;             ///< Of the unchanged job.
  bool is_cut_short = false;
};

/// The profiler slows the host, so idle is what the GPU's work leaves of an unprofiled step. Nothing if that cannot
/// fit.
std::optional<diagnose::StepParts> within_step(std::optional<diagnose::StepParts> profiled, double step_ms);

/// `changes` are of the catalogue, in the order that breaks ties.
Ladder climb(const Settings& base, std::span<const Change> changes, const Screener& screen);

}  // namespace onpar::tune
