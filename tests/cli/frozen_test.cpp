// What a release stored must open in every later one. Never change a file under tests/frozen to make these pass.
#include <gmock/gmock.h>

#include "base/json.h"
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

TEST(Frozen, Brief) { EXPECT_EQ(result_of({"plan", "burst", frozen("brief.toml")})["plan"]["gpu_hours"], 100'800); }

TEST(Frozen, KernelDescription) {
  const std::string absent = frozen("none.so");
  // The description is read before the candidates are looked for.
  EXPECT_THAT(refusal_of({"prove", frozen("kernel.toml"), "--candidate", absent, "--against", absent}),
              HasSubstr("none.so"));
}

}  // namespace
}  // namespace onpar::test
