#include <set>

#include "base/text.h"
#include "plan/reliability.h"
#include "planning.h"
#include "support/locations.h"

namespace onpar::plan {
namespace {

using testing::HasSubstr;
using Train = Planning;

double gib_of(const Json& found, std::string_view part) { return row_of(found["memory"], "part", part)["gib"]; }

TEST_F(Train, MatchesPeaksMeasuredOnAGpu) {
  const std::string recorded = test::content_of(test::project_file("tests/recordings/plan/training.jsonl"));
  std::set<std::string> moments;
  for (const std::string_view line : split(trim(recorded), '\n')) {
    const Json row = Json::parse(line);
    const Json found =
        plan(fmt::format("train --gpu h200 --stack transformers --optimizer adamw-bf16 --micro-batch {} "
                         "--sequence {} --recompute {}",
                         row["micro_batch"].dump(), row["sequence"].dump(), row["full_recompute"] ? "full" : "none"),
             row["config"]);
    EXPECT_THAT(found["peak_allocated_bytes"], is_within(0.02, row["peak_allocated_bytes"].get<double>())) << line;
    moments.insert(text_at(found, "peak_moment"));
  }
  EXPECT_THAT(moments, testing::IsSupersetOf({"the loss", "the first layer's backward pass",
                                              "the embedding's backward pass", "the optimizer"}));
}

TEST_F(Train, MatchesPeaksMeasuredUnderPeft) {
  const std::string recorded = test::content_of(test::project_file("tests/recordings/plan/lora.jsonl"));
  for (const std::string_view line : split(trim(recorded), '\n')) {
    const Json row = Json::parse(line);
    const Json found = plan(
        fmt::format("train --gpu h200 --stack transformers --lora {} --micro-batch {} --sequence {} --recompute {}",
                    row["lora"].dump(), row["micro_batch"].dump(), row["sequence"].dump(),
                    row["full_recompute"] ? "full" : "none"),
        row["config"]);
    EXPECT_EQ(found["trained_parameters"], row["trained"]);
    EXPECT_THAT(found["peak_allocated_bytes"], is_within(0.03, row["peak_allocated_bytes"].get<double>())) << line;
  }
}

TEST_F(Train, LoraTrainsAndSavesOnlyItsAdapters) {
  const std::string call = "train --gpu h100-sxm --stack transformers --micro-batch 1 --recompute full ";
  EXPECT_EQ(plan(call, llama_8b)["verdict"], "fail");
  const Json found = plan(call + "--lora 16", llama_8b);
  EXPECT_EQ(found["verdict"], "pass");
  EXPECT_EQ(found["trained_parameters"], 41'943'040);  // As peft prints it.
  EXPECT_THAT(found["checkpoint"]["bytes"], is_within(1e-6, 12 * 41'943'040.0));
  EXPECT_THAT(text_at(found, "launch_command"), HasSubstr("--lora_r 16"));
  EXPECT_THAT(refusal("train --gpu h100-sxm --parameters 8B --lora 16"), HasSubstr("--lora"));
}

TEST_F(Train, GivesTheLaunchersFlagsForTheLayout) {
  const std::string call =
      "train --gpu h200 --gpus 64 --tp 4 --cp 1 --micro-batch 1 --global-batch 128 --recompute full ";
  const auto command = [&](const std::string& flags) {
    return text_at(plan(call + flags, llama_70b), "launch_command");
  };
  EXPECT_THAT(command("--stack megatron --pp 4 --chunks 5"),
              testing::AllOf(HasSubstr("--nnodes 8 --nproc-per-node 8"), HasSubstr("--tensor-model-parallel-size 4"),
                             HasSubstr("--pipeline-model-parallel-size 4 --num-virtual-stages-per-pipeline-rank 5"),
                             HasSubstr("--global-batch-size 128")));
  EXPECT_THAT(command("--stack torchtitan --pp 1"),
              HasSubstr("data_parallel_shard_degree 16 --parallelism.tensor_parallel_degree 4"));
  EXPECT_EQ(plan("train --gpu h200", llama_70b)["launch_command"], nullptr) << "it does not fit";
}

TEST_F(Train, ItsRangeHoldsTorchtitansPublishedRun) {
  const Json rate = plan(
      "train --gpu h100-500w --gpus 8 --sequence 8192 --tp 1 --cp 1 --pp 1 --micro-batch 2 "
      "--recompute selective",
      llama_8b)["tokens_per_second"];
  EXPECT_THAT(rate["likely"], is_within(0.12, 8 * 5762.0));
  EXPECT_LT(rate["low"], 8 * 5762);
  EXPECT_GT(rate["high"], 8 * 5762);
}

TEST_F(Train, AnUnfusedOptimizerCanBeThePeak) {
  const Json found =
      plan("train --gpu h200 --stack transformers --optimizer adamw-bf16 --sequence 512 --foreach", llama_8b);
  EXPECT_EQ(found["peak_moment"], "the optimizer");
  EXPECT_THAT(found["peak_allocated_bytes"], is_within(0.002, 10 * 8.03e9));
}

TEST_F(Train, ZeroShardsOnePartMoreAtEachStage) {
  const auto bytes_a_parameter = [&](const std::string& flags) {
    const Json found =
        plan("train --gpu h200 --gpus 8 --global-batch 16 --micro-batch 1 --tp 1 --cp 1 --pp 1 " + flags, llama_8b);
    return Json((gib_of(found, "weights") + gib_of(found, "gradients") + gib_of(found, "optimizer state")) * 0x1p30 /
                8.030261e9);
  };
  EXPECT_THAT(bytes_a_parameter("--stack transformers --zero 0"), is_within(1e-4, 16));
  EXPECT_THAT(bytes_a_parameter("--stack transformers --zero 1"), is_within(1e-4, 4 + 12.0 / 8));
  EXPECT_THAT(bytes_a_parameter("--stack transformers --zero 2"), is_within(1e-4, 2 + 14.0 / 8));
  EXPECT_THAT(bytes_a_parameter("--stack transformers --fsdp"), is_within(1e-4, 16.0 / 8));
  EXPECT_THAT(bytes_a_parameter("--stack torchtitan --shards 4"), is_within(1e-4, 16.0 / 4));
  EXPECT_THAT(bytes_a_parameter("--stack megatron"), is_within(1e-4, 6 + 12.0 / 8));
}

TEST_F(Train, MatchesMegatronsPublishedActivationsAndStepTimes) {
  const Json gpt_175b = {{"model_type", "gpt2"}, {"n_layer", 96},       {"n_embd", 12288},
                         {"n_head", 96},         {"n_positions", 2048}, {"vocab_size", 51200}};
  const std::string call =
      "train --gpu a100-80-sxm --stack megatron --attention unfused --gpus 64 --tp 8 --pp 8 --chunks 3 "
      "--global-batch 64 --micro-batch 1 --recompute ";
  const Json selective = plan(call + "selective", gpt_175b);
  EXPECT_NEAR(gib_of(selective, "activations"), 12.35, 0.01);
  EXPECT_NEAR(gib_of(plan(call + "none --sequence-parallel no", gpt_175b), "activations"), 66.84, 0.01);
  EXPECT_THAT(selective["step_s"]["likely"], is_within(0.05, 13.75));
  EXPECT_THAT(plan(call + "full --sequence-parallel no", gpt_175b)["step_s"]["likely"], is_within(0.05, 18.13));
  EXPECT_THAT(selective["layout"]["bubble_share"], is_within(0.02, 7.0 / (3 * 64 + 7)));
}

TEST_F(Train, MatchesTorchtitansPublishedMemory) {
  const std::string call =
      "train --gpu h200 --sequence 8k --micro-batch 2 --recompute selective --tp 1 --cp 1 --pp 1 --gpus ";
  const Json on_eight = plan(call + "8", llama_8b);
  EXPECT_THAT(on_eight["peak_reserved_bytes"], is_within(0.05, 82.4 * 0x1p30));
  EXPECT_THAT(plan(call + "128", llama_8b)["peak_reserved_bytes"], is_within(0.05, 67.0 * 0x1p30));
  EXPECT_EQ(on_eight["flops_per_token"], 57'914'449'920);
}

TEST_F(Train, ContextAndExpertParallelismSplitWhatTheyShould) {
  const std::string call = "train --gpu b200 --gpus 8 --stack megatron --tp 1 --pp 1 --recompute none --sequence 8k ";
  const Json plain = plan(call + "--cp 1 --ep 1", mixtral);
  EXPECT_NEAR(gib_of(plan(call + "--cp 4 --ep 1", mixtral), "logits"), gib_of(plain, "logits") / 4, 1e-3);
  const Json spread = plan(call + "--cp 1 --ep 8", mixtral);
  EXPECT_NEAR(gib_of(spread, "weights"), (1.6056e9 + 45.0972e9 / 8) * 2 / 0x1p30, 0.01);
  EXPECT_NEAR(gib_of(spread, "optimizer state"), gib_of(plain, "optimizer state"), 1e-3);
  EXPECT_GT(row_of(spread["step"], "part", "expert parallelism")["seconds"], 0);
}

TEST_F(Train, ListsOnlyLayoutsThatFitWithTheFastestFirst) {
  for (const std::string flags : {"--gpus 64", "--gpus 200 --stack megatron", "--gpus 16384 --batch-tokens 16M"}) {
    const Json found = plan("train --gpu h100-sxm " + flags, llama_70b);
    ASSERT_GT(found["layouts"].size(), 1) << flags;
    double previous = 0;
    for (const Json& layout : found["layouts"]) {
      EXPECT_LE(layout["needed_gib"], 79.19 - 5);
      EXPECT_GE(layout["step_s"], previous);
      EXPECT_LT(layout["mfu"], 0.685);
      previous = layout["step_s"];
    }
    double parts = 0;
    for (const Json& part : found["step"]) parts += part["seconds"].get<double>();
    EXPECT_THAT(found["step_s"]["likely"], is_within(1e-5, parts));
  }
  EXPECT_EQ(plan("train --gpu h100-sxm --gpus 8", llama_70b)["findings"], "plan.does-not-fit;");
}

TEST_F(Train, RecommendsNoLayoutWhoseHeadroomIsInsideTheError) {
  const std::string call = "train --gpu h200 --gpus 8 --sequence 8k --micro-batch 1 --tp 1 --cp 1 --pp 1 ";
  const double needed = plan(call + "--recompute none", llama_8b)["needed_gib"];
  const auto with_room = [&](double factor, const std::string& flags) {
    return plan(fmt::format("{}--gpu-memory {:.1f}GiB {}", call, needed * factor, flags), llama_8b);
  };
  const Json tight = with_room(1.03, "--recompute none");
  EXPECT_EQ(tight["verdict"], "unknown");
  EXPECT_EQ(tight["findings"], "plan.tight;");
  EXPECT_EQ(with_room(1.1, "--recompute none")["verdict"], "pass");
  const Json searched = with_room(1.03, "");
  EXPECT_EQ(searched["verdict"], "pass");
  EXPECT_NE(searched["layout"]["recompute"], "none");
}

TEST_F(Train, ASlowNetworkSlowsTheStep) {
  const std::string call = "train --gpu h100-sxm --gpus 64 --tp 1 --cp 1 --pp 1 --network ";
  EXPECT_GT(plan(call + "1x100G", llama_70b)["step_s"]["likely"],
            4 * plan(call + "8x400G", llama_70b)["step_s"]["likely"].get<double>());
}

TEST_F(Train, SaysWhyALayoutIsImpossible) {
  const auto why = [&](const std::string& flags, const Json& model = llama_8b) {
    return refusal("train --gpu h200 " + flags, model);
  };
  EXPECT_THAT(why("--gpus 12 --tp 8"), HasSubstr("8 GPUs, which does not divide 12"));
  EXPECT_THAT(why("--gpus 16 --tp 16"), HasSubstr("does not divide the 8 KV heads"));
  EXPECT_THAT(why("--gpus 64 --pp 64"), HasSubstr("more than the 32 layers"));
  EXPECT_THAT(why("--gpus 8 --ep 2"), HasSubstr("needs a model with experts"));
  EXPECT_THAT(why("--gpus 6 --ep 3", mixtral), HasSubstr("does not divide the 8 experts"));
  EXPECT_THAT(why("--gpus 8 --stack transformers --global-batch 12"), HasSubstr("a global batch of 12"));
  EXPECT_THAT(why("--gpus 8 --pp 2 --chunks 3"), HasSubstr("do not divide a stage's 16 layers"));
  EXPECT_THAT(refusal("train --gpu a100-80 --fp8", llama_8b), HasSubstr("no FP8"));
}

TEST_F(Train, GivesDaysAndCostOnlyFromWhatItWasTold) {
  const std::string call = "train --gpu h100-sxm --gpus 64 --tokens 100B ";
  EXPECT_EQ(plan(call, llama_8b)["cost"], nullptr);
  const Json found = plan(call + "--price 2", llama_8b);
  const double days = 100e9 / found["tokens_per_second"]["likely"].get<double>() / 86400 /
                      (1 - found["checkpoint"]["lost_share"].get<double>());
  EXPECT_THAT(found["days"]["likely"], is_within(1e-5, days));
  EXPECT_THAT(found["cost"]["likely"], is_within(1e-5, days * 24 * 64 * 2));
  EXPECT_LT(found["cost"]["low"], found["cost"]["likely"]);
  EXPECT_GT(found["cost"]["high"], found["cost"]["likely"]);
  EXPECT_EQ(found["checkpoint"]["bytes"], 12 * 8'030'261'248);
}

TEST(Reliability, AgreesWithYoungsIntervalWhenFailuresAreRare) {
  const double between = seconds_between_failures(25, 6.5);
  EXPECT_NEAR(between / 3600, 147.7, 0.05);
  const double best = best_checkpoint_interval(60, between);
  EXPECT_NEAR(best / 60, 133, 1);
  EXPECT_NEAR(stretch(best, 60, 900, between) - 1, 60 / best + (best / 2 + 900) / between, 5e-4);
  for (const double other : {best * 0.9, best * 1.1})
    EXPECT_GT(stretch(other, 60, 900, between), stretch(best, 60, 900, between));
}

TEST_F(Train, TakesMeasuredRatesFromBench) {
  Json bench = Json::parse(R"({"schema": "onpar.result/1", "command": "bench", "verdict": "pass",
    "environment": {"chip": "NVIDIA H100 80GB HBM3"},
    "bench": {"tests": [{"id": "gpu.matmul.bf16.burst", "value": 780, "unit": "TFLOP/s"},
                        {"id": "gpu.matmul.bf16.sustained", "value": 338.7, "unit": "TFLOP/s"}],
              "collectives": [{"collective": "all_gather", "ranks": 8, "nodes": 1, "plateau": {"busbw_gbs": 180, "reached": true}},
                              {"collective": "all_gather", "ranks": 2, "nodes": 1, "shares_gpu": true,
                               "plateau": {"busbw_gbs": 2, "reached": true}}]}})");
  const std::string call = "train --gpu h100-sxm --gpus 8 --tp 2 --cp 1 --pp 1 --recompute none ";
  const std::string with_bench = call + "--bench " + scratch.write("bench.json", bench.dump());
  const Json assumed = plan(call, llama_8b);
  const Json measured = plan(with_bench, llama_8b);
  for (const char* part : {"GEMMs", "tensor parallelism"}) {
    EXPECT_THAT(row_of(measured["step"], "part", part)["seconds"],
                is_within(0.02, 2 * row_of(assumed["step"], "part", part)["seconds"].get<double>()));
  }
  EXPECT_EQ(row_of(measured["assumptions"], "name", "GEMMs")["source"], "measured");
  EXPECT_EQ(row_of(measured["assumptions"], "name", "memory bandwidth")["source"], "derated");

  bench["environment"]["chip"] = "NVIDIA H200";
  scratch.write("bench.json", bench.dump());
  EXPECT_THAT(refusal(with_bench, llama_8b), HasSubstr("measured on NVIDIA H200"));
}

TEST_F(Train, ASizeAloneIsNeverAPass) {
  EXPECT_EQ(plan("train --gpu h100-sxm --gpus 8 --parameters 7B")["verdict"], "unknown");
  EXPECT_EQ(plan("train --gpu h100-sxm --gpus 8 --parameters 70B")["verdict"], "fail");
}

TEST_F(Train, PassesOnlyASequenceThatTheConfigAllows) {
  const std::string call = "train --gpu h200 --gpus 8 --sequence 4k";
  const Json config = changed(llama_8b, {{"max_position_embeddings", 1024}});
  const Json beyond = plan(call, config);
  EXPECT_EQ(beyond["verdict"], "unknown");
  EXPECT_EQ(beyond["findings"], "plan.context;");
  for (const char* kind : {"linear", "dynamic", "yarn"}) {
    const auto scaled = [&](int factor) {
      return plan(call, changed(config, {{"rope_scaling", {{"rope_type", kind}, {"factor", factor}}}}));
    };
    const Json extended = scaled(4);
    EXPECT_EQ(extended["verdict"], "pass") << kind;
    EXPECT_EQ(extended["findings"], "") << kind;
    EXPECT_EQ(extended["layout"], beyond["layout"]) << kind;
    EXPECT_EQ(scaled(2)["verdict"], "unknown") << kind;
  }
  const Json learned = plan(call, Json::parse(R"({"model_type": "gpt2", "n_layer": 12, "n_embd": 768, "n_head": 12,
      "n_positions": 1024, "vocab_size": 50257})"));
  EXPECT_EQ(learned["verdict"], "unknown");
  EXPECT_THAT(text_at(learned, "findings"), testing::HasSubstr("plan.context;"));
}

}  // namespace
}  // namespace onpar::plan
