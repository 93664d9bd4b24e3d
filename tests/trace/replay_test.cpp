#include "trace/replay/replay.h"

#include <functional>

#include <gmock/gmock.h>

#include "support/results.h"
#include "traces.h"

namespace onpar::trace {
namespace {

using test::KinetoText;
using test::value_of;
using testing::ElementsAre;

constexpr std::string_view all_reduce = "ncclDevKernel_AllReduce_Sum";

KinetoText steps_of(double step_us, const std::function<void(KinetoText&, double)>& fill) {
  KinetoText trace;
  for (int number = 1; number <= 5; ++number) fill(trace.step(number, step_us * number, step_us), step_us * number);
  return trace;
}

Job job_of(const std::vector<KinetoText>& ranks) { return test::jobs_of(ranks).at(0); }

WhatIfAnswer ask(const Job& job, const std::vector<std::string>& changes) {
  std::vector<WhatIf> questions;
  questions.reserve(changes.size());
  for (const std::string& change : changes) questions.push_back(value_of(parse_what_if(change)));
  return value_of(answer(job, questions)).back();
}

double step_with(const Job& job, const std::vector<std::string>& changes) { return ask(job, changes).step_ms.value(); }

double gain_of(const Job& job, Cause cause) {
  const auto fix = std::ranges::find(job.replay.value().fixes, id_of(cause), &PricedFix::id);
  return fix == job.replay.value().fixes.end() ? -1 : fix->gain_ms;
}

std::vector<PathKind> long_stretches(const Job& job) {
  std::vector<PathKind> kinds;
  for (const PathStretch& stretch : job.replay.value().critical_path) {
    if (stretch.ms > 0.5) kinds.push_back(stretch.kind);
  }
  return kinds;
}

/// The loader takes 10 ms of each step, and the GPU computes for 6 ms meanwhile.
KinetoText behind_a_loader() {
  return steps_of(10'000, [](KinetoText& trace, double start) {
    trace.event("user_annotation", "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", start, 9980);
    trace.kernel("gemm", start + 9980, start + 9990, 6000);
  });
}

/// The loader takes 4 ms, and then the host waits 6 ms for the kernel.
KinetoText loader_then_kernel() {
  return steps_of(10'000, [](KinetoText& trace, double start) {
    trace.event("user_annotation", "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", start, 3980);
    trace.kernel("gemm", start + 3980, start + 3990, 6000);
    trace.event("cuda_runtime", "cudaStreamSynchronize", start + 3990, 6005);
  });
}

/// Computes until `arrival_us`, and then waits for an all-reduce whose transfer runs from 8 to 10 ms.
KinetoText rank_arriving_at(int rank, double arrival_us, double clock_us = 0) {
  KinetoText trace;
  for (int number = 1; number <= 5; ++number) {
    const double start = clock_us + 10'000.0 * number;
    trace.step(number, start, 10'000).kernel("gemm", start, start + 10, arrival_us - 10);
    trace.kernel(all_reduce, start + 20, start + arrival_us, 9990 - arrival_us);
    trace.event("cuda_runtime", "cudaStreamSynchronize", start + 30, 9965);
  }
  return trace.rank(rank, 3);
}

TEST(Replay, AFasterKernelBehindASlowLoaderWinsNothing) {
  const Job job = job_of({behind_a_loader()});
  EXPECT_NEAR(job.replay.value().replayed_ms, 10, 0.01);
  EXPECT_NEAR(step_with(job, {"kernel:gemm=0.5"}), 10, 0.05);
  EXPECT_NEAR(step_with(job, {"kernel:gemm=2"}), 12, 0.05);
  EXPECT_NEAR(step_with(job, {"loader=4x"}), 6, 0.05);
  EXPECT_NEAR(step_with(job, {"loader=4x", "kernel:GEMM=2x"}), 3, 0.05);
  EXPECT_NEAR(gain_of(job, Cause::input_stall), 4, 0.05);
}

TEST(Replay, WorkInSeriesWinsAllItsTime) {
  const Job job = job_of({loader_then_kernel()});
  EXPECT_NEAR(step_with(job, {"kernel:gemm=0.5"}), 7, 0.05);
  EXPECT_NEAR(step_with(job, {"loader=2x"}), 8, 0.05);
  EXPECT_NEAR(job.replay.value().all_fixed_ms.value(), 6, 0.05);
  EXPECT_THAT(long_stretches(job), ElementsAre(PathKind::host, PathKind::compute));
  EXPECT_NEAR(step_with(job, {"network=2x"}), 10, 0.01);
}

TEST(Replay, FasterKernelsEndAtTheHostsPace) {
  const Job job = job_of({steps_of(10'000, [](KinetoText& trace, double start) {
    for (int index = 0; index < 100; ++index) trace.kernel("add", start + 60 * index, start + 10 + 99 * index, 99);
    trace.event("cuda_runtime", "cudaDeviceSynchronize", start + 5950, 3965);
  })});
  EXPECT_NEAR(step_with(job, {"gpu=10x"}), 6.05, 0.1);
  EXPECT_NEAR(step_with(job, {"host=10x"}), 9.92, 0.1);
}

TEST(Replay, OnlyTheExposedPartOfAnOverlappedCollectiveIsWon) {
  const Job job = job_of({steps_of(10'000, [](KinetoText& trace, double start) {
    trace.kernel("forward", start, start + 10, 3990).event("cuda_runtime", "cudaStreamWaitEvent", start + 10, 2);
    trace.kernel(all_reduce, start + 20, start + 4000, 5000, 20).kernel("backward", start + 30, start + 4000, 4000);
    trace.event("cuda_runtime", "cudaStreamWaitEvent", start + 40, 2).kernel("adam", start + 50, start + 9000, 990);
    trace.event("cuda_runtime", "cudaStreamSynchronize", start + 60, 9935);
  })});
  EXPECT_NEAR(step_with(job, {"network=10x"}), 9, 0.05);
  EXPECT_NEAR(step_with(job, {"network=2"}), 15, 0.05);
  EXPECT_NEAR(step_with(job, {"kernel:backward=0.5"}), 10, 0.05);
  EXPECT_THAT(long_stretches(job), ElementsAre(PathKind::compute, PathKind::communication, PathKind::compute));
}

TEST(Replay, ThePathCrossesToTheLateRankWithNoCommonClock) {
  const Job job = job_of({rank_arriving_at(0, 5000), rank_arriving_at(1, 8000, 7e6), rank_arriving_at(2, 5000, -3e6)});
  const Replay& replay = job.replay.value();
  EXPECT_NEAR(replay.replayed_ms, 10, 0.02);
  const PathStretch longest = std::ranges::max(replay.critical_path, {}, &PathStretch::ms);
  EXPECT_EQ(longest.subject, "rank 1");
  EXPECT_NEAR(longest.ms, 8, 0.05);
  // The waiting inside the collective is no transfer, so a faster network does not shorten it.
  EXPECT_NEAR(step_with(job, {"network=2x"}), 9, 0.05);
  EXPECT_NEAR(gain_of(job, Cause::straggler), 3, 0.05);
}

TEST(Replay, WorkFromBeforeTheTraceIsNotRepeated) {
  for (const bool is_recorded : {true, false}) {
    KinetoText trace;
    if (is_recorded) trace.event("kernel", "gemm", 10'100, 19'900, R"("device": 0, "stream": 7)");
    for (int number = 1; number <= 4; ++number)
      trace.step(number, 10'000 + 100 * number, 100)
          .kernel("gemm", 10'000 + 100 * number, 20'000 + 10'000 * number, 10'000);
    const Job job = job_of({trace});
    EXPECT_NEAR(job.replay.value().replayed_ms, 10, 0.02);
    EXPECT_NEAR(step_with(job, {"gpu=2x"}), 5, 0.02);
  }
}

TEST(Replay, PredictsNothingWhenItCannotGiveTheMeasuredStep) {
  // Each kernel starts 3 ms after its launch, as on a GPU that another process shares.
  const Job job = job_of({steps_of(10'000, [](KinetoText& trace, double start) {
    trace.kernel("gemm", start, start + 3000, 6990).event("cuda_runtime", "cudaStreamSynchronize", start + 10, 9985);
  })});
  const Replay& replay = job.replay.value();
  EXPECT_NEAR(replay.replayed_ms, 7, 0.05);
  EXPECT_FALSE(replay.is_sound);
  EXPECT_FALSE(replay.all_fixed_ms);
  EXPECT_TRUE(replay.fixes.empty());
  EXPECT_FALSE(ask(job, {"gpu=2x"}).step_ms);
}

TEST(WhatIf, ASpeedAndAShareOfTheTimeAreToldApart) {
  EXPECT_EQ(value_of(parse_what_if("network=4x")).scale, 0.25);
  EXPECT_EQ(value_of(parse_what_if(" Network = 4X ")).scale, 0.25);
  EXPECT_EQ(value_of(parse_what_if("host=4")).scale, 4);
  EXPECT_EQ(value_of(parse_what_if("kernel:at::native::add<T=1>=0.5")).kernel, "at::native::add<t=1>");
  EXPECT_NE(value_of(parse_what_if("gpu=B200")).chip, nullptr);
  for (const char* wrong : {"", "network", "network=", "network=0x", "network=-1", "network=nan", "network=1e9x",
                            "disk=2x", "kernel=2x", "kernel:=2x", "host:a=2x", "gpu=abacus"})
    EXPECT_FALSE(parse_what_if(wrong)) << wrong;
}

TEST(WhatIf, AKernelOrARateThatIsNotKnownIsAnError) {
  const Job job = job_of({loader_then_kernel()});
  for (const char* change : {"kernel:softmax=2x", "gpu=b200"})
    EXPECT_FALSE(answer(job, std::vector{value_of(parse_what_if(change))})) << change;
}

/// The host launches a kernel of 20 us every 100 us, in turn to each stream.
KinetoText launch_bound_on(int streams) {
  return steps_of(10'000, [&](KinetoText& trace, double start) {
    for (int index = 0; index < 100; ++index)
      trace.kernel("add", start + 100 * index, start + 100 * index + 10, 20, 7 + index % streams);
  });
}

TEST(Replay, LeavesOutWhatTheUntracedStepsShowTracingToCost) {
  std::vector<Rank> ranks{test::rank_of(launch_bound_on(1))};
  ranks.front().untraced_step_ms = 7;
  const Job job = std::move(combine_ranks(std::move(ranks)).at(0));
  EXPECT_NEAR(job.replay.value().profiler_ms.value(), 3, 0.1);
  EXPECT_NEAR(gain_of(job, Cause::launch_bound), 5, 0.3);
}

TEST(Replay, PromisesNoOverlapOfStreamsThatTheTraceDoesNotShow) {
  EXPECT_NEAR(gain_of(job_of({launch_bound_on(4)}), Cause::launch_bound), 8, 0.1);
}

}  // namespace
}  // namespace onpar::trace
