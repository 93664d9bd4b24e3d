#pragma once

#include <optional>
#include <string>
#include <vector>

#include "diagnose/figures.h"
#include "tune/search.h"
#include "tune/serve/envelope.h"

namespace onpar::tune {

/// Measured on the confirming runs.
struct Speedup {
  std::optional<double> speedup;
  std::optional<double> low;
  std::optional<double> high;

  static Speedup of(const std::optional<Gain>& gain) {
    return gain ? Speedup{gain->ratio(), gain->low(), gain->high()} : Speedup();
  }

  ONPAR_FIELDS(speedup | rounded_to(4) | must_exist, low | rounded_to(4), high | rounded_to(4))
};

struct ChangeFigures {
  std::string id;
  ChangeOutcome outcome = ChangeOutcome::untried;
  std::string reason;
  bool resumed = false;
  Speedup gain;
  std::optional<Tier> tier;
  std::optional<double> predicted;
  std::optional<double> screened;

  ONPAR_FIELDS(id, outcome, reason, resumed | described_as("An earlier call ran some of its trials."), gain | flattened,
               tier | if_set, predicted | if_set | rounded_to(4) | described_as("Its speedup in the replay."),
               screened | if_set | rounded_to(4) | described_as("Its speedup in the runs that chose it."))
};

/// The fastest settings that stay within a tier, on fresh runs.
struct TierFigures {
  Tier tier = Tier::exact;
  Settings settings;
  Speedup gain;
  int64_t runs = 0;
  std::optional<double> value;
  double difference = 0;
  double tolerance = 0;
  double compile_s = 0;
  std::optional<int64_t> pays_after_steps;
  std::optional<int64_t> peak_bytes;

  ONPAR_FIELDS(tier, settings, gain | flattened, runs, value | rounded_to(4) | described_as("In the result's unit."),
               difference | described_as("The largest relative one in the output."), tolerance,
               compile_s | rounded_to(1) | described_as("When it was screened, which may have been with a cold cache."),
               pays_after_steps, peak_bytes)
};

struct ScriptEdit {
  std::string change;
  std::string code;

  ONPAR_FIELDS(change, code)
};

/// Of a job whose steps the tuner could follow from inside.
struct TiersFigures {
  Tier allowed = Tier::exact;
  Tier kept_tier = Tier::exact;
  double difference = 0;
  std::optional<double> baseline;
  std::optional<int64_t> baseline_peak_bytes;
  std::vector<TierFigures> tiers;
  std::vector<ScriptEdit> edits;

  ONPAR_FIELDS(allowed, kept_tier, difference | described_as("The largest relative one in the output, as kept."),
               baseline | rounded_to(4), baseline_peak_bytes, tiers | must_exist,
               edits | described_as("What to put into the script, in place of launch.sh."))
};

struct JobTrial {
  std::optional<Ending> outcome;
  std::optional<double> value;
  double seconds = 0;
  bool resumed = false;

  ONPAR_FIELDS(outcome, value | rounded_to(4) | described_as("In the result's unit."), seconds | rounded_to(3), resumed)
};

struct TimingFigures {
  std::string collective;
  int64_t bytes = 0;
  std::string choice;
  double time_us = 0;

  ONPAR_FIELDS(collective, bytes, choice, time_us | rounded_to(2))
};

struct NcclTrial {
  int ranks = 0;
  int nodes = 0;
  int64_t rules = 0;
  std::vector<TimingFigures> measured;

  ONPAR_FIELDS(ranks, nodes, rules, measured)
};

struct TrialFigures {
  int64_t number = 0;
  std::string phase;
  Settings settings;
  std::string reason;
  std::optional<JobTrial> job;
  std::optional<NcclTrial> nccl;

  ONPAR_FIELDS(number, phase, settings, reason, job | flattened, nccl | flattened)
};

struct SearchFigures {
  std::string measure;
  std::string unit;
  std::string output_check;
  double tolerance = 0;
  std::optional<Stop> ending;
  std::optional<diagnose::StepParts> step_before;
  std::optional<diagnose::StepParts> step_after;
  std::string launcher;
  int64_t resumed_trials = 0;
  bool step_before_resumed = false;
  std::string write_guard;
  double spread = 0;
  double search_s = 0;
  double waited_s = 0;
  std::optional<TiersFigures> tiers;

  ONPAR_FIELDS(measure, unit, output_check, tolerance, ending, step_before, step_after, launcher | null_if_empty,
               resumed_trials, step_before_resumed, write_guard | described_as("full, partial or off."),
               spread | if_set | described_as("The largest relative difference between the outputs of plain runs."),
               search_s | if_set | rounded_to(1),
               waited_s | if_set | rounded_to(1) | described_as("Of search_s, for other searches on the same GPU."),
               tiers | flattened)
};

struct JobFigures {
  bool dry_run = false;
  int64_t most_trials = 0;
  std::optional<SearchFigures> search;
  std::optional<double> gpu_hours;
  std::vector<ChangeFigures> changes;

  ONPAR_FIELDS(dry_run | if_set, most_trials | if_set, search | flattened, gpu_hours | rounded_to(3),
               changes | must_exist)
};

/// A collective on one shape of communicator.
struct CallShape {
  std::string collective;
  int ranks = 0;
  int nodes = 0;

  ONPAR_FIELDS(collective, ranks, nodes)
};

struct RuleFigures {
  CallShape shape;
  int64_t from_bytes = 0;
  int64_t to_bytes = 0;
  std::string choice;
  double speedup = 0;

  ONPAR_FIELDS(shape | flattened, from_bytes, to_bytes, choice, speedup | rounded_to(3))
};

struct CellFigures {
  CallShape shape;
  int64_t bytes = 0;
  std::optional<double> calls;
  std::string winner;
  double default_us = 0;
  double time_us = 0;
  Speedup gain;

  ONPAR_FIELDS(shape | flattened, bytes, calls | described_as("How often the job makes it."), winner,
               default_us | rounded_to(2), time_us | rounded_to(2), gain | flattened)
};

struct NcclFigures {
  int nodes = 0;
  int ranks = 0;
  std::string network;
  bool mechanism_only = false;
  std::vector<RuleFigures> rules;
  std::vector<CellFigures> cells;

  ONPAR_FIELDS(nodes, ranks, network, mechanism_only | described_as("The ranks shared a GPU."), rules,
               cells | must_exist)
};

struct CheckFigures {
  std::string digest;
  std::vector<std::string> ranks;

  ONPAR_FIELDS(digest | must_exist, ranks | described_as("The digest that each rank loaded, or why it did not."))
};

struct Figures {
  std::string kind;
  Settings kept;
  Speedup gain;
  std::vector<std::string> notes;
  std::optional<JobFigures> job;
  std::optional<NcclFigures> nccl;
  std::optional<CheckFigures> check;
  std::optional<Envelope> envelope;
  std::vector<TrialFigures> trials;

  ONPAR_FIELDS(kind | described_as("job, serve, nccl or nccl --check."), kept | must_exist, gain | flattened, notes,
               job | flattened, nccl | flattened, check | flattened, envelope | if_set, trials | must_exist)
};

}  // namespace onpar::tune
