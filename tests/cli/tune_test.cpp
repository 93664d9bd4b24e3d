#include <filesystem>
#include <future>

#include <gmock/gmock.h>

#include "base/json.h"
#include "base/text.h"
#include "diagnose/links.h"
#include "support/locations.h"
#include "support/mentions.h"
#include "support/program.h"
#include "support/results.h"
#include "support/scratch.h"
#include "system/environment.h"

// The jobs print their step times and do not spend them, so no test depends on the machine's speed.
namespace onpar::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr std::string_view steps = R"sh(
for step in 1 2 3 4 5 6 7 8; do echo "step $((step + ${start:-0})) took ${ms:-100} ms, loss ${loss:-2.500000}"; done
)sh";

class Tune : public testing::Test {
 public:
  // NOLINTBEGIN(concurrency-mt-unsafe): no test may reach the settings of a real GPU.
  void SetUp() override {
    write_nvidia_smi("exit 1");
    setenv("PATH", (scratch.file("bin:") + usual_path).c_str(), 1);
  }
  void TearDown() override { setenv("PATH", usual_path.c_str(), 1); }
  // NOLINTEND(concurrency-mt-unsafe)

  void write_nvidia_smi(const std::string& script) const {
    const std::string path = scratch.write("bin/nvidia-smi", "#!/bin/sh\ncd " + scratch.path() + "\n" + script);
    std::filesystem::permissions(path, std::filesystem::perms::owner_all);
  }

  void write_job(const std::string& before, const std::string& behind = "") const {
    // The job's parent is the keeper of its process tree.
    const std::string tuner = "tuner() { cut -d' ' -f4 /proc/$PPID/stat; }\n";
    scratch.write("job", tuner + "cd " + scratch.path() + "\n" + before + std::string(steps) + behind);
  }

  [[nodiscard]] Words call(std::string_view flags, const std::string& folder = "out") const {
    Words all{"tune",
              "job",
              "--json",
              "--memory",
              scratch.file("fixes.db"),
              "-o",
              scratch.file(folder),
              "--step-pattern",
              R"(step (?P<step>\d+) took (?P<ms>\d+) ms)"};
    for (const std::string_view word : words(flags)) all.emplace_back(word);
    all.insert(all.end(), {"--", "sh", scratch.file("job"), "{GOOD}", "{TRIAL_DIR}/a b"});
    return all;
  }

  [[nodiscard]] Json tune(std::string_view flags, const std::string& folder = "out") const {
    const Finished run = run_onpar(call(flags, folder));
    return value_of(about(run.errors, parse_json(run.output)));
  }

  static Words outcomes(const Json& document) {
    Words all;
    for (const Json& change : document["tune"]["changes"])
      all.push_back(text_at(change, "id") + " " + text_at(change, "outcome"));
    return all;
  }

  Scratch scratch;
  std::string usual_path = environment_variable("PATH").value_or("");
};

TEST_F(Tune, KeepsOnlyWhatIsFasterWithTheSameLosses) {
  write_job(R"sh([ "$1" = on ] && ms=50
[ "$WRONG" = on ] && ms=10 loss=2.4
[ "$ROUND" = on ] && ms=20 loss=2.500001
[ "$CRASH" = on ] && exit 7
[ "$HANG" = on ] && { setsid sleep 60 & echo $! >"$TRIAL_DIR/../orphan"; sleep 60; }
echo "$2" >argument)sh");
  const Json result = tune(
      "--only-knobs --trial-timeout 2s --knob WRONG=off,on --knob CRASH=off,on --knob HANG=off,on "
      "--knob ROUND=off,on --knob IDLE=off,on --knob GOOD=off,on");
  EXPECT_THAT(outcomes(result), ElementsAre("WRONG=on rejected", "CRASH=on rejected", "HANG=on rejected",
                                            "ROUND=on needs_tolerance", "IDLE=on no_gain", "GOOD=on kept"));
  EXPECT_EQ(result["verdict"], "pass");
  EXPECT_EQ(result["tune"]["speedup"], 2.0);
  EXPECT_THAT(text_at(finding_of(result, "tune.needs-tolerance"), "fix"), HasSubstr("--tolerance 1e-06"));
  EXPECT_FALSE(is_folder("/proc/" + std::string(trim(content_of(scratch.file("out/trials/7/orphan"))))));
  EXPECT_EQ(value_of(parse_json(content_of(scratch.file("out/result.json")))), result);

  const Finished launched =
      value_of(run_process({{"env", "TRIAL_DIR=/real", scratch.file("out/launch.sh")}, std::chrono::seconds(20)}));
  EXPECT_THAT(launched.output, HasSubstr("took 50 ms"));
  EXPECT_EQ(content_of(scratch.file("argument")), "/real/a b\n");
  EXPECT_THAT(outcomes(tune("--only-knobs --knob ROUND=off,on --tolerance 1e-6")), ElementsAre("ROUND=on kept"));
}

TEST_F(Tune, JudgesAJobThatDoesNotRepeatAgainstItsOwnSpread) {
  const std::string_view flags = "--allow-writes --only-knobs --knob WRONG=off,on --knob GOOD=off,on";
  const std::string changes = R"(; [ "$GOOD" = on ] && ms=50; [ "$WRONG" = on ] && ms=10 loss=2.53)";
  write_job("echo >>runs; loss=2.50$(($(wc -l <runs) % 2))" + changes);
  const Json result = tune(flags);
  EXPECT_EQ(result["verdict"], "pass");
  EXPECT_THAT(outcomes(result), ElementsAre("WRONG=on rejected", "GOOD=on kept"));
  EXPECT_EQ(result["tune"]["changes"][0]["screened"], 10.0);

  write_job("echo >>runs; loss=2.$(($(wc -l <runs) % 2))" + changes);
  const Json wide = tune(flags, "wide");
  EXPECT_EQ(wide["verdict"], "unknown");
  EXPECT_THAT(ids_with(wide, "unknown"), ElementsAre("tune.output-varies"));
}

TEST_F(Tune, TakesNoBaselineThatEndsInNan) {
  write_job("loss=nan");
  EXPECT_THAT(ids_with(tune("--only-knobs --knob GOOD=off,on"), "unknown"), ElementsAre("tune.baseline-failed"));
}

TEST_F(Tune, StopsWhenAnUnguardedJobResumes) {
  write_job("[ -f checkpoint ] && start=8; touch checkpoint");
  const Json result = tune("--allow-writes --only-knobs --knob GOOD=off,on");
  EXPECT_THAT(ids_with(result, "unknown"), ElementsAre("tune.job-resumes"));
  EXPECT_EQ(result["tune"]["trials"].size(), 2);
  std::filesystem::remove(scratch.file("checkpoint"));
  EXPECT_EQ(tune("--allow-writes", "recorded")["verdict"], "unknown");
  EXPECT_FALSE(is_folder(scratch.file("recorded/trials/before"))) << "a recording would be a third run";
}

TEST_F(Tune, EndsALongJobAfterItsSteps) {
  write_job(R"([ "$GOOD" = on ] && ms=50)", "sleep 60");
  EXPECT_THAT(outcomes(tune("--only-knobs --knob GOOD=off,on --steps 6")), ElementsAre("GOOD=on kept"));
}

TEST_F(Tune, TakesNoStaleFileForAnOutputAndPutsTheUsersBack) {
  scratch.write("answer", "mine");
  write_job(R"(if [ "$LAZY" = on ]; then ms=10; else sleep 0.02; echo 42 >answer; fi)");
  for (const std::string guard : {"", "--allow-writes"}) {
    EXPECT_THAT(outcomes(tune(guard + " --only-knobs --knob LAZY=off,on --same-output " + scratch.file("answer"))),
                ElementsAre("LAZY=on rejected"));
    EXPECT_EQ(content_of(scratch.file("answer")), "mine");
  }
}

TEST_F(Tune, GoesOnWhereItWasInterrupted) {
  write_job(R"sh(echo >>runs; [ "$GOOD" = on ] && ms=50
[ $(wc -l <runs) = 7 ] && kill -USR1 $(tuner) && sleep 60)sh");
  EXPECT_THAT(ids_with(tune("--allow-writes --only-knobs --knob GOOD=off,on"), "unknown"),
              ElementsAre("tune.unfinished"));
  const Json result = tune("--allow-writes --only-knobs --knob GOOD=off,on");
  EXPECT_THAT(outcomes(result), ElementsAre("GOOD=on kept"));
  EXPECT_EQ(result["tune"]["resumed_trials"], 6);
  EXPECT_THAT(ids_with(result, "warn"), testing::Contains("tune.resumed"));
  EXPECT_EQ(result["tune"]["changes"][0]["resumed"], true);
  EXPECT_EQ(result["tune"]["trials"][5]["resumed"], true);
  EXPECT_EQ(result["tune"]["trials"][6]["resumed"], false);
  EXPECT_EQ(content_of(scratch.file("runs")).size(), result["tune"]["trials"].size() + 1);
}

TEST_F(Tune, NeverMixesTheTrialsOfAScriptWithThoseOfItsEdit) {
  write_job(R"sh(echo >>runs; . ./speed.sh
[ $(wc -l <runs) = 7 ] && kill -USR1 $(tuner) && sleep 60)sh");
  Words words = call("--allow-writes --only-knobs --knob GOOD=off,on");
  words.push_back(scratch.write("speed.sh", R"([ "$GOOD" = on ] && ms=50)"));
  EXPECT_THAT(ids_with(result_of(words), "unknown"), ElementsAre("tune.unfinished"));
  scratch.write("speed.sh", "ms=50");
  const Json result = result_of(words);
  EXPECT_EQ(result["tune"]["resumed_trials"], 0);
  EXPECT_EQ(result["tune"]["kept"], Json::object());
}

TEST_F(Tune, ChangesTheHostOnlyWhenAllowedAndRestoresItAfterAKill) {
  const std::string setting = scratch.write("root/proc/sys/kernel/numa_balancing", "1\n");
  write_job("if [ $(cat " + setting + ") = 0 ]; then ms=80; [ -f deadly ] && kill -KILL $(tuner); fi");
  const std::string root = "--root " + scratch.file("root");
  EXPECT_EQ(tune(root)["tune"]["kept"], Json::object());
  EXPECT_EQ(tune(root + " --allow-system")["tune"]["kept"], Json({{"host.numa-balancing", "off"}}));
  EXPECT_EQ(content_of(setting), "1\n");
  EXPECT_THAT(content_of(scratch.file("out/host-settings.sh")), HasSubstr("echo 0 >/proc/sys/kernel/numa_balancing"));

  scratch.write("deadly", "");
  EXPECT_EQ(run_onpar(call(root + " --allow-system")).exit_code, 137);
  EXPECT_EQ(content_of(setting), "0\n");
  EXPECT_THAT(refusal_of(call(root)), HasSubstr("onpar tune restore"));
  EXPECT_THAT(run_onpar({"tune", "restore", "--root", scratch.file("root")}).output, HasSubstr("is 1 again"));
  EXPECT_EQ(content_of(setting), "1\n");
}

TEST_F(Tune, TriesFirstWhatAnotherMachineProvedAndMeasuresItAgain) {
  const std::string flags = "--only-knobs --knob IDLE=off,on --knob GOOD=off,on";
  write_job(R"([ "$GOOD" = on ] && ms=50)");
  auto other = std::async(std::launch::async, [&] { return tune(flags, "other"); });
  EXPECT_EQ(tune(flags)["verdict"], "pass");
  EXPECT_EQ(other.get()["verdict"], "pass");

  const auto memory = [&](const std::string& flag) {
    return run_onpar({"tune", "memory", "--memory", scratch.file("fixes.db"), flag, scratch.file("fixes.json")}).output;
  };
  EXPECT_THAT(memory("--export"), HasSubstr("4 attempts"));
  std::filesystem::remove(scratch.file("fixes.db"));
  EXPECT_THAT(memory("--import"), HasSubstr("4 attempts"));
  EXPECT_THAT(memory("--import"), HasSubstr("0 attempts"));
  write_job("");
  EXPECT_THAT(outcomes(tune(flags)), ElementsAre("GOOD=on no_gain", "IDLE=on no_gain"));
}

TEST_F(Tune, TriesTheJobWithoutWhatItsCommandForces) {
  write_job(R"([ "${NCCL_PROTO-none}" = none ] && ms=50)");
  Words call_words = call("");
  call_words.insert(std::ranges::find(call_words, "--") + 1, {"env", "NCCL_PROTO=LL"});
  EXPECT_EQ(result_of(call_words)["tune"]["kept"], Json({{"NCCL_PROTO", "(unset)"}}));
}

TEST_F(Tune, TriesAnNcclTuning) {
  scratch.write("tuning/env.sh", "export NCCL_MIN_NCHANNELS=4\n");
  write_job(R"([ "$NCCL_MIN_NCHANNELS" = 4 ] && ms=50)");
  EXPECT_EQ(tune("--only-knobs --nccl-tuning " + scratch.file("tuning"))["tune"]["speedup"], 2.0);
}

// Each call that diagnose prints, on a job that has the fault. A fake root stands for the host.
TEST_F(Tune, CuresWhatDiagnoseSendsToIt) {
  scratch.write("root/proc/sys/kernel/numa_balancing", "1\n");
  scratch.write("root/sys/kernel/mm/transparent_hugepage/enabled", "always madvise [never]\n");
  scratch.write("root/sys/devices/system/cpu/cpufreq/policy0/scaling_governor", "powersave\n");
  scratch.write("root/sys/devices/system/cpu/cpu0/cpuidle/state2/latency", "170\n");
  scratch.write("root/sys/devices/system/cpu/cpu0/cpuidle/state2/disable", "0\n");
  scratch.write("root/proc/driver/nvidia/gpus/0000:01:00.0/information", "");
  scratch.write("root/sys/bus/pci/devices/0000:01:00.0/local_cpulist", "0-1023\n");
  write_nvidia_smi(
      R"(case $3 in -ac) echo $4 >clocks;; *) echo GPU-1, H100, 580, Enabled, 2619, 900, 2619, 1980;; esac)");
  for (const auto& [id, fault, cure] : std::initializer_list<std::array<std::string, 3>>{
           {"trace.blocking-launches", "CUDA_LAUNCH_BLOCKING=1", "[ $CUDA_LAUNCH_BLOCKING = 0 ]"},
           {"net.queue-pairs", "A=1", "[ $NCCL_IB_QPS_PER_CONNECTION = 4 ]"},
           {"nccl.no-gpudirect", "NCCL_NET_GDR_LEVEL=LOC", R"([ -z "$NCCL_NET_GDR_LEVEL" ])"},
           {"nccl.no-nvls", "NCCL_NVLS_ENABLE=0", "[ $NCCL_NVLS_ENABLE = 1 ]"},
           {"nccl.no-p2p", "NCCL_P2P_DISABLE=1", "[ $NCCL_P2P_DISABLE = 0 ]"},
           {"runtime.nccl-overrides", "NCCL_ALGO=Tree", R"([ -z "$NCCL_ALGO" ])"},
           {"cpu.governor", "A=1", "grep -rq performance root/sys/devices"},
           {"cpu.idle-states", "A=1", "grep -q 1 root/sys/devices/system/cpu/cpu0/cpuidle/state2/disable"},
           {"kernel.numa-balancing", "A=1", "grep -q 0 root/proc/sys/kernel/numa_balancing"},
           {"kernel.thp", "A=1", "grep -qx always root/sys/kernel/mm/transparent_hugepage/enabled"},
           {"gpu.clock-lock", "A=1", "grep -qs 2619,1980 clocks"},
           {"numa.rank-binding", "A=1", R"([ -n "$ONPAR_BOUND" ])"}}) {
    write_job(cure + " && ms=50");
    Words call_words = call(fmt::format("{} --root {}", *diagnose::trial_of(id), scratch.file("root")), id);
    call_words.insert(std::ranges::find(call_words, "--") + 1, {"env", fault});
    EXPECT_EQ(result_of(call_words)["tune"]["speedup"], 2.0) << id;
  }
  EXPECT_EQ(content_of(scratch.file("clocks")), "2619,900\n");
}

TEST_F(Tune, SignsItsResultAndDiffSaysWhetherThatIsVerified) {
  write_job(R"([ "$GOOD" = on ] && ms=50)");
  run_onpar({"keygen", "-o", scratch.file("key")});
  const std::string flags = "--only-knobs --knob GOOD=off,on";
  EXPECT_EQ(tune(flags + " --sign " + scratch.file("key.key"), "signed")["verdict"], "pass");
  EXPECT_EQ(run_onpar({"verify", scratch.file("signed"), "--key", scratch.file("key.pub")}).exit_code, 0);
  EXPECT_EQ(tune(flags)["verdict"], "pass");
  Words compare{"diff", scratch.file("signed"), scratch.file("out")};
  EXPECT_THAT(run_onpar(compare).output, testing::AllOf(HasSubstr("not verified"), HasSubstr("not signed")));
  compare.insert(compare.end(), {"--key", scratch.file("key.pub")});
  const Json verified = result_of(compare)["diff"];
  EXPECT_EQ(verified["old"]["verified"], true);
  EXPECT_EQ(verified["new"]["verified"], false);
  EXPECT_THAT(refusal_of(call(flags + " --sign " + scratch.file("none"), "never")), HasSubstr("none"));
  EXPECT_FALSE(is_folder(scratch.file("never")));
}

TEST_F(Tune, ADryRunRunsNothing) {
  write_job("touch ran");
  const Json result = tune("--dry-run --only-knobs --knob GOOD=a,b,c --gpus 64 --budget 15min");
  EXPECT_THAT(outcomes(result), ElementsAre("GOOD=b untried", "GOOD=c untried"));
  EXPECT_EQ(result["tune"]["gpu_hours"], 16.0);
  EXPECT_FALSE(is_regular_file(scratch.file("ran")) || is_folder(scratch.file("out")));
}

TEST_F(Tune, SaysWhenTheOutputWasUncheckedAndKeepsSecretsOut) {
  const Finished run = run_onpar({"tune", "job", "--json", "--only-knobs", "--knob", "A=1,2", "--metric",
                                  R"((?P<rate>\d+) a second)", "--memory", scratch.file("fixes.db"), "-o",
                                  scratch.file("out"), "--", "sh", "-c", "echo ${A}00 a second", "--token=hunter2"});
  const Json result = Json::parse(run.output);
  for (const char* key : {"speedup", "low", "high"}) EXPECT_NEAR(result["tune"][key], 2, 0.0005) << key;
  EXPECT_EQ(result["tune"]["measure"], "metric");
  EXPECT_EQ(result["tune"]["output_check"], "unchecked");
  EXPECT_THAT(result["summary"], mentions({"2.000", "unchecked"}));
  EXPECT_EQ(run.exit_code, 3) << "a faster job may have done less";
  EXPECT_THAT(run.output, Not(HasSubstr("hunter2")));
}

TEST_F(Tune, RefusesAWrongCall) {
  write_job("");
  EXPECT_THAT(refusal_of(call("--knob A=1")), HasSubstr("two values"));
  EXPECT_THAT(refusal_of(call("--knob A;B=1,2")), HasSubstr("variable's name"));
  EXPECT_THAT(refusal_of(call("--knob HF_TOKEN=made-up-value,other")), HasSubstr("names a secret"));
  EXPECT_THAT(refusal_of(call("--only-knobs")), HasSubstr("needs a --knob"));
  EXPECT_THAT(refusal_of(call("--budget 5")), HasSubstr("--budget"));
  scratch.write("full/thesis.tex", "years of work");
  EXPECT_THAT(refusal_of(call("", "full")), HasSubstr("not from a search"));
  scratch.write("fixes.db", "years of work");
  EXPECT_THAT(refusal_of(call("")), HasSubstr("fixes.db"));
  EXPECT_EQ(content_of(scratch.file("fixes.db")), "years of work");
}

TEST(Frozen, MemoryOfFixesAndItsExport) {
  const Scratch scratch;
  const std::string memory = scratch.write("fixes.db", content_of(project_file("tests/frozen/1/fixes.db")));
  EXPECT_THAT(run_onpar({"tune", "memory", "--memory", memory}).output,
              testing::ContainsRegex("ONPAR_PREFETCH=on +kept +1.064 +NVIDIA H200"));
  const std::string exported = project_file("tests/frozen/1/fixes.json");
  EXPECT_THAT(run_onpar({"tune", "memory", "--memory", scratch.file("new.db"), "--import", exported}).output,
              HasSubstr("2 attempts"));
}

std::string page_of(const std::string& result) {
  const Scratch scratch;
  run_onpar({"report", result, "-o", scratch.file("page.html")});
  return content_of(scratch.file("page.html"));
}

TEST(TuneReport, DrawsRealTunings) {
  EXPECT_THAT(page_of(project_file("tests/tune/h200/job.json.gz")),
              testing::AllOf(HasSubstr("Exposed transfer: 5.0 ms"), HasSubstr("+6.4%"), HasSubstr("ONPAR_PREFETCH")));
  // 64 MiB in 12,764 us.
  EXPECT_THAT(page_of(project_file("tests/tune/h200/nccl-2.28.9.json.gz")),
              testing::AllOf(HasSubstr("Bandwidth by size"), HasSubstr(">5.258<"), HasSubstr("NCCL_MIN_NCHANNELS")));
}

TEST(Diff, ComparesRealTuningsUnderTwoNccls) {
  const Scratch scratch;
  const Json result = result_of({"diff", project_file("tests/tune/h200/nccl-2.28.3.json.gz"),
                                 project_file("tests/tune/h200/nccl-2.28.9.json.gz"), "-o", scratch.file("diff")});
  EXPECT_EQ(result["diff"]["environment"][0]["new"], "2.28.9");
  EXPECT_EQ(result["diff"]["winners"], Json::array());
  EXPECT_THAT(page_of(scratch.file("diff")), testing::AllOf(HasSubstr("2.28.3"), HasSubstr("not signed")));
}

TEST(Diff, ComparesTwoDiagnoses) {
  const Scratch scratch;
  for (const std::string name : {"healthy", "exposed-copy"})
    run_onpar({"diagnose", project_file("examples/" + name + ".pt.trace.json.gz"), "-o", scratch.file(name)});
  const Finished run = run_onpar({"diff", scratch.file("healthy"), scratch.file("exposed-copy"), "--all"});
  EXPECT_EQ(run.exit_code, 0);
  EXPECT_THAT(run.output,
              testing::AllOf(HasSubstr("step.exposed-transfer"), HasSubstr("run.step.exposed_transfer_ms")));
  const Json same = result_of({"diff", scratch.file("healthy"), scratch.file("healthy")});
  for (const char* key : {"environment", "winners", "findings", "figures"})
    EXPECT_EQ(same["diff"].at(key), Json::array()) << key;
  EXPECT_THAT(refusal_of({"diff", scratch.file("healthy"), project_file("README.md")}), HasSubstr("README.md"));
}

TEST(Diff, PairsFiguresByTheirIdsAndKnowsTheirNoise) {
  const Scratch scratch;
  const auto save = [&](const std::string& name, const std::string& command, std::string_view tests) {
    return scratch.write(
        name, fmt::format(R"({{"schema": "onpar.result/1", "command": "{0}", "verdict": "pass", "summary": "",
      "findings": [], "{0}": {{"tests": [{1}]}}}})",
                          command, tests));
  };
  const std::string older =
      save("old", "bench",
           R"({"id": "a", "value": 100, "low": 98, "high": 102}, {"id": "b", "value": 10, "low": 9, "high": 11})");
  const std::string newer = save(
      "new", "bench",
      R"({"id": "b", "value": 5, "low": 4, "high": 6}, {"id": "a", "value": 101, "low": 99, "high": 103}, {"id": "c"})");
  EXPECT_EQ(result_of({"diff", older, newer})["diff"]["figures"], Json::parse(R"([
    {"path": "tests[b].value", "old": 10, "new": 5, "percent": -50, "within_noise": false},
    {"path": "tests[a].value", "old": 100, "new": 101, "percent": 1, "within_noise": true},
    {"path": "tests[c]", "old": null, "new": "present", "percent": null, "within_noise": null}])"));
  EXPECT_THAT(refusal_of({"diff", older, save("other", "load", "")}), HasSubstr("Only results of one command"));
}

}  // namespace
}  // namespace onpar::test
