#include "tune/job/reading.h"

#include <cmath>

#include <gmock/gmock.h>

#include "support/results.h"
#include "tune/job/candidates.h"
#include "tune/job/launcher.h"

namespace onpar::tune {
namespace {

Reading read(std::string log) {
  MemorySource source(std::move(log));
  return test::value_of(read_trial_log(source, {}));
}

TEST(Reading, FindsTheLossesOfEachFramework) {
  EXPECT_EQ(read(" iteration  7/ 50 | lm loss: 1.5E+00 | loss scale: 4096.0 |\n").losses, (Losses{{7, {1.5}}}));
  EXPECT_EQ(read("step: 10  loss:  8.25  memory: 40GiB\n").losses, (Losses{{10, {8.25}}}));
  EXPECT_EQ(read("{'loss': '0.5', 'epoch': 1}\nLoss: tensor(0.25, device='cuda:0')\n").losses,
            (Losses{{INT64_MIN, {0.5}}, {INT64_MIN + 1, {0.25}}}));
  EXPECT_EQ(read("computing the loss 12ms\n 5%|#  | 5/100 loss=0.7\nloss_scale=2\n").losses, Losses());
}

TEST(Reading, RanksMayPrintInAnyOrder) {
  const Losses first = read("step 1 loss 2\nstep 1 loss 3\nstep 2 loss 1\n").losses;
  EXPECT_EQ(difference_between(first, read("step 1 loss 3\nstep 2 loss 1\nstep 1 loss 2\n").losses, false), 0);
  EXPECT_EQ(difference_between(first, read("step 1 loss 2\nstep 1 loss 3\nstep 2 loss nan\n").losses, false), HUGE_VAL);
  EXPECT_EQ(difference_between(first, read("step 1 loss 2\nstep 1 loss 3\n").losses, false), HUGE_VAL);
  EXPECT_EQ(difference_between(first, {}, true), HUGE_VAL);
}

TEST(Reading, RanksMayBeEndedAtDifferentSteps) {
  const Losses whole{{1, {2, 3}}, {2, {4, 5}}, {3, {6, 7}}, {4, {8, 9}}};
  EXPECT_EQ(difference_between(whole, {{1, {2, 3}}, {2, {5}}, {3, {7}}}, true), 0);
  EXPECT_EQ(difference_between(whole, {{1, {2, 3}}, {2, {10}}, {3, {7}}}, true), 0.5);
}

TEST(Reading, ComparesTheNumbersOfAText) {
  EXPECT_DOUBLE_EQ(difference_between("a 1.0, b 4", "a 1.00, b 5"), 0.2);
  EXPECT_EQ(difference_between("a 1", "a -1"), HUGE_VAL);
  EXPECT_EQ(difference_between("a 1", "a 1 more"), HUGE_VAL);
}

TEST(Candidates, FollowTheSymptomsAndTakeNoCodeFromAMemory) {
  const std::vector<Attempt> attempts{{"1", {"LD_PRELOAD", "x"}, {}, "kept"},
                                      {"2", {"NCCL_NET_PLUGIN", "x"}, {}, "kept"},
                                      {"3", {"NCCL_BUFFSIZE", "1024"}, {}, "kept"}};
  const std::vector<Change> changes =
      candidates({.command = {"job"}}, {}, {}, attempts, {.symptoms = {"step.exposed-transfer"}});
  EXPECT_EQ(changes.at(0).text(), "NCCL_BUFFSIZE=1024");
  EXPECT_EQ(changes.at(1).text(), "ONPAR_PREFETCH=on");
  EXPECT_EQ(std::ranges::count(changes, "x", &Change::value), 0);
}

TEST(Launcher, KeepsValuesAsText) {
  const JobRequest request{.command = {"job", "{A}", "${A}"},
                           .knobs = {test::value_of(parse_knob("A=1\\,2,$(id) it's"))}};
  EXPECT_THAT(launcher_text(request, {}, ""), testing::EndsWith("exec job 1,2 '${A}'\n"));
  EXPECT_THAT(launcher_text(request, {{"A", request.knobs[0].values[1]}}, ""),
              testing::HasSubstr(R"(export A='$(id) it'\''s')"));
}

}  // namespace
}  // namespace onpar::tune
