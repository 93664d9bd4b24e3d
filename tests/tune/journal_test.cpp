#include <csignal>
#include <filesystem>

#include <gmock/gmock.h>
#include <sys/wait.h>

#include "base/text.h"
#include "support/results.h"
#include "support/scratch.h"
#include "tune/host/settings.h"

namespace onpar::tune {
namespace {

using test::error_of;
using test::value_of;
using testing::HasSubstr;

class FakeHost : public testing::Test {
 public:
  FakeHost() {
    for (const auto& [path, value] : old_values) root.write(path, value + "\n");
    root.write("sys/devices/system/cpu/cpu0/cpuidle/state1/latency", "2\n");
    root.write("sys/devices/system/cpu/cpu0/cpuidle/state2/latency", "290\n");
    root.write("proc/sys/kernel/random/boot_id", "first\n");
    writes =
        writes_for(host_changes(root.path(), {}),
                   {{"host.governor", "performance"}, {"host.idle-states", "shallow"}, {"host.numa-balancing", "off"}});
  }

  [[nodiscard]] int changed_files() const {
    int count = 0;
    for (const auto& [path, value] : old_values) count += trim(test::content_of(root.file(path))) != value ? 1 : 0;
    return count;
  }

  [[nodiscard]] Journal journal() const { return value_of(Journal::open(root.path())); }

  /// Applies and restores in a child, and says whether it was killed before it had finished.
  [[nodiscard]] bool is_killed_at(int step) const {
    const pid_t child = fork();
    if (child == 0) {
      Result<Journal> own = Journal::open(root.path(), [&] {
        if (--step == 0) std::raise(SIGKILL);
      });
      _exit(own && own->apply(writes) && own->restore() ? 0 : 1);
    }
    int status = 0;
    waitpid(child, &status, 0);
    EXPECT_TRUE(WIFSIGNALED(status) || WEXITSTATUS(status) == 0);
    return WIFSIGNALED(status);
  }

  std::map<std::string, std::string> old_values{
      {"sys/devices/system/cpu/cpufreq/policy0/scaling_governor", "powersave"},
      {"sys/devices/system/cpu/cpufreq/policy1/scaling_governor", "schedutil"},
      {"sys/devices/system/cpu/cpufreq/policy2/scaling_governor", "performance"},
      {"sys/devices/system/cpu/cpu0/cpuidle/state1/disable", "0"},
      {"sys/devices/system/cpu/cpu0/cpuidle/state2/disable", "0"},
      {"proc/sys/kernel/numa_balancing", "1"}};
  test::Scratch root;
  std::vector<HostWrite> writes;
};

TEST_F(FakeHost, ComesBackAfterAKillAtEachStep) {
  std::vector<int> changed;
  for (int step = 1; is_killed_at(step); ++step) {
    changed.push_back(changed_files());
    value_of(journal().restore());
    EXPECT_EQ(changed_files(), 0) << "step " << step;
    EXPECT_FALSE(is_regular_file(Journal::path_under(root.path())));
  }
  EXPECT_THAT(changed, testing::ElementsAre(0, 1, 2, 3, 4, 3, 2, 1, 0, 0));
}

TEST_F(FakeHost, NeverTakesAChangedValueForTheOldOne) {
  value_of(journal().apply(writes));
  EXPECT_THAT(error_of(journal().apply(writes)), HasSubstr("onpar tune restore"));
}

TEST_F(FakeHost, KeepsInTheJournalWhatCannotBePutBack) {
  value_of(journal().apply(writes));
  std::filesystem::remove(root.file("proc/sys/kernel/numa_balancing"));
  EXPECT_THAT(error_of(journal().restore()), HasSubstr("numa_balancing"));
  root.write("proc/sys/kernel/numa_balancing", "0\n");
  EXPECT_EQ(value_of(journal().restore()).size(), 1);
  EXPECT_EQ(changed_files(), 0);
}

TEST_F(FakeHost, LeavesTheValuesOfALaterBootAlone) {
  value_of(journal().apply(writes));
  root.write("proc/sys/kernel/random/boot_id", "second\n");
  EXPECT_TRUE(value_of(journal().restore()).empty());
  EXPECT_EQ(changed_files(), 4);
}

TEST_F(FakeHost, HasOneTunerAtATime) {
  const Journal first = journal();
  EXPECT_THAT(error_of(Journal::open(root.path())), HasSubstr("another onpar tune"));
}

TEST_F(FakeHost, ReadsTheChosenHugePageMode) {
  root.write("sys/kernel/mm/transparent_hugepage/enabled", "always [madvise] never\n");
  const std::vector<HostChange> changes = host_changes(root.path(), {});
  EXPECT_EQ(writes_for(changes, {{"host.huge-pages", "always"}}).at(0).old_value, "madvise");
  EXPECT_TRUE(writes_for(changes, {{"host.huge-pages", "madvise"}}).empty());
}

}  // namespace
}  // namespace onpar::tune
