#include "tune/job/ladder.h"

#include <random>

#include <gmock/gmock.h>

#include "base/text.h"
#include "support/locations.h"
#include "support/results.h"
#include "tune/job/catalogue.h"
#include "tune/job/progress.h"
#include "tune/job/tiers.h"
#include "tune/search_report.h"

namespace onpar::tune {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

/// A step takes as long as the slowest of the GPU, the host and the loader.
struct Job {
  double gpu_ms = 100;
  double host_ms = 5;
  double loader_ms = 0;  // With two workers.
  std::map<std::string, double> gpu_gains;
  std::map<std::string, double> host_gains;
  std::map<std::string, double> differences;
  std::string traits = "torch gpu fp32 no_autocast uncompiled capturable unfused_optimizer misaligned";
  std::string crashes_with;
  std::string unforeseen;  // By the replay.
  std::mt19937_64 random{1};
  int questions_left = 1000;
  int runs = 0;

  static double after(double ms, const std::map<std::string, double>& gains, const Settings& settings) {
    for (const auto& [name, gain] : gains) ms /= settings.contains(name) ? gain : 1;
    return ms;
  }

  Pace pace(const Settings& settings) {
    const double busy_ms = std::max(after(gpu_ms, gpu_gains, settings), after(host_ms, host_gains, settings));
    const double ms = std::max(busy_ms, loader_ms / (settings.contains("ONPAR_WORKERS") ? 7 : 1));
    return {ms * std::lognormal_distribution(0.0, 0.01)(random), ms - busy_ms};
  }

  std::optional<Screening> screen(Question question, const Settings& settings) {
    if (--questions_left < 0) return std::nullopt;
    Screening seen{.workers = loader_ms == 0 ? 0 : settings.contains("ONPAR_WORKERS") ? 14 : 2};
    for (const std::string_view trait : words(traits)) seen.traits.emplace(trait);
    if (settings.contains(crashes_with)) return Screening{.failure = "it ended with exit code 1"};
    seen.pace = pace(settings);
    if (question != Question::diagnosis) return seen;
    const double kernel_ms = after(gpu_ms, gpu_gains, settings);
    seen.diagnosis = StepDiagnosis{.parts = {kernel_ms}, .step_ms = seen.pace.ms, .gain_ms = {{"step.gc", 0}}};
    for (const auto& [name, gain] : gpu_gains) {
      const std::string cure(words(job_change({name, name == compile_setting ? "model" : "on"})->cures).front());
      if (settings.contains(name) || name == unforeseen) continue;
      Settings more = settings;
      more[name] = "on";
      seen.diagnosis->saved_ms[cure] = kernel_ms - kernel_ms / gain;
      seen.diagnosis->gain_ms[cure] = seen.pace.ms - pace(more).ms;
    }
    return seen;
  }

  Observation run(const Settings& settings) {
    ++runs;
    Observation seen{.cost = pace(settings).ms};
    for (const auto& [name, difference] : differences) seen.difference += settings.contains(name) ? difference : 0;
    if (seen.difference > 0) std::tie(seen.ending, seen.reason) = std::pair(Ending::rounded, "its losses differ");
    return seen;
  }
};

struct Tuned {
  Search search;
  Tiers tiers;

  Tuned(Job& job, Tier allowed) {
    std::vector<Change> changes;
    for (const JobChange& known : job_changes())
      changes.push_back({std::string(known.name), known.value.empty() ? "14" : std::string(known.value)});
    search.trials = {{Phase::warm_up, {}, job.run({})}, {Phase::baseline, {}, job.run({})}};
    const Ladder ladder = climb({}, changes, [&](Question it, const Settings& with) { return job.screen(it, with); });
    const auto tolerance = [](Tier tier) { return std::array{0.0, 1e-3, 1e-2, 1e-1}.at(static_cast<size_t>(tier)); };
    tiers = confirm_tiers(ladder, allowed, tolerance, [&](Phase, const Settings& it) { return job.run(it); }, search);
  }

  [[nodiscard]] const Decision& decision(std::string_view name) const {
    return *std::ranges::find(search.decisions, name, [](const Decision& it) { return it.change.name; });
  }

  [[nodiscard]] std::vector<std::string> in(Tier tier) const {
    return texts_of(tiers.all.at(static_cast<size_t>(tier)).rung.settings);
  }
};

Job naive() {
  return {.gpu_gains = {{"ONPAR_BF16", 3}, {"ONPAR_COMPILE", 1.5}},
          .differences = {{"ONPAR_BF16", 2e-3}, {"ONPAR_COMPILE", 1e-6}}};
}

TEST(Tiers, AreAllMeasuredAndOnlyTheAllowedOneIsKept) {
  Job job = naive();
  const Tuned exact(job, Tier::exact);
  EXPECT_THAT(exact.search.kept, IsEmpty());
  EXPECT_THAT(exact.in(Tier::rounding), ElementsAre("ONPAR_COMPILE=model"));
  EXPECT_THAT(exact.in(Tier::precision), ElementsAre("ONPAR_BF16=on", "ONPAR_COMPILE=model"));
  EXPECT_EQ(exact.decision("ONPAR_BF16").outcome, ChangeOutcome::not_allowed);
  EXPECT_NEAR(*exact.decision("ONPAR_BF16").predicted, 3, 0.2);
  EXPECT_EQ(exact.decision("ONPAR_PAD").outcome, ChangeOutcome::ruled_out);
  EXPECT_EQ(job.runs, 4);

  const Tuned all(job, Tier::sampling);
  EXPECT_EQ(all.tiers.kept, Tier::precision);
  EXPECT_NEAR(all.search.gain->ratio(), 4.5, 0.15);
}

TEST(Tiers, MoveAChangeUpToWhatItsLossesNeed) {
  Job job = naive();
  job.differences["ONPAR_BF16"] = 0.04;  // As when dropout draws other masks.
  const Tuned tuned(job, Tier::precision);
  EXPECT_THAT(texts_of(tuned.search.kept), ElementsAre("ONPAR_COMPILE=model"));
  EXPECT_EQ(tuned.decision("ONPAR_BF16").tier, Tier::sampling);
  EXPECT_THAT(tuned.decision("ONPAR_BF16").reason, HasSubstr("--allow sampling"));
}

TEST(Tiers, RejectWhatCrashesOrIsBeyondEveryTolerance) {
  Job job = naive();
  job.gpu_gains["ONPAR_PAD"] = 1.3;
  job.differences["ONPAR_PAD"] = 0.5;
  job.crashes_with = "ONPAR_COMPILE";
  const Tuned tuned(job, Tier::sampling);
  EXPECT_THAT(texts_of(tuned.search.kept), ElementsAre("ONPAR_BF16=on"));
  EXPECT_EQ(tuned.decision("ONPAR_PAD").outcome, ChangeOutcome::rejected);
  EXPECT_NEAR(*tuned.decision("ONPAR_PAD").screened, 1.3, 0.05);
  EXPECT_EQ(tuned.decision("ONPAR_COMPILE").outcome, ChangeOutcome::rejected);
}

TEST(Tiers, FollowTheLimitFromTheLoaderToTheKernels) {
  Job job = naive();
  job.loader_ms = 150;
  job.traits += " indexed_loader random_loader";
  job.differences["ONPAR_WORKERS"] = 0.02;
  const Tuned tuned(job, Tier::sampling);
  EXPECT_THAT(tuned.in(Tier::precision), IsEmpty());
  EXPECT_THAT(texts_of(tuned.search.kept), ElementsAre("ONPAR_BF16=on", "ONPAR_COMPILE=model", "ONPAR_WORKERS=14"));
}

TEST(Tiers, FindAChangeThatWinsOnlyOnceTheHostIsOutOfTheWay) {
  for (const char* unforeseen : {"", "ONPAR_BF16"}) {
    Job job{.gpu_ms = 20,
            .host_ms = 30,
            .gpu_gains = {{"ONPAR_BF16", 2}},
            .host_gains = {{"ONPAR_GRAPHS", 10}, {"ONPAR_BF16", 0.8}},
            .unforeseen = unforeseen};
    const Tuned tuned(job, Tier::precision);
    EXPECT_THAT(tuned.in(Tier::exact), ElementsAre("ONPAR_GRAPHS=on"));
    EXPECT_NEAR(tuned.search.gain->ratio(), 3, 0.1) << unforeseen;
  }
}

TEST(Tiers, TryGraphsOnceAHiddenChangeLeavesTheGpuIdle) {
  Job job{.gpu_ms = 25,
          .host_ms = 25,
          .gpu_gains = {{"ONPAR_BF16", 2.5}},
          .host_gains = {{"ONPAR_GRAPHS", 10}},
          .unforeseen = "ONPAR_BF16"};
  EXPECT_NEAR(Tuned(job, Tier::precision).search.gain.value_or(Gain()).ratio(), 2.5, 0.1);
}

// The figures are from an H100.
TEST(Tiers, SplitAStepIntoPartsThatAddUpToIt) {
  const diagnose::StepParts slowed{.compute_ms = 21.4, .exposed_transfer_ms = 0.3, .idle_ms = 26.8};
  EXPECT_NEAR(*within_step(slowed, 24.9)->idle_ms, 3.2, 1e-9);
  EXPECT_FALSE(within_step(diagnose::StepParts{.compute_ms = 117.8}, 60.8));
}

TEST(Tiers, RarelyKeepNoise) {
  int kept = 0;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    Job job{.gpu_ms = 20, .host_ms = 30, .random = std::mt19937_64(seed)};
    kept += Tuned(job, Tier::sampling).tiers.kept ? 1 : 0;
  }
  EXPECT_LE(kept, 10);
}

TEST(Tiers, NeverCallAScreeningThatWasCutShortFinished) {
  for (int questions = 1; questions < 8; ++questions) {
    Job job = naive();
    job.questions_left = questions;
    EXPECT_EQ(Tuned(job, Tier::sampling).search.stop, Stop::cut_short) << questions;
  }
}

// It is from an H100.
TEST(Tiers, OpenAStoredSearchWhole) {
  const Progress stored = *test::value_of(load_progress(test::project_file("tests/frozen/2/job-search")));
  EXPECT_EQ(stored.allowed, Tier::sampling);
  EXPECT_NEAR(stored.screenings->at(1).diagnosis->parts.compute_ms.value_or(0), 1.7, 0.1);
  EXPECT_THAT(texts_of(stored.tier_trials->front().settings), testing::Contains("ONPAR_GRAPHS=on"));
}

}  // namespace
}  // namespace onpar::tune
