#include <bitset>

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "trace/import/json_text.h"
#include "traces.h"

namespace onpar::trace {
namespace {

constexpr int span = 200;

int any_below(int limit) { return *rc::gen::resize(100, rc::gen::inRange(0, limit)); }

TEST(Intervals, AgreeWithASetOfInstants) {
  EXPECT_TRUE(rc::check([] {
    std::vector<Interval> intervals(any_below(12));
    std::bitset<span> instants;
    for (Interval& interval : intervals) {
      interval.start = any_below(span - 30);
      interval.end = interval.start + any_below(32) - 2;
      for (Nanos time = interval.start; time < interval.end; ++time) instants.set(time);
    }
    const IntervalSet set(intervals);
    const Interval window{any_below(span), any_below(span)};
    Nanos wanted = 0;
    for (Nanos time = window.start; time < window.end; ++time) wanted += instants[time] ? 1 : 0;
    RC_ASSERT(set.length_within(window) == wanted);

    Nanos now = window.start;
    const auto walk = [&](bool is_inside) {
      return [&, is_inside](Interval part) {
        RC_ASSERT(part.start == now);
        for (; now < part.end; ++now) RC_ASSERT(instants[now] == is_inside && set.contains(now) == is_inside);
      };
    };
    set.partition(window, walk(true), walk(false));
    RC_ASSERT(now == std::max(window.start, window.end));
  }));
}

TEST(Steps, PartsAndCausesEachAddUpToTheStep) {
  EXPECT_TRUE(rc::check([] {
    test::KinetoText text = test::plain_steps(3, 9000);
    for (int count = any_below(40); count > 0; --count) {
      const double launched = 10'000 + any_below(30'000);
      const double start = launched + any_below(2000);
      const double duration = any_below(3000);
      const int kind = any_below(5);
      if (kind < 2) text.kernel(kind == 0 ? "gemm" : "ncclDevKernel_AllReduce", launched, start, duration, 7 + kind);
      if (kind == 2) text.copy("Memcpy HtoD (Pageable -> Device)", launched, start, duration, 9);
      if (kind == 3) text.event("cuda_runtime", "cudaDeviceSynchronize", launched, duration);
      if (kind == 4) text.event("user_annotation", "enumerate(DataLoader)#__next__", launched, duration);
    }
    const Rank rank = test::rank_of(text);
    for (const StepTimes& step : rank.steps) {
      const auto& ways = step.exposed_transfer_ms;
      const double parts =
          step.compute_ms + step.exposed_comm_ms + ways[0] + ways[1] + ways[2] + ways[3] + step.idle_ms;
      RC_ASSERT(std::abs(parts - step.ms) < 1e-6);
      RC_ASSERT(std::abs(step.causes.total() - step.ms) < 1e-6);
      for (const Cause cause : all_causes()) RC_ASSERT(step.causes[cause] > -1e-9);
    }
  }));
}

TEST(Microseconds, KeepEveryDigit) {
  EXPECT_TRUE(rc::check([] {
    const auto time = *rc::gen::resize(100, rc::gen::inRange<Nanos>(0, INT64_MAX)) >> any_below(62);
    RC_ASSERT(parse_microseconds(fmt::format("{}.{:03}", time / 1000, time % 1000)).value_or(-1) == time);
    RC_ASSERT(parse_microseconds(fmt::format("{} ", time / 1000)).value_or(-1) == time / 1000 * 1000);
  }));
  EXPECT_EQ(parse_microseconds("1.5e3"), 1'500'000);
  EXPECT_EQ(parse_microseconds("-0.0005"), -1);
  for (const char* text : {"", "null", "1e999", "1234567:", "1234567/9", "18446744073709551615"}) {
    EXPECT_EQ(parse_microseconds(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace onpar::trace
