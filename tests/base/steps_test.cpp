#include "base/steps.h"

#include <vector>

#include <gmock/gmock.h>

#include "support/results.h"

namespace onpar {
namespace {

using testing::FieldsAre;
using testing::HasSubstr;

size_t warm_up_of(std::vector<double> first, size_t steady_steps) {
  for (size_t index = 0; index < steady_steps; ++index) first.push_back(index % 2 == 0 ? 100 : 101);
  return warm_up_count(first);
}

TEST(StepWindow, IsARangeAnOpenRangeOrOneStep) {
  EXPECT_THAT(test::value_of(parse_step_window("35-44")), FieldsAre(35, 44));
  EXPECT_THAT(test::value_of(parse_step_window(" 35- ")), FieldsAre(35, INT64_MAX));
  EXPECT_THAT(test::value_of(parse_step_window("35")), FieldsAre(35, 35));
}

TEST(StepWindow, RefusesAnythingElse) {
  for (const char* text : {"", "-", "-5", "a-b", "1-2-3", "1.5-4"}) {
    EXPECT_THAT(test::error_of(parse_step_window(text)), HasSubstr("such as 35-44")) << text;
  }
  EXPECT_THAT(test::error_of(parse_step_window("44-35")), HasSubstr("ends before it starts"));
}

TEST(WarmUp, IsNothingInASteadyRun) {
  for (size_t steps = 0; steps < 30; ++steps) EXPECT_EQ(warm_up_of({}, steps), 0) << steps;
}

TEST(WarmUp, EndsWhereTheRunSettles) {
  EXPECT_EQ(warm_up_of({900}, 1), 1);
  EXPECT_EQ(warm_up_of({900, 400, 200, 130, 110}, 40), 5);
}

TEST(WarmUp, IncludesALateCompilationAndAFalselyFastStep) {
  EXPECT_EQ(warm_up_of({100, 100, 900}, 10), 3);
  EXPECT_EQ(warm_up_of({900, 5}, 10), 2);
}

TEST(WarmUp, LeavesAPauseThatComesBack) {
  EXPECT_EQ(warm_up_of({100, 150, 100, 100, 100, 150, 100, 100, 100, 150}, 2), 0);
}

TEST(WarmUp, IsNotTheFastStepsBeforeASlowdown) { EXPECT_EQ(warm_up_of(std::vector<double>(15, 80), 100), 0); }

TEST(WarmUp, DoesNotHideALongSlowStart) { EXPECT_EQ(warm_up_of(std::vector<double>(100, 130), 100), 0); }

}  // namespace
}  // namespace onpar
