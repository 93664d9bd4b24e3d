#include "bench/host/pinned_threads.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include "base/units.h"
#include "bench/host/machine.h"
#include "support/results.h"

namespace onpar::bench {
namespace {

using namespace std::chrono_literals;
using test::value_of;
using testing::Each;
using testing::HasSubstr;

std::vector<int> some_cores() {
  std::vector<int> cores = this_machine().cores();
  cores.resize(std::min<size_t>(cores.size(), 4));
  return cores;
}

TEST(PinnedThreads, DoEachTaskOnceOnEachCpu) {
  constexpr int rounds = 20;
  const std::vector<int> cores = some_cores();
  const auto threads = value_of(PinnedThreads::start(cores));
  std::vector<int> calls(cores.size());
  for (int round = 1; round <= rounds; ++round) {
    std::vector<int> cpus(cores.size(), -1);
    threads->time([&](size_t index) {
      cpus[index] = sched_getcpu();
      ++calls[index];
    });
    ASSERT_EQ(cpus, cores);
    ASSERT_THAT(calls, Each(round));
  }
}

TEST(PinnedThreads, TimeTheSlowest) {
  const int cpu = some_cores().front();
  const auto threads = value_of(PinnedThreads::start(std::vector{cpu, cpu, cpu}));
  EXPECT_GE(threads->time([](size_t index) { std::this_thread::sleep_for(index == 1 ? 20ms : 0ms); }), 0.02);
}

TEST(PinnedThreads, StayAwakeBetweenTasks) {
  const auto threads = value_of(PinnedThreads::start(some_cores()));
  std::vector<pid_t> ids(threads->size());
  threads->time([&](size_t index) { ids[index] = gettid(); });
  std::this_thread::sleep_for(20ms);
  for (const pid_t id : ids) {
    const std::string status = fmt::format("/proc/self/task/{}/status", id);
    EXPECT_THAT(FileTree::trusted("/").read(status, 64 * kib).value_or(""), HasSubstr("R (running)"));
  }
}

}  // namespace
}  // namespace onpar::bench
