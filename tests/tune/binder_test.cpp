#include <gmock/gmock.h>
#include <sched.h>
#include <sys/syscall.h>

#include "base/text.h"
#include "support/locations.h"
#include "support/results.h"
#include "support/scratch.h"
#include "system/process.h"
#include "tune/job/launcher.h"

// The real library in real processes, on the machine's first two CPUs. Only the topology is made up.
namespace onpar::tune {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view show = "grep Cpus_allowed_list /proc/self/status | cut -f2";

class Binder : public testing::Test {
 public:
  void SetUp() override {
    cpu_set_t allowed{};
    sched_getaffinity(0, sizeof allowed, &allowed);
    if (!CPU_ISSET(0, &allowed) || !CPU_ISSET(1, &allowed)) GTEST_SKIP() << "it needs CPUs 0 and 1";
    ASSERT_TRUE(write_helpers(scratch.path()));
  }

  void add_gpu(const std::string& near, bool is_usable = true) {
    const std::string address = fmt::format("0000:0{}:00.0", gpus);
    scratch.write("sys/bus/pci/devices/" + address + "/local_cpulist", near + "\n");
    scratch.write("sys/bus/pci/devices/" + address + "/numa_node", "0\n");
    scratch.write("proc/driver/nvidia/gpus/" + address + "/information",
                  fmt::format("Model: \t\t H100\nGPU UUID: \t GPU-{0}abc-def\nDevice Minor: \t {0}\n", gpus));
    if (is_usable) scratch.write(fmt::format("dev/nvidia{}", gpus), "");
    ++gpus;
  }

  /// What the script prints, in which `show` prints a process's CPUs.
  [[nodiscard]] std::string run(std::string_view variables, const std::string& script = "show",
                                const std::string& start_on = "0,1") const {
    scratch.write("show", show);
    std::vector<std::string> command{"taskset",
                                     "-c",
                                     start_on,
                                     "env",
                                     "-i",
                                     "PATH=/usr/bin:/bin",
                                     "LD_PRELOAD=" + scratch.file("libonpar-bind.so"),
                                     "ONPAR_BIND_ROOT=" + scratch.path(),
                                     "SHOW=" + scratch.file("show")};
    for (const std::string_view word : words(variables)) command.emplace_back(word);
    command.insert(command.end(), {"bash", "-c", "show() { sh $SHOW; }; " + script});
    const Finished finished = test::value_of(run_process({command, std::chrono::seconds(60)}));
    EXPECT_EQ(finished.exit_code, 0) << finished.errors;
    return std::string(trim(finished.output));
  }

  test::Scratch scratch;
  int gpus = 0;
};

TEST_F(Binder, FindsEachRanksGpu) {
  add_gpu("1");
  add_gpu("0");
  EXPECT_EQ(run("ONPAR_BIND=node LOCAL_RANK=0"), "1");
  EXPECT_EQ(run("ONPAR_BIND=node OMPI_COMM_WORLD_LOCAL_RANK=1"), "0");
  EXPECT_EQ(run("ONPAR_BIND=node SLURM_STEP_ID=0 SLURM_LOCALID=0 CUDA_VISIBLE_DEVICES=1,0"), "0");
  EXPECT_EQ(run("ONPAR_BIND=node LOCAL_RANK=1 CUDA_VISIBLE_DEVICES=GPU-1abc,GPU-0abc-def"), "1");
  EXPECT_EQ(run("ONPAR_BIND=node CUDA_VISIBLE_DEVICES=1"), "0");
}

TEST_F(Binder, LeavesAloneWhatItCannotPlace) {
  add_gpu("1");
  add_gpu("0");
  for (const char* variables : {"", "SLURM_LOCALID=0", "LOCAL_RANK=0 CUDA_VISIBLE_DEVICES=MIG-1",
                                "LOCAL_RANK=0 CUDA_VISIBLE_DEVICES=7", "LOCAL_RANK=0 CUDA_VISIBLE_DEVICES="})
    EXPECT_EQ(run(fmt::format("ONPAR_BIND=node {}", variables)), "0-1") << variables;
  EXPECT_EQ(run("ONPAR_BIND=apart LOCAL_RANK=0"), "0-1") << "one core cannot be halved";
  EXPECT_EQ(run("ONPAR_BIND=node LOCAL_RANK=0", "show", "0"), "0") << "CPU 1 is not the job's";
}

TEST_F(Binder, CountsOnlyTheGpusThatACgroupLeaves) {
  add_gpu("0", false);
  add_gpu("1");
  EXPECT_EQ(run("ONPAR_BIND=node CUDA_VISIBLE_DEVICES=0"), "1");
}

TEST_F(Binder, GivesRanksCoresOfTheirOwnUnderALauncherThatWasBoundToo) {
  add_gpu("0-1");
  add_gpu("0-1");
  EXPECT_THAT(words(run("ONPAR_BIND=cores SLURM_STEP_ID=0 SLURM_LOCALID=0",
                        "show; LOCAL_RANK=0 sh $SHOW; LOCAL_RANK=1 sh $SHOW; LOCAL_RANK=1 taskset -c 0 sh $SHOW")),
              ElementsAre("0", "0", "1", "1"));
  scratch.write("sys/devices/system/cpu/cpu0/topology/thread_siblings_list", "0-1\n");
  EXPECT_EQ(run("ONPAR_BIND=cores LOCAL_RANK=1"), "0-1") << "two threads of one core are not shared out";
}

TEST_F(Binder, MovesATaskWithinWhatSlurmGaveItsStep) {
  add_gpu("1");
  EXPECT_EQ(run("ONPAR_BIND=node SLURM_STEP_ID=0 SLURM_LOCALID=0 SLURM_CPU_BIND_TYPE=mask_cpu: "
                "SLURM_CPU_BIND_LIST=0x1,0x2",
                "show", "0"),
            "1");
}

TEST_F(Binder, PrefersTheMemoryBesideTheGpu) {
  if (syscall(SYS_set_mempolicy, 0, nullptr, 0) != 0) GTEST_SKIP() << "memory policies are not allowed here";
  add_gpu("0-1");
  EXPECT_THAT(run("ONPAR_BIND=node", "head -1 /proc/self/numa_maps"), HasSubstr("prefer:0"));
}

TEST_F(Binder, KeepsARanksWorkersOffItsCores) {
  if (access("/usr/bin/python3", X_OK) != 0) GTEST_SKIP() << "it needs python3";
  add_gpu("0-1");
  scratch.write("rank.py", R"(import os, subprocess, threading, time
threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
subprocess.run(["sh", os.environ["SHOW"]])
if os.fork():
    os.wait()
print(*os.sched_getaffinity(0))
)");
  EXPECT_THAT(words(run("ONPAR_BIND=apart LOCAL_RANK=0", "python3 " + scratch.file("rank.py") + "; true")),
              ElementsAre("1", "1", "0"));
}

}  // namespace
}  // namespace onpar::tune
