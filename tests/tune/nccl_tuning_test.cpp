#include <algorithm>

#include <gmock/gmock.h>

#include "base/units.h"
#include "tune/nccl/sweep.h"
#include "tune/nccl/tuning.h"

namespace onpar::tune {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr abi::Choice ring{abi::ring, abi::simple};
constexpr abi::Choice narrow_ring{abi::ring, abi::simple, 2};
constexpr int64_t fragile_bytes = 4 * mib;

/// More channels halve the time of 64 MiB, and at 4 MiB they cost a third more in every other process, as they did on
/// an H200. The sweep happens to see only a tie there.
struct Fabric {
  abi::Choice challenger;
  bool does_narrowing_help = true;
  int wide_runs = 0;

  double seconds_of(const Cell& cell, const Round& round, bool is_unlucky) const {
    if (!round.variables.contains("NCCL_MIN_NCHANNELS")) return 1;
    if (cell.bytes != fragile_bytes) return cell.bytes == 64 * mib ? 0.5 : 1;
    const bool is_narrowed = std::ranges::any_of(round.rules, [](const abi::Rule& rule) {
      return rule.from_bytes <= fragile_bytes && fragile_bytes <= rule.to_bytes && rule.choice == narrow_ring;
    });
    return is_unlucky && !(is_narrowed && does_narrowing_help) ? 1.33 : 1;
  }

  RoundReport operator()(std::string_view phase, const Round& round) {
    const bool is_unlucky = phase == "final" && !round.variables.empty() && ++wide_runs % 2 == 0;
    RoundReport report{.shape = {2, 2, 22809}};
    for (const Cell& cell : round.cells) {
      report.timings.push_back({.cell = cell,
                                .natural = ring,
                                .seconds = seconds_of(cell, round, is_unlucky),
                                .is_winner = round.kind == Round::Kind::sweep,
                                .challenger = challenger});
    }
    return report;
  }
};

NcclTuning tuned_on(const Fabric& fabric) {
  Workload workload;
  for (const int64_t bytes : {mib, fragile_bytes, 64 * mib}) workload.calls[{abi::all_reduce, bytes, {2, 2}}] = 1;
  return tune_nccl(workload, false, fabric, [](std::string_view /*network*/) { return Settings(); });
}

int64_t final_runs(const NcclTuning& tuning) { return std::ranges::count(tuning.rounds, "final", &RoundRecord::phase); }

TEST(NcclTuner, ShieldsOnlyTheSizeThatTheVariablesSlow) {
  const NcclTuning tuning = tuned_on({.challenger = narrow_ring});
  EXPECT_TRUE(tuning.variables.contains("NCCL_MIN_NCHANNELS"));
  ASSERT_EQ(tuning.rules.size(), 1);
  EXPECT_EQ(tuning.cells[1].winner, narrow_ring);
  EXPECT_EQ(tuning.cells[1].tuned_s, 1) << "the runs before the rule are no part of its figure";
  EXPECT_THAT(tuning.notes, Contains(HasSubstr("The rule for all_reduce of 4 MiB")));
  EXPECT_EQ(final_runs(tuning), 12);
}

TEST(NcclTuner, ReportsTheLossThatAShieldLeaves) {
  const NcclTuning tuning = tuned_on({.challenger = narrow_ring, .does_narrowing_help = false});
  EXPECT_GT(tuning.cells[1].tuned_s, doubtful_loss);
  EXPECT_EQ(final_runs(tuning), 18);
}

TEST(NcclTuner, MakesNoRuleOfWhatNcclWouldPickAnyway) {
  for (const abi::Choice& challenger : {ring, abi::Choice()}) {
    const NcclTuning tuning = tuned_on({.challenger = challenger});
    EXPECT_THAT(tuning.rules, IsEmpty());
    EXPECT_GT(tuning.cells[1].tuned_s, doubtful_loss);
  }
}

/// Every limit ties down to two channels, but the try at eight is disturbed.
struct DisturbedProbe final : Probe {
  abi::Choice winner;
  abi::Choice challenger;

  Result<double> seconds_of(const Cell& /*cell*/, const abi::Choice& choice) override {
    return choice.channels == 8 || choice.channels == 1 ? 1.7 : 1;
  }
  [[nodiscard]] std::vector<abi::Choice> offered() const override { return {ring}; }
  void declare_winner(const Cell& /*cell*/, const abi::Choice& choice, double /*seconds*/,
                      const abi::Choice& best) override {
    winner = choice;
    challenger = best;
  }
};

TEST(Sweep, GoesOnPastOneSlowTryAndMakesNoWinnerOfATie) {
  DisturbedProbe probe;
  ASSERT_TRUE(sweep(probe, std::array{Cell{.bytes = fragile_bytes}}));
  EXPECT_TRUE(probe.winner.is_default());
  EXPECT_EQ(probe.challenger, narrow_ring);
}

}  // namespace
}  // namespace onpar::tune
