// What a release stored must open in every later one. Never change a file under tests/frozen to make these pass.
#include <gmock/gmock.h>

#include "base/json.h"
#include "base/text.h"
#include "support/locations.h"
#include "support/program.h"
#include "support/scratch.h"

namespace onpar::test {
namespace {

using testing::Contains;
using testing::HasSubstr;

std::string frozen(const std::string& name) { return project_file("tests/frozen/1/" + name); }

TEST(Frozen, SnapshotAndExpectations) {
  const Json result = result_of({"audit", frozen("snapshot.json.gz"), "--expect", frozen("expectations.toml")});
  EXPECT_EQ(result["audit"]["nodes"][0]["cpus"], 16);
  EXPECT_THAT(ids_with(result, "fail"), testing::IsSupersetOf({"container.topo-file", "gpu.count"}));
}

TEST(Frozen, Recording) {
  const Json result = result_of({"diagnose", frozen("recording")});
  for (const Json& input : result["inputs"]) {
    EXPECT_NE(input["kind"], "ignored") << input["name"];
    EXPECT_EQ(input["skipped"], 0) << input["name"];
  }
  EXPECT_EQ(result["inputs"].size(), 5);
  EXPECT_THAT(ids_with(result, "warn"), Contains("runtime.debug-variables"));
}

// A two-layer GPT on an H200, whose products and causal attention come to 0.3289 TFLOP by its sizes.
TEST(Frozen, RecordingWithStepsAndOperators) {
  const Json result = result_of({"diagnose", project_file("tests/frozen/2/recording")});
  for (const Json& input : result["inputs"]) {
    EXPECT_NE(input["kind"], "ignored") << input["name"];
    EXPECT_EQ(input["skipped"], 0) << input["name"];
  }
  const Json& run = result["diagnose"]["run"];
  EXPECT_EQ(run["recorded"]["steps"], 60);
  EXPECT_EQ(run["recorded"]["tokens"], 1024);
  EXPECT_NEAR(run["efficiency"]["model_tflop_per_step"].get<double>(), 0.3289, 0.0001);
  EXPECT_THAT(finding_of(result, "kernel.unfused")["evidence"][0].dump(), HasSubstr("timeline.json.gz"));
}

TEST(Frozen, TiersOfAJob) {
  EXPECT_THAT(
      run_onpar({"report", project_file("tests/frozen/2/job-search/result.json"), "--format", "markdown"}).output,
      testing::HasSubstr("| exact | 4.28 ms | 3.252× | 0 |"));
}

TEST(Frozen, Brief) { EXPECT_EQ(result_of({"plan", "burst", frozen("brief.toml")})["plan"]["gpu_hours"], 100'800); }

TEST(Frozen, Spec) {
  const Finished dry = run_onpar({"accept", frozen("spec.toml"), "--on", "slurm", "--dry-run"});
  for (const char* part : {"--nodes=64", "--partition=gpu", "/images/nemo-25.02.01.sqsh", "/recipes/llama-70b.py"})
    EXPECT_TRUE(contains(dry.output, part)) << part << dry.errors;
}

TEST(Frozen, Pack) {
  EXPECT_EQ(result_of({"verify", frozen("pack"), "--key", frozen("pack.pub")})["verdict"], "pass");
  EXPECT_THAT(run_onpar({"report", frozen("pack/result.json"), "--format", "markdown"}).output,
              HasSubstr("| Workloads at the bar | 1 |"));
}

TEST(Frozen, KernelDescription) {
  const std::string absent = frozen("none.so");
  // The description is read before the candidates are looked for.
  EXPECT_THAT(refusal_of({"prove", frozen("kernel.toml"), "--candidate", absent, "--against", absent}),
              HasSubstr("none.so"));
}

}  // namespace
}  // namespace onpar::test
