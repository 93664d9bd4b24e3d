// The runs here are constructed in memory, as a benchmark would hand them over.
#include <set>

#include <gmock/gmock.h>

#include "base/json.h"
#include "fabric/samples.h"
#include "support/locations.h"
#include "support/mentions.h"
#include "support/results.h"
#include "support/scratch.h"

namespace onpar::fabric::test {
namespace {

using onpar::test::mentions;
using enum Collective;
using onpar::test::error_of;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Observations one_node(const std::vector<double>& gbs, int64_t largest = 8 * gib, std::string_view gpu = h100) {
  return {.runs = {run_of(all_reduce, {"a"}, gbs, largest, gpu)}};
}

Observations four_nodes(const std::vector<double>& gbs, std::string_view gpu = h100,
                        Collective collective = all_reduce) {
  return {.runs = {run_of(collective, {"a", "b", "c", "d"}, gbs, 8 * gib, gpu)}};
}

TEST(Bandwidth, ANodeMeetsTheHealthyFigureAtItsOwnSize) {
  EXPECT_THAT(judged(one_node({474, 478, 479})).summary,
              mentions({"all_reduce", "8 ranks", "479.0 GB/s", "99.6%", "481 GB/s", "healthy", "h100-sxm"}));
  EXPECT_THAT(findings_of(judged(one_node({440, 444, 445}))), ElementsAre("warn nccl.low-bandwidth"));
  EXPECT_THAT(findings_of(judged(one_node({400, 404, 405}))), ElementsAre("fail nccl.low-bandwidth"));
  EXPECT_THAT(findings_of(judged(one_node({700, 725, 735}, 4 * gib, "NVIDIA B200"))), IsEmpty());
  EXPECT_EQ(judged(one_node({725, 735, 740}, 8 * gib, "NVIDIA B200")).answer, Verdict::fail);
}

TEST(Bandwidth, TheFigureOfRingOnlyWarnsAndPointsToNvls) {
  const Judgement ring = judged(one_node({362, 365, 367}));
  EXPECT_THAT(findings_of(ring), ElementsAre("warn nccl.low-bandwidth"));
  EXPECT_THAT(ring.findings[0].summary, HasSubstr("NVLS"));
}

TEST(Bandwidth, AShortRangeClearsNothingButStillShowsAGrossFault) {
  EXPECT_THAT(findings_of(judged(one_node({321, 374, 416}, 128 * mib))), ElementsAre("unknown nccl.short-range"));
  EXPECT_THAT(findings_of(judged(one_node({14, 16, 18}, 64 * mib))), ElementsAre("fail nccl.low-bandwidth"));
}

TEST(Bandwidth, AnUnknownNetworkCanOnlyBeLowUnderTenGbs) {
  EXPECT_THAT(findings_of(judged(four_nodes({11, 11, 11}))), ElementsAre("unknown nccl.low-bandwidth"));
  EXPECT_THAT(findings_of(judged(four_nodes({9, 9, 9}))), ElementsAre("fail nccl.low-bandwidth"));
  EXPECT_EQ(judged(four_nodes({9, 9, 9}, "Tesla V100-SXM2-16GB")).answer, Verdict::unknown);
  EXPECT_EQ(judged(four_nodes({9, 9, 9}, h100, alltoall)).answer, Verdict::unknown);
  EXPECT_EQ(judged(four_nodes({5.8, 5.9, 5.9}), "", "1x50G").answer, Verdict::pass);
  EXPECT_EQ(judged(four_nodes({380, 382, 384})).answer, Verdict::pass);
}

TEST(Bandwidth, TheNetworkComesFromTheFlagBeforeTheSnapshot) {
  const Observations half = four_nodes({188, 190, 191}, "");
  Options options{.node = NodeHardware{std::string(h100), 8, {400, 400, 400, 400, 400, 400, 400, 400, 400, 400, 100}}};
  const Judgement by_snapshot = judge(half, {}, options);
  EXPECT_EQ(by_snapshot.answer, Verdict::fail);
  EXPECT_THAT(by_snapshot.summary, mentions({"48.8%", "391 GB/s ceiling", "8x400G", "snapshot"}));
  options.network = {8, 200};
  EXPECT_EQ(judge(half, {}, options).answer, Verdict::pass);
}

TEST(Bandwidth, AboveTheLineRateOfNvlinkIsNoPass) {
  const auto answer = [](int ranks, double gbs) {
    Observations run{.runs = {run_of(Collective::all_reduce, {"a"}, {gbs, gbs, gbs})}};
    run.runs[0].ranks = ranks;
    return judge(run, {}, {}).answer;
  };
  EXPECT_EQ(answer(2, 365), Verdict::pass);
  EXPECT_EQ(answer(2, 480), Verdict::unknown);
  EXPECT_EQ(answer(8, 480), Verdict::pass);
}

TEST(Bandwidth, FewRanksOnANodeHaveANicEach) {
  const auto ceiling = [](int ranks_in_node, const Options& options) {
    Observations run = four_nodes({20, 20, 20});
    run.runs[0].ranks = 4 * ranks_in_node;
    return rounded(figures_of(run, options).collectives.at(0).expected.value().busbw_gbs, 1);
  };
  EXPECT_EQ(ceiling(2, *parse_options("", "2x200G")), 48.9);
  EXPECT_EQ(ceiling(4, *parse_options("h100", "4x200G")), 97.8);
  EXPECT_EQ(ceiling(4, *parse_options("", "2x200G")), 48.9);
  EXPECT_EQ(ceiling(2, *parse_options("", "8x200G")), 48.9);
  EXPECT_EQ(ceiling(2, *parse_options("", "32x100G")), 97.8);
  EXPECT_EQ(ceiling(4, {.node = NodeHardware{std::string(h100), 8, {200, 200, 200, 200}}}), 48.9);
}

TEST(Bandwidth, PartOfANodeThatMayShareNicsFailsOnlyUnderEveryCeiling) {
  const auto answer = [](double gbs, int gpus_counted = 0) {
    Observations run = four_nodes({gbs, gbs, gbs});
    run.runs[0].ranks = 16;
    Options options = *parse_options("", "4x200G");
    if (gpus_counted > 0) options.node = NodeHardware{std::string(h100), gpus_counted, {}};
    return judge(run, {}, options).answer;
  };
  EXPECT_EQ(answer(95), Verdict::pass);
  EXPECT_EQ(answer(48), Verdict::unknown);
  EXPECT_EQ(answer(30), Verdict::fail);
  EXPECT_EQ(answer(48, 8), Verdict::pass);
  EXPECT_EQ(answer(48, 4), Verdict::fail);
}

TEST(Curves, ACollapseIsSeenAtAnySizeIfBothHalvesShowIt) {
  std::vector<double> gbs;
  for (double bytes = 1024; bytes <= 8.0 * gib; bytes *= 2) gbs.push_back(bytes / (30e3 + bytes / 384));
  EXPECT_THAT(findings_of(judged(four_nodes(gbs))), IsEmpty());
  for (size_t at = 0; at + 3 < gbs.size(); ++at) {
    std::vector<double> collapsed = gbs;
    collapsed[at] /= 12;
    Observations run = four_nodes(collapsed);
    EXPECT_THAT(findings_of(judged(run)), ElementsAre("warn nccl.cliff")) << at;
    run.runs[0].rows[at].in_place = four_nodes(gbs).runs[0].rows[at].in_place;
    EXPECT_THAT(findings_of(judged(run)), IsEmpty()) << at;
  }
}

TEST(Bandwidth, AFigureAboveTheCeilingIsNoPass) {
  const Judgement judgement = judged(four_nodes({380, 382, 384}), "", "400G");
  EXPECT_EQ(judgement.answer, Verdict::unknown);
  EXPECT_THAT(judgement.findings.at(0).fix, HasSubstr("all the NICs of one node"));
}

TEST(Curves, ALastingFallFailsAndADipWarns) {
  EXPECT_EQ(findings_of(judged(four_nodes({300, 380, 120, 110, 100})))[0], "fail nccl.cliff");
  EXPECT_THAT(findings_of(judged(four_nodes({300, 150, 380, 382, 384}))), ElementsAre("warn nccl.cliff"));
  Observations disturbed = four_nodes({370, 376, 380, 382, 384});
  disturbed.runs[0].rows[1].timing.busbw_gbs = disturbed.runs[0].rows[4].timing.busbw_gbs = 150;
  EXPECT_THAT(findings_of(judged(disturbed)), ElementsAre("warn nccl.unsteady"));
}

TEST(Curves, AFallAtTheLargestSizeAloneIsNoPass) {
  const Observations fallen = four_nodes({370, 376, 380, 382, 40});
  EXPECT_EQ(judged(fallen, "", "8x400G").answer, Verdict::unknown);
  EXPECT_EQ(finding_of(judged(fallen), "nccl.cliff").unmet, Requirement::positive_evidence);
  EXPECT_EQ(judge(fallen, fallen, {}).answer, Verdict::pass);
  EXPECT_EQ(judged(four_nodes({370, 376, 380, 382, 260}), "", "8x400G").answer, Verdict::pass);
}

TEST(Reference, TheLargestSharedSizesDecide) {
  const Observations reference = four_nodes({100, 200, 300, 300, 300});
  const auto against = [&](const std::vector<double>& gbs) { return judge(four_nodes(gbs), reference, {}); };
  const Judgement slow = against({100, 200, 270, 270, 270});
  EXPECT_NEAR(slow.comparison.value().ratio, 0.9, 1e-9);
  EXPECT_THAT(slow.summary, mentions({"all_reduce", "32 ranks", "90.0%", "8 GiB", "95%"}));
  EXPECT_THAT(findings_of(slow), ElementsAre("fail nccl.low-bandwidth"));
  EXPECT_NEAR(*slow.findings[0].cost->percent, 10, 1e-9);
  EXPECT_THAT(findings_of(against({100, 200, 300, 300, 280})), IsEmpty());
  EXPECT_THAT(findings_of(against({50, 100, 300, 300, 300})), ElementsAre("warn nccl.low-bandwidth"));
  EXPECT_EQ(against({100, 200, 200, 210, 300}).answer, Verdict::pass);
  EXPECT_EQ(against({100, 200, 300, 300, 220}).answer, Verdict::fail);
  EXPECT_EQ(judge(four_nodes({100, 200, 270, 270, 270}), reference, {.bar = 0.85}).answer, Verdict::pass);
}

TEST(Reference, RepeatsGiveAnIntervalAndNoiseIsNoDifference) {
  const auto repeats = [](const std::vector<double>& levels) {
    Observations all;
    for (const double gbs : levels) all.add(four_nodes({gbs, gbs, gbs}));
    return all;
  };
  const Judgement steady = judge(repeats({269, 270, 271}), repeats({299, 300, 301}), {});
  EXPECT_EQ(steady.answer, Verdict::fail);
  EXPECT_NEAR(*steady.comparison->low, 0.8928, 0.0002);
  EXPECT_NEAR(*steady.comparison->high, 0.9072, 0.0002);
  EXPECT_EQ(judge(repeats({240, 310}), repeats({270, 330}), {}).answer, Verdict::unknown);
}

TEST(Reference, OneOfAnotherKindNeverPassesOrFailsTheRun) {
  const Judgement other_collective = judge(four_nodes({380, 382, 384}), four_nodes({50, 50, 50}, h100, alltoall), {});
  EXPECT_EQ(other_collective.answer, Verdict::unknown);
  EXPECT_FALSE(other_collective.comparison);
  EXPECT_THAT(other_collective.summary, HasSubstr("same collective"));
  EXPECT_EQ(judge(four_nodes({380, 382, 384}), one_node({474, 478, 479}), {}).answer, Verdict::unknown);
}

TEST(Reference, ASavedResultServesAsOne) {
  Observations side = four_nodes({300, 310, 320});
  side.runs[0].rows[0].timing.wrong.reset();
  side.tables.push_back({"pairs", alltoall, {{"a", "b", PairResult::State::measured, 90}}});
  const Json saved = stored_figures(side);
  EXPECT_TRUE(saved["collectives"][0]["rows"][0]["wrong"].is_null());
  const Observations again = saved_observations("a.log", saved.dump());
  EXPECT_EQ(stored_figures(again)["collectives"], saved["collectives"]);
  EXPECT_NEAR(judge(four_nodes({150, 155, 160}), again, {}).comparison->ratio, 0.5, 1e-9);
  const Observations slower_pairs{.tables = {{"pairs", alltoall, {{"c", "d", PairResult::State::measured, 72}}}}};
  EXPECT_NEAR(judge(slower_pairs, again, {}).comparison->ratio, 0.8, 1e-9);
  EXPECT_TRUE(saved_observations("x", R"({"collectives": 3, "fabric": "none"})").empty());
  // With one figure lost, the next would go to the wrong pair.
  EXPECT_TRUE(saved_observations("x", R"({"fabric": {"matrices": [{"from_table": true, "nodes": [{}, {}, {}],
      "measured": {"first": [0, 0], "second": [1, 2], "busbw_gbs": [null, 90]}}]}})")
                  .tables.at(0)
                  .pairs.empty());
}

TEST(Options, ErrorsNameTheFlagAndTheWayOut) {
  EXPECT_THAT(error_of(parse_options("h100-smx", "")),
              testing::StartsWith("--platform: 'h100-smx' is not a known platform. Did you mean h100-sxm?"));
  EXPECT_THAT(error_of(parse_options("", "fast")), testing::AllOf(HasSubstr("--network: 'fast'"), HasSubstr("8x400G")));
}

TEST(Explanations, EachIsWholeAndInTheManual) {
  const std::string manual = onpar::test::content_of(onpar::test::project_file("docs/findings.md"));
  std::set<std::string_view> ids;
  for (const Explanation& explanation : explanations()) {
    EXPECT_TRUE(ids.insert(explanation.id).second);
    EXPECT_FALSE(explanation.title.empty() || explanation.detail.empty() || explanation.fix.empty());
    EXPECT_NE(manual.find(explanation.id), std::string::npos) << explanation.id;
  }
}

TEST(Bandwidth, AnAlltoallIsLowWhenANodeSendsNoMoreThanSocketsCan) {
  EXPECT_THAT(findings_of(judged(four_nodes({1.2, 1.2, 1.2}, h100, alltoall))), ElementsAre("fail nccl.low-bandwidth"));
  EXPECT_EQ(judged(four_nodes({2, 2, 2}, h100, alltoall)).answer, Verdict::unknown);
}

TEST(Bandwidth, TwoGpusAreJudgedWhereTheBoardMakesNoDifference) {
  const auto answer = [](double gbs) {
    Observations pair = one_node({gbs, gbs, gbs});
    pair.runs[0].ranks = 2;
    return judged(pair).answer;
  };
  EXPECT_EQ(answer(15), Verdict::fail);
  EXPECT_EQ(answer(110), Verdict::unknown);
  EXPECT_EQ(answer(330), Verdict::pass);
}

}  // namespace
}  // namespace onpar::fabric::test
