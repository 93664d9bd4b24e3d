#include "recording/signals.h"

#include <gmock/gmock.h>

#include "recording/manifest.h"
#include "support/results.h"

namespace onpar::recording {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// An H100 at its default power limit, as it is in any heavy job.
Sample healthy() {
  return {.host = {{"busy_mhz", 3800}, {"steal_percent", 0}, {"run_queue_wait_percent", 1}, {"throttled_percent", 0}},
          .gpus = {{"0",
                    {{"utilization_percent", 99},
                     {"job_processes", 1},
                     {"other_processes", 0},
                     {"sm_mhz", 1650},
                     {"limit_watts", 700},
                     {"default_limit_watts", 700},
                     {"power_capped", 1},
                     {"heat_capped", 0},
                     {"braked", 0},
                     {"pcie_lanes", 16},
                     {"max_pcie_lanes", 16}}}},
          .nics = {{"mlx5_0", {{"errors", 0}}}}};
}

Result<Samples> read_text(std::string text) {
  MemorySource source(std::move(text));
  return read_samples(source);
}

Samples samples_like(const Sample& sample, int count = 10) {
  std::string text = heading_line("node");
  for (int index = 0; index < count; ++index) text += sample_line(sample);
  return test::value_of(read_text(text));
}

std::vector<std::string> ids_of(const Samples& run, const std::vector<Samples>& reference) {
  std::vector<std::string> ids;
  for (const Finding& finding : judge(run, reference)) ids.push_back(finding.id);
  return ids;
}

TEST(Signals, EachFiresAloneAndNotWhenTheReferenceHasItToo) {
  const std::vector<std::tuple<std::string, double, std::string>> faults{
      {"other_processes", 1, "sampled.shared-gpu"},
      {"sm_mhz", 1400, "sampled.low-clocks"},
      {"limit_watts", 500, "sampled.power-cap"},
      {"heat_capped", 1, "sampled.heat"},
      {"braked", 1, "sampled.power-brake"},
      {"pcie_lanes", 8, "sampled.narrow-link"},
      {"throttled_percent", 30, "sampled.cpu-quota"},
      {"run_queue_wait_percent", 45, "sampled.cpu-wait"},
      {"steal_percent", 12, "sampled.cpu-steal"},
      {"busy_mhz", 3000, "sampled.low-frequency"},
      {"errors", 5, "sampled.nic-errors"}};
  EXPECT_THAT(ids_of(samples_like(healthy()), {}), ElementsAre());
  for (const auto& [gauge, value, id] : faults) {
    Sample sample = healthy();
    for (Gauges* gauges : {&sample.host, &sample.gpus["0"], &sample.nics["mlx5_0"]}) {
      if (gauges->contains(gauge)) (*gauges)[gauge] = value;
    }
    EXPECT_THAT(ids_of(samples_like(sample), {samples_like(healthy())}), ElementsAre(id));
    EXPECT_THAT(ids_of(samples_like(sample), {samples_like(sample)}), ElementsAre()) << id;
    EXPECT_THAT(ids_of(samples_like(sample, 2), {samples_like(healthy())}), ElementsAre()) << id;
  }
}

TEST(Signals, AGpuThatIsIdleOrSomeoneElsesIsNotJudged) {
  for (const char* gauge : {"utilization_percent", "job_processes"}) {
    Sample sample = healthy();
    sample.gpus["0"]["pcie_lanes"] = 1;
    sample.gpus["0"][gauge] = 0;
    EXPECT_THAT(ids_of(samples_like(sample), {}), ElementsAre());
  }
}

TEST(Formats, ACutFileIsReadAndANewerOneRefused) {
  const Samples cut =
      test::value_of(read_text(heading_line("node") + sample_line(healthy()) + R"({"seconds": 2, "ho)"));
  EXPECT_TRUE(cut.truncated);
  EXPECT_EQ(cut.host.count(), 1);
  EXPECT_THAT(test::error_of(read_text(R"({"schema": "onpar.samples/2"})")), HasSubstr("use a newer onpar"));
  MemorySource manifest(R"({"schema": "onpar.recording/2"})");
  EXPECT_THAT(test::error_of(read_manifest(manifest)), HasSubstr("use a newer onpar"));
}

}  // namespace
}  // namespace onpar::recording
