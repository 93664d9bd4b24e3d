// The command's handling of files, flags and output, on constructed evidence.
#include <gmock/gmock.h>
#include <sys/stat.h>

#include "base/gzip.h"
#include "base/json.h"
#include "support/kineto_text.h"
#include "support/locations.h"
#include "support/mentions.h"
#include "support/program.h"
#include "support/results.h"
#include "support/scratch.h"

namespace onpar::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

/// Steps that differ by a thousandth; every `slow_every`th takes twice as long.
std::string step_table(double ms, int count = 20, int slow_every = 1000) {
  std::string text = "step,step_time_ms\n";
  for (int step = 1; step <= count; ++step)
    text += fmt::format("{},{}\n", step, ms * (step % slow_every == 0 ? 2 : 1 + 0.001 * (step % 2)));
  return text;
}

class Diagnose : public testing::Test {
 protected:
  /// Runs with nothing on the PATH but this test's own programs.
  Finished run_with_own_path(const std::string& file) const {
    return value_of(
        run_process({{"/usr/bin/env", "PATH=" + scratch.file("bin"), program_path(), "diagnose", file, "--json"},
                     std::chrono::seconds(60)}));
  }

  Scratch scratch;
  std::string trace = scratch.write("trace.json", plain_steps(5).text());
};

TEST_F(Diagnose, TwoLogsGiveTheGapItsPriceAndWhatToCaptureNext) {
  const Json result = result_of({"diagnose", scratch.write("slow.csv", step_table(125)), "--reference",
                                 scratch.write("good.csv", step_table(100)), "--gpus", "1,000", "--price", "2"});
  EXPECT_NEAR(result["diagnose"]["comparison"]["ratio"], 0.8, 0.0005);
  EXPECT_EQ(result["diagnose"]["comparison"]["bar"], 0.95);
  EXPECT_THAT(result["summary"], mentions({"80.0%", "95%"}));
  EXPECT_TRUE(result["diagnose"]["run"]["step"]["compute_ms"].is_null());
  EXPECT_THAT(finding_of(result, "step.unexplained")["fix"], HasSubstr("onpar record"));
  EXPECT_EQ(result["diagnose"]["money"]["gpu_hours_a_month"], 146'000);
  EXPECT_EQ(result["diagnose"]["money"]["cost_a_month"], 292'000);
}

TEST_F(Diagnose, AMissingPriceIsUnknownAndNotZero) {
  const Json result =
      result_of({"diagnose", scratch.write("slow.csv", step_table(125)), "--reference-step", "0.1s", "--gpus", "8"});
  EXPECT_TRUE(result["diagnose"]["money"]["cost_a_month"].is_null());
}

TEST_F(Diagnose, AMissIsNeverRoundedUpToTheBar) {
  const Json result =
      result_of({"diagnose", scratch.write("one.csv", "step,ms\n1,100\n"), "--reference-step", "94.99ms"});
  EXPECT_THAT(result["summary"], HasSubstr("94.9"));
  EXPECT_EQ(result["diagnose"]["comparison"].at("low"), nullptr);
  EXPECT_EQ(result["diagnose"]["comparison"].at("high"), nullptr);
  EXPECT_EQ(result["verdict"], "fail");
}

TEST_F(Diagnose, JitterIsMeasuredUnlessTheReferenceHasItToo) {
  const std::string uneven = scratch.write("uneven.csv", step_table(100, 100, 10));
  EXPECT_NEAR(finding_of(result_of({"diagnose", uneven}), "step.jitter")["cost"]["ms_per_step"], 10, 0.5);
  EXPECT_THAT(ids_with(result_of({"diagnose", uneven, "--reference", uneven}), "warn"), ElementsAre());
}

TEST_F(Diagnose, WarnsWhenTheSidesAreNotAlike) {
  const auto on = [&](const char* chip, int gpus) {
    return scratch.write(chip, plain_steps(5)
                                   .rank(0, gpus)
                                   .metadata(fmt::format(R"("deviceProperties": [{{"id": 0, "name": "{}"}}])", chip))
                                   .text());
  };
  const Json shapes = result_of({"diagnose", on("NVIDIA H200", 8), "--reference", on("NVIDIA H100 80GB HBM3", 16)});
  EXPECT_THAT(finding_of(shapes, "job.not-like-for-like")["summary"],
              AllOf(mentions({"H200", "H100"}), mentions({"8", "16"})));
  const Json profiled = result_of({"diagnose", trace, "--reference", scratch.write("good.csv", step_table(10))});
  EXPECT_THAT(finding_of(profiled, "job.not-like-for-like")["summary"],
              HasSubstr("only the run was timed under a profiler"));
}

TEST_F(Diagnose, WhatCannotBeAnsweredIsUnknown) {
  const std::string no_gpu = scratch.write("cpu.json", KinetoText().step(1, 0, 100).text());
  const std::string no_steps = scratch.write("one.json", KinetoText().kernel("gemm", 0, 10, 100).text());
  scratch.write("notes/readme.txt", "Nothing to see.\n");
  const std::vector<std::vector<std::string>> calls{{"diagnose", no_gpu},
                                                    {"diagnose", trace, "--reference", no_gpu},
                                                    {"diagnose", no_steps, "--reference", trace},
                                                    {"diagnose", trace, "--steps", "35-44"},
                                                    {"diagnose", scratch.file("notes")},
                                                    {"diagnose", trace, "--reference", scratch.file("notes")}};
  for (const std::vector<std::string>& call : calls) EXPECT_EQ(result_of(call)["verdict"], "unknown") << call.back();
  EXPECT_TRUE(result_of({"diagnose", no_steps})["diagnose"]["run"]["step"].is_null());
}

TEST_F(Diagnose, AFolderListsWhatItIgnoresAndCountsAFileOnce) {
  scratch.write("model.bin", std::string(100'000, '\x02'));
  ASSERT_EQ(mkfifo(scratch.file("pipe").c_str(), 0600), 0);
  const Json result = result_of({"diagnose", scratch.path(), trace});
  EXPECT_EQ(result["verdict"], "pass");
  EXPECT_EQ(result["diagnose"]["run"]["step"]["runs"], 1);
  std::vector<std::string> kinds;
  for (const Json& input : result["inputs"]) kinds.push_back(input["kind"]);
  EXPECT_THAT(kinds, ElementsAre("ignored", "ignored", "kineto"));
}

TEST_F(Diagnose, DamagedEvidenceInAFolderForbidsAPass) {
  scratch.write("deep.json", R"({"traceEvents": )" + std::string(1000, '['));
  const Json result = result_of({"diagnose", scratch.path()});
  EXPECT_EQ(result["verdict"], "unknown");
  EXPECT_EQ(result["inputs"][0]["left_out"], true);
  EXPECT_EQ(finding_of(result, "input.unreadable")["subject"], scratch.file("deep.json"));
}

TEST_F(Diagnose, ARefusalNamesTheFileOrFlagAndTheCause) {
  std::string damaged = deflate_gzip(plain_steps(5).text());
  damaged[damaged.size() - 6] ^= 1;
  const std::vector<std::pair<std::string, std::string>> files{
      {scratch.write("prose", "Dear cluster,\n"), "profiles of PyTorch"},
      {scratch.write("empty", ""), "it is empty"},
      {scratch.write("line", std::string(5 << 20, 'x')), "4 MiB"},
      {scratch.write("damaged", damaged), "checksum"},
      {scratch.file("missing"), "No such file"}};
  for (const auto& [path, cause] : files)
    EXPECT_THAT(refusal_of({"diagnose", path}), AllOf(HasSubstr(path), HasSubstr(cause)));
  for (const auto& [flag, value] : {std::pair("--bar", "fast"),
                                    {"--reference-step", "9.86"},
                                    {"--steps", "9-3"},
                                    {"--gpus", "0"},
                                    {"--run-batch", "many"},
                                    {"--reference-gpus", "8"},
                                    {"--price", "free"},
                                    {"--step-pattern", "("},
                                    {"--network", "fast"}}) {
    EXPECT_THAT(refusal_of({"diagnose", trace, flag, value}), HasSubstr(flag));
  }
  EXPECT_THAT(refusal_of({"diagnose", trace, "--refrence", trace}), HasSubstr("Did you mean --reference?"));
  EXPECT_THAT(refusal_of({"diagnose", trace, "-o", trace}), HasSubstr("one of the inputs"));
}

TEST_F(Diagnose, SecretsAndControlCharactersStayOut) {
  KinetoText text =
      plain_steps(5, 5000).metadata(R"("env": {"HF_TOKEN": "made-up-secret"}, "traceName": "made-up-secret")");
  for (int step = 1; step <= 5; ++step)
    text.event("python_function", R"(log\u001b[2Jger)", 10'000.0 * step + 100, 9800);
  const std::string path = scratch.write("loud.json", text.text());
  const std::string shown = run_onpar({"diagnose", path, "-o", scratch.file("result.json")}).output;
  EXPECT_THAT(shown, AllOf(HasSubstr("[2Jger"), Not(HasSubstr("\x1b"))));
  EXPECT_THAT(shown + content_of(scratch.file("result.json")), Not(HasSubstr("made-up-secret")));
}

TEST_F(Diagnose, SaysHowManyRanksItSawAndWhere) {
  scratch.write("job/gpu-07.lab_4121.1718000000000000000.pt.trace.json", plain_steps(5).rank(3, 64).text());
  EXPECT_THAT(run_onpar({"diagnose", scratch.file("job")}).output,
              testing::ContainsRegex("1 of 64 ranks seen, on[ \n]+gpu-07.lab"));
}

TEST_F(Diagnose, AReportIsExportedByNsysOrTheCommandIsGiven) {
  const std::string report = scratch.write("my run.nsys-rep", "NVIDIA Tegra Profiler Report 2025@1@1\n");
  EXPECT_THAT(run_with_own_path(report).errors, HasSubstr("nsys export --type sqlite -o '"));
  EXPECT_THAT(run_with_own_path(scratch.write("perf.data", "PERFILE2" + std::string(100, '\0'))).errors,
              HasSubstr("perf script"));

  SKIP_WITHOUT_CORPUS();
  const std::string nsys = scratch.write(
      "bin/nsys", fmt::format("#!/bin/sh\n/bin/cp '{}' \"$5\"\n", corpus_file("h100/nsys/healthy.sqlite")));
  ASSERT_EQ(chmod(nsys.c_str(), 0700), 0);
  EXPECT_EQ(Json::parse(run_with_own_path(report).output)["diagnose"]["run"]["step"]["count"], 13);
}

TEST(Manual, TheFindingsPageIsCurrent) {
  EXPECT_TRUE(content_of(project_file("docs/findings.md")) == run_onpar({"explain", "--markdown"}).output)
      << "Run: build/onpar explain --markdown > docs/findings.md";
}

TEST(Manual, ExplainSuggestsTheIdThatWasMeant) {
  EXPECT_THAT(run_onpar({"explain", "step.launch-bound"}).output, HasSubstr("CUDA graph"));
  EXPECT_THAT(refusal_of({"explain", "step.lunch-bound"}), HasSubstr("Did you mean step.launch-bound?"));
}

TEST_F(Diagnose, JitterFailsWhenItExplainsTheMiss) {
  const Json result = result_of({"diagnose", scratch.write("uneven.csv", step_table(100, 200, 5)), "--reference",
                                 scratch.write("even.csv", step_table(100))});
  EXPECT_THAT(ids_with(result, "fail"), ElementsAre("step.jitter"));
}

TEST_F(Diagnose, IdleTimeThatATraceCannotExplainIsSaidToBeUnknown) {
  KinetoText kernels;
  for (int number = 1; number <= 5; ++number)
    kernels.step(number, 10'000.0 * number, 10'000).event("kernel", "gemm", 10'000.0 * number, 8000);
  const Json result = result_of({"diagnose", scratch.write("kernels.json", kernels.text())});
  EXPECT_THAT(finding_of(result, "trace.incomplete")["summary"], mentions({"20%"}));
}

TEST_F(Diagnose, ATraceCutBeforeItsKernelsIsNotBlamedOnTheProfiler) {
  const std::string text = plain_steps(5).text();
  const Json result = result_of({"diagnose", scratch.write("cut.json", text.substr(0, text.find(R"("kernel")")))});
  EXPECT_THAT(finding_of(result, "trace.incomplete")["summary"], HasSubstr("cut short"));
}

}  // namespace
}  // namespace onpar::test
