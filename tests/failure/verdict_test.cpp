// Files as a failed job leaves them, through the built program.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "base/json.h"
#include "failure/goodput.h"
#include "failure/readers.h"
#include "failure/value_tree.h"
#include "support/locations.h"
#include "support/program.h"
#include "support/results.h"
#include "support/scratch.h"

namespace onpar::failure {
namespace {

using namespace test;
using namespace std::string_literals;
using testing::HasSubstr;
using testing::Not;
using Texts = std::map<std::string, std::string>;

std::string clock_at(int second) {
  return fmt::format("2026-03-{:02} {:02}:{:02}:{:02}", 1 + second / 86400, second / 3600 % 24, second / 60 % 60,
                     second % 60);
}

std::string iso_at(int second) { return clock_at(second).replace(10, 1, "T"); }

/// Megatron's lines for steps of 10 s, of which the first begins at `start`. A checkpoint takes a minute.
std::string steps(int first, int last, int start = 0, int save_every = 0) {
  std::string text;
  for (int step = first; step <= last; ++step) {
    text += fmt::format(
        " [{}] iteration {:8}/  300000 | consumed samples: 1 | elapsed time per iteration (ms): 10000.0 | "
        "global batch size:  2048 | lm loss: 2.1E+00 |\n",
        clock_at(start += 10), step);
    if (save_every == 0 || step % save_every != 0) continue;
    text += fmt::format("saving checkpoint at iteration {:7} to /ckpt\n", step);
    start += 60;
  }
  return text;
}

std::string timeouts(std::initializer_list<int> ranks, std::string_view time = "00:15:00") {
  std::string text;
  for (const int rank : ranks) {
    text += fmt::format(
        "[rank{0}]:[E301 {1}.1 ProcessGroupNCCL.cpp:632] [Rank {0}] Watchdog caught collective operation "
        "timeout: WorkNCCL(SeqNum=42, OpType=ALLREDUCE, NumelIn=8, NumelOut=8, Timeout(ms)=600000) ran for "
        "600001 milliseconds before timing out.\n",
        rank, time);
  }
  return text;
}

/// Two ranks on each of gpu1 and gpu2.
std::string placement() {
  std::string text;
  for (int rank = 0; rank < 4; ++rank) {
    text += fmt::format(
        "gpu{}:{}:7 [{}] NCCL INFO ncclCommInitRankConfig comm 0x5 rank {} nranks 4 cudaDev {} - Init COMPLETE\n",
        1 + rank / 2, 100 + rank, rank % 2, rank, rank % 2);
  }
  return text;
}

std::string raised(int rank, std::string_view error) {
  return fmt::format(
      "[rank{0}]: Traceback (most recent call last):\n[rank{0}]:   File \"/job/train.py\", line 21, in main\n"
      "[rank{0}]:   File \"/env/site-packages/torch/nn/module.py\", line 9, in call\n[rank{0}]: {1}\n",
      rank, error);
}

std::string xid(std::string_view host, std::string_view time, int code = 79) {
  return fmt::format("Mar  1 {} {} kernel: NVRM: Xid (PCI:0000:1b:00): {}, pid=1, GPU has fallen off the bus.\n", time,
                     host, code);
}

std::string stopped_at(int second) {
  return fmt::format("slurmstepd: error: *** JOB 48211 ON gpu1 CANCELLED AT {} DUE TO TIME LIMIT ***\n",
                     iso_at(second));
}

Json diagnosed(const Texts& files, const Words& more = {}) {
  const Scratch scratch;
  for (const auto& [name, text] : files) scratch.write(name, text);
  Words call{"diagnose", scratch.path()};
  call.insert(call.end(), more.begin(), more.end());
  return result_of(call);
}

/// "fail hang [2] ["gpu2"] restart".
std::string verdict_in(const Json& result) {
  const Json& it = result["diagnose"]["failure"];
  if (it.is_null()) return text_at(result, "verdict");
  return fmt::format("{} {} {} {} {}", text_at(result, "verdict"), text_at(it, "kind"), it["ranks"].dump(),
                     it["nodes"].dump(), text_at(it, "action"));
}

std::string verdict_of(const Texts& files) { return verdict_in(diagnosed(files)); }

TEST(Failure, TheRankThatReportsNoTimeoutIsJoinedToItsNode) {
  const Json result =
      diagnosed({{"job.log", placement() + steps(1, 24, 0, 20) + timeouts({0, 1, 3})}}, {"--gpus", "360"});
  EXPECT_EQ(verdict_in(result), R"(fail hang [2] ["gpu2"] restart)");
  const Json& failure = result["diagnose"]["failure"];
  EXPECT_EQ(failure["at"], "03-01 00:05:00");
  EXPECT_EQ(failure["lost_steps"], 4);
  EXPECT_NEAR(failure["lost_gpu_hours"].get<double>(), 64, 0.1);
}

TEST(Failure, AnXidCountsOnlyOnTheJobsNodeAndAtThatTime) {
  const std::string log = placement() + steps(1, 30) + timeouts({0, 1, 3});
  const Json result = diagnosed({{"job.log", log}, {"syslog", xid("gpu2", "00:05:02")}});
  EXPECT_EQ(verdict_in(result), R"(fail hardware [2] ["gpu2"] exclude-node)");
  EXPECT_THAT(text_at(result["diagnose"]["failure"], "command"), HasSubstr("NodeName=gpu2 State=DRAIN"));
  for (const std::string& other :
       {xid("gpu9", "00:05:02"), xid("gpu2", "07:00:00"), xid("gpu2", "00:01:00"), xid("gpu2", "00:05:02", 45)})
    EXPECT_EQ(verdict_of({{"job.log", log}, {"syslog", other}}), R"(fail hang [2] ["gpu2"] restart)") << other;
}

TEST(Failure, AnErrorGoesBeforeItsEchoesAndKeepsItsSecret) {
  const std::string token = "hf_aB3aB3cD4cD4eF5eF5gH6gH6iJ7iJ7kL8k";
  const Json result =
      diagnosed({{"job.log", steps(1, 30) + raised(2, "ValueError: bad token " + token) + timeouts({0, 1, 3})}});
  EXPECT_EQ(verdict_in(result), "fail error [2] [] fix-job");
  EXPECT_EQ(result["diagnose"]["failure"]["code"], "/job/train.py:21 in main");
  EXPECT_THAT(text_at(result["diagnose"]["failure"], "quote"), HasSubstr("bad token"));
  EXPECT_THAT(result.dump(), Not(HasSubstr(token.substr(0, 12))));
}

TEST(Failure, TheSameErrorOnAllRanksBlamesNoNode) {
  constexpr std::string_view ecc = "RuntimeError: CUDA error: uncorrectable ECC error encountered";
  std::string all;
  for (int rank = 0; rank < 4; ++rank) all += raised(rank, "KeyError: 'labels'");
  EXPECT_EQ(verdict_of({{"job.log", placement() + all}}), "fail error [] [] fix-job");
  EXPECT_EQ(verdict_of({{"job.log", placement() + raised(1, ecc)}}), R"(fail hardware [1] ["gpu1"] exclude-node)");
  EXPECT_EQ(verdict_of({{"job.log", steps(1, 9) + raised(1, "KeyError: 3") + steps(10, 30, 90)}}), "pass");
}

TEST(Failure, EachRankMayHaveItsOwnFile) {
  EXPECT_EQ(verdict_of({{"0.log", steps(1, 30) + timeouts({0})}, {"1.log", timeouts({1})}, {"3.log", timeouts({3})}}),
            "fail hang [2] [] restart");
}

TEST(Failure, ARecordersStampHidesNoLabel) {
  EXPECT_EQ(verdict_of(
                {{"output.log", "2026-03-01T00:00:00.000001Z [rank5]: torch.OutOfMemoryError: CUDA out of memory.\n"}}),
            "fail gpu-memory [5] [] fix-job");
}

TEST(Failure, AReferenceMayHaveReachedItsTimeLimit) {
  const Scratch scratch;
  const std::string reference = scratch.write("good.log", steps(1, 30) + stopped_at(305));
  EXPECT_EQ(diagnosed({{"job.log", steps(1, 30)}}, {"--reference", reference})["verdict"], "pass");
}

TEST(Failure, ACallForDumpsAfterACrashIsNoTimeout) {
  EXPECT_EQ(verdict_of({{"job.log",
                         "ncclRemoteError: A call failed possibly due to a network error\n"
                         "[rank1]: Received a dump signal due to a collective timeout from this local rank\n"
                         "srun: error: gpu1: task 0: Aborted\n"}}),
            R"(fail error [0] ["gpu1"] restart)");
}

TEST(Failure, OneRanksLogNamesNoOther) {
  EXPECT_EQ(verdict_of({{"job.log", timeouts({1})}}), "fail hang [] [] restart");
  EXPECT_EQ(verdict_of({{"job.log", "[default3]:RuntimeError: CUDA error: unknown error\n"}}),
            "fail error [] [] restart");
}

TEST(Failure, AnotherJobsLinesClearNobody) {
  EXPECT_EQ(
      verdict_of({{"slurm-48211.out", timeouts({0, 1, 3})}, {"slurm-48212.out", timeouts({0, 2, 3}, "05:00:00")}}),
      "fail hang [2] [] restart");
}

TEST(Failure, ALoneExceptionInStandardErrorEndedTheJob) {
  EXPECT_EQ(verdict_of({{"job.out", steps(1, 30)}, {"job.err", "RuntimeError: shard 7 is corrupt\n"}}),
            "fail error [] [] fix-job");
  EXPECT_EQ(
      verdict_of({{"job.out", steps(1, 30) + "[after training is done]\n"}, {"job.err", "RuntimeError: no plots\n"}}),
      "pass");
}

TEST(Failure, ASilenceAsLongAsATimeZoneIsNoPassUntilSacctTells) {
  const std::string log = steps(1, 30) + stopped_at(7505);
  const auto sacct = [](int start) {
    return fmt::format("JobID|State|Start|End\n48211|TIMEOUT|{}|{}\n", iso_at(start), iso_at(7505));
  };
  EXPECT_EQ(diagnosed({{"job.log", log}})["verdict"], "unknown");
  EXPECT_EQ(verdict_of({{"job.log", log}, {"sacct", sacct(0)}}), "fail hang [] [] restart");
  EXPECT_EQ(verdict_of({{"job.log", log}, {"sacct", sacct(7200)}}), "pass scheduler [] [] restart");
}

TEST(Failure, SacctsDatesMayBeSpeltAsASpreadsheetDoes) {
  const auto files = [](std::string_view start, std::string_view end) {
    return Texts{
        {"job.log", steps(1, 30) + stopped_at(7505)},
        {"sacct", fmt::format("JobID|State|Start|End\n9|PENDING|Unknown|Unknown\n48211|TIMEOUT|{}|{}\n", start, end)}};
  };
  EXPECT_EQ(verdict_of(files("1 Mar 2026 00:00:00", "1 Mar 2026 02:05:05")), "fail hang [] [] restart");
  EXPECT_EQ(verdict_of(files("1 Mar 2026 2:00:00 AM", "1 Mar 2026 2:05:05 AM")), "pass scheduler [] [] restart");
  EXPECT_EQ(verdict_of(files("46082", "46082.0868634259")), "fail hang [] [] restart");
  EXPECT_EQ(verdict_of(files("46082.0833333333", "46082.0868634259")), "pass scheduler [] [] restart");
  for (const auto& [time, cause] : Texts{{"01/03/2026 02:05:05", "the day or the month first"},
                                         {"1772330705", "does not give the local time"},
                                         {"02:05:05", "is not a date with a time"},
                                         {"2026-03-01 02:05", "have lost their seconds"}}) {
    EXPECT_THAT(error_of(failure::read_sacct("sacct", files(time, time).at("sacct"))), HasSubstr(cause));
  }
}

TEST(Failure, SchedulersTellTheirOwn) {
  EXPECT_EQ(verdict_of(
                {{"slurm-77.out", steps(1, 30)}, {"sacct", "JobID|State|FailedNode\n76|FAILED|\n77|NODE_FAIL|gpu7\n"}}),
            R"(fail hardware [] ["gpu7"] exclude-node)");
  EXPECT_EQ(verdict_of({{"slurm-77.out", steps(1, 30)}, {"sacct", "JobID|State\n76|FAILED\n77|COMPLETED\n"}}), "pass");
  EXPECT_EQ(verdict_of({{"pod.yaml",
                         "apiVersion: v1\nkind: Pod\nspec:\n  nodeName: gpu3\nstatus:\n  containerStatuses:\n"
                         "  - state:\n      terminated:\n        exitCode: 137\n        reason: OOMKilled\n"}}),
            R"(fail host-limit [] ["gpu3"] fix-job)");
}

TEST(Failure, StacksAloneAreASuspicion) {
  Texts files;
  for (int rank = 0; rank < 3; ++rank) {
    files[fmt::format("rank{}.txt", rank)] =
        fmt::format("Thread 7 (idle): \"MainThread\"\n    {}\n    main (train.py:9)\n",
                    rank == 1 ? "load (data.py:3)" : "barrier (torch/distributed/distributed_c10d.py:1)");
  }
  EXPECT_EQ(verdict_of(files), "unknown");
  files["job.err"] = "watchdog got stuck for 480 seconds\n";
  EXPECT_EQ(verdict_of(files), "fail hang [1] [] restart");
}

TEST(Failure, ARecordedHangOfTheFirstFormatOpens) {
  const Json result = result_of({"diagnose", project_file("tests/frozen/2/hang.json")});
  EXPECT_EQ(verdict_in(result), R"(fail hang [1] ["gpu1"] restart)");
}

TEST(Pickle, IsOnlyEverData) {
  EXPECT_THAT(error_of(read_pickle("\x80\x02"
                                   "cos\nsystem\n.")),
              HasSubstr("not plain data"));
  EXPECT_THAT(error_of(read_pickle("\x80\x02" + std::string(100, '('))), HasSubstr("nests deeper"));
  EXPECT_THAT(error_of(read_pickle("\x80\x02]r\xff\xff\xff\x7f.")), HasSubstr("damaged"));
  EXPECT_THAT(error_of(read_pickle("\x80\x02h\x05.")), HasSubstr("damaged"));
  const std::string own_item = "\x80\x02]q\0h\0a."s;
  const ValueTree tree = value_of(read_pickle(own_item));
  EXPECT_EQ(tree.items(tree.root).size(), 1);
}

double hours_of(const Json& goodput, std::string_view cause) {
  for (const Json& loss : goodput["losses"]) {
    if (text_at(loss, "cause") == cause) return loss["hours"];
  }
  return 0;
}

TEST(Goodput, SplitsTheWallTime) {
  // The first job saves at steps 100 and 200, hangs after 250, and ends 10 minutes later. The second waits an hour.
  const Texts logs{{"slurm-48211.out", steps(1, 250, 300, 100) + timeouts({0, 1, 3}, "00:58:40")},
                   {"slurm-48212.out", steps(201, 350, 7420, 100)}};
  Texts all = logs;
  all["sacct.txt"] = fmt::format("JobID|State|Start|End\n48211|FAILED|{}|{}\n48212|COMPLETED|{}|{}\n", iso_at(0),
                                 iso_at(3520), iso_at(7120), iso_at(8980));
  const Json goodput = diagnosed(all, {"--gpus", "100", "--price", "2"})["diagnose"]["goodput"];
  for (const auto& [cause, seconds] : {std::pair("start-up", 600),
                                       {"checkpoints", 180},
                                       {"done-twice", 500},
                                       {"hangs", 600},
                                       {"queueing", 3600},
                                       {"down", 0}})
    EXPECT_NEAR(3600 * hours_of(goodput, cause), seconds, 1) << cause;
  EXPECT_NEAR(goodput["fraction"].get<double>(), 3500.0 / 8980, 1e-3);
  EXPECT_NEAR(goodput["lost_cost"].get<double>(), 5480.0 / 3600 * 200, 0.1);
  EXPECT_EQ(goodput["interruptions"], 1);
  EXPECT_NEAR(3600 * goodput["best_checkpoint_every_hours"].get<double>(), 718, 2);

  const Json alone = diagnosed(logs)["diagnose"]["goodput"];
  EXPECT_NEAR(3600 * hours_of(alone, "down"), 3900, 1);
  EXPECT_TRUE(alone["lost_gpu_hours"].is_null());
}

TEST(Goodput, NeedsStepsThatContinue) {
  const auto has_goodput = [](const Texts& files) { return !diagnosed(files)["diagnose"]["goodput"].is_null(); };
  EXPECT_TRUE(has_goodput({{"one.log", steps(1, 50) + steps(41, 90, 4000)}}));
  EXPECT_FALSE(has_goodput({{"a.log", steps(1, 50)}, {"b.log", steps(1, 50, 4000)}})) << "repeats";
  EXPECT_FALSE(has_goodput({{"a.log", steps(1, 50)}, {"c.log", steps(101, 150, 4000)}})) << "a log is missing";
}

TEST(Goodput, NamesANodeThatFailsMoreThanChanceAllows) {
  Texts logs;
  for (int job = 0; job < 4; ++job) {
    logs[fmt::format("slurm-{}.out", 48210 + job)] =
        steps(1 + 20 * job, 25 + 20 * job, 1000 * job) +
        fmt::format("srun: error: Node failure on gpu{}\n", job == 1 ? 3 : 7);
  }
  const Json offenders = diagnosed(logs, {"--gpus", "512"})["diagnose"]["goodput"]["repeat_offenders"];
  ASSERT_EQ(offenders.size(), 1);
  EXPECT_EQ(offenders[0]["node"], "gpu7");
  EXPECT_TRUE(diagnosed(logs, {"--gpus", "16"})["diagnose"]["goodput"]["repeat_offenders"].empty());
  EXPECT_NEAR(chance_of_repeats(2, 2, 64), 1.0 / 64, 1e-9);
}

}  // namespace
}  // namespace onpar::failure
