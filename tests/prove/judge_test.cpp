#include "prove/judge.h"

#include <gmock/gmock.h>

#include "base/json.h"

namespace onpar::prove {
namespace {

/// One right case, timed at that speed beside a copy of 3,000 GB/s.
Json timed(const std::string& chip, int64_t bytes, double gbs) {
  Observed observed{.kernel = "histogram", .cases = 1, .exact = 1};
  observed.candidate.identity = {.is_on_device = true, .chip = chip};
  observed.timings.push_back({"uniform bytes", bytes, {static_cast<double>(bytes) / gbs / 1e9}, {3000}});
  return document_of(observed, {.kernel = "histogram"});
}

TEST(Judge, WithholdsASpeedAboveTheDatasheetUnlessACacheCouldGiveIt) {
  const std::string h100 = "NVIDIA H100 80GB HBM3";
  EXPECT_EQ(timed(h100, 356'000'000, 3200)["prove"]["gbs"], 3200) << "reading can pass a copy";
  EXPECT_EQ(timed(h100, 20'000'000, 4500)["verdict"], "pass");
  EXPECT_EQ(timed("A later chip", 356'000'000, 4500)["verdict"], "pass");
  EXPECT_EQ(timed("A later chip", 356'000'000, 6100)["verdict"], "unknown");

  const Json beyond = timed(h100, 356'000'000, 4500);
  EXPECT_EQ(beyond["verdict"], "unknown");
  EXPECT_EQ(beyond["prove"]["gbs"], nullptr);
  EXPECT_THAT(text_at(beyond["findings"][0], "summary"), testing::HasSubstr("4500 GB/s where the memory gives 3350"));
}

TEST(Judge, NeverCallsAnUnfinishedSweepPassedOrFailed) {
  Observed observed{.kernel = "fp8-group-quant", .cases = 1};
  observed.sweeps.push_back({.name = "every pair"});
  const Json result = document_of(observed, {});
  EXPECT_EQ(result["verdict"], "unknown");
  EXPECT_EQ(result["prove"]["sweeps"][0]["passed"], nullptr);
}

}  // namespace
}  // namespace onpar::prove
