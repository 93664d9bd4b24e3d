#include "planning.h"

namespace onpar::plan {
namespace {

using testing::HasSubstr;

const std::string one_gpu = "serve --gpu h100-sxm --tp 1 --prompt 1024 --context 1280 ";

class Forecasts : public Planning {
 protected:
  Json forecast(const std::string& flags, const Json& model = llama_8b) {
    return plan(one_gpu + flags, model)["forecast"];
  }

  double value(const std::string& flags, const char* figure, const char* end = "value") {
    return forecast(flags)[figure][end];
  }

  /// As `load` saves it, for 16 clients.
  std::string load_result(double ttft_ms, double tpot_ms, std::string_view more = "") {
    return "--result " +
           scratch.write("load.json", fmt::format(R"({{"schema": "onpar.result/1", "command": "load",
        "verdict": "pass", "load": {{"concurrency": 16, "offered": 160, "succeeded": 160, "input_tokens": 163840,
        "output_tokens": 40960, "ttft_ms": {{"mean": {}}}, "tpot_ms": {{"mean": {}}}{}}}}})",
                                                  ttft_ms, tpot_ms, more)) +
           " ";
  }

  /// A request every 100 ms, whose two blocks are its own or everyone's.
  std::string trace(bool is_shared) {
    std::string lines;
    for (int index = 0; index < 200; ++index) {
      lines += fmt::format(R"({{"timestamp": {}, "input_length": 1024, "output_length": 64, "hash_ids": [{}, {}]}})"
                           "\n",
                           100 * index, is_shared ? 0 : 2 * index, is_shared ? 1 : 2 * index + 1);
    }
    return "serve --gpu h100-sxm --tp 1 --trace " + scratch.write("trace.jsonl", lines);
  }
};

TEST_F(Forecasts, LieAboveTheFloorsAndAddUp) {
  for (const std::string runtime : {"vllm-0.19", "sglang", "trtllm"}) {
    const Json found = plan(fmt::format("{}--concurrency 32 --price 2 --runtime {}", one_gpu, runtime), llama_8b);
    const Json& own = found["forecast"];
    for (const char* figure : {"ttft_ms", "tpot_ms", "tokens_per_s", "cost_per_million_tokens"}) {
      EXPECT_LT(own[figure]["low"], own[figure]["value"]) << figure;
      EXPECT_LT(own[figure]["value"], own[figure]["high"]) << figure;
    }
    EXPECT_GT(own["ttft_ms"]["low"], found["floors"]["ttft_ms"]);
    EXPECT_GT(own["tpot_ms"]["low"], found["floors"]["tpot_ms"]);
    const double request_ms = own["ttft_ms"]["value"].get<double>() + 255 * own["tpot_ms"]["value"].get<double>();
    const double tokens = 32 * 256 / (request_ms / 1000);
    EXPECT_THAT(own["tokens_per_s"]["value"], is_within(1e-5, tokens));
    EXPECT_THAT(own["cost_per_million_tokens"]["value"], is_within(1e-5, 2e6 / 3600 / tokens));
  }
}

TEST_F(Forecasts, WhatDoesNotFitInThePoolQueues) {
  const std::string call = "serve --gpu h100-sxm --tp 1 --prompt 15000 --context 16000 --concurrency ";
  const Json fitting = plan(call + "16", llama_8b)["forecast"];
  const Json full = plan(call + "64", llama_8b);
  const Json fuller = plan(call + "128", llama_8b)["forecast"];
  EXPECT_EQ(fitting["queued_share"], 0);
  EXPECT_EQ(full["fits"], false);
  EXPECT_GT(full["forecast"]["queued_share"], 0.9);
  EXPECT_THAT(fuller["tpot_ms"]["value"], is_within(0.05, full["forecast"]["tpot_ms"]["value"].get<double>()));
  EXPECT_GT(fuller["ttft_ms"]["value"], 2 * full["forecast"]["ttft_ms"]["value"].get<double>());
  EXPECT_EQ(plan(one_gpu, llama_70b)["forecast"], nullptr);
}

TEST_F(Forecasts, ARateBeyondTheCapacityFails) {
  const double capacity = value("--rate 1/s", "capacity_per_s");
  const auto at = [&](double share) {
    return plan(fmt::format("{}--rate {:.1f}/s", one_gpu, share * capacity), llama_8b);
  };
  EXPECT_EQ(at(0.3)["verdict"], "pass");
  EXPECT_GT(at(0.9)["forecast"]["tpot_ms"]["value"], 1.5 * at(0.3)["forecast"]["tpot_ms"]["value"].get<double>());
  EXPECT_EQ(at(2)["verdict"], "fail");
  EXPECT_THAT(at(2)["forecast"]["requests_per_s"]["value"], is_within(0.25, capacity));
}

TEST_F(Forecasts, SharedPrefixesAreReadOnce) {
  EXPECT_LT(value("--rate 5/s --prefix-tokens 1000", "ttft_ms"), 0.9 * value("--rate 5/s", "ttft_ms"));
  EXPECT_EQ(plan(trace(false), llama_8b)["forecast"]["cache_hit_share"], 0);
  const Json shared = plan(trace(true), llama_8b)["forecast"];
  EXPECT_THAT(shared["cache_hit_share"], is_within(0.01, 1));
  EXPECT_THAT(shared["requests_per_s"]["value"], is_within(0.05, 10));
  EXPECT_THAT(refusal(trace(true) + " --context 1000", llama_8b), HasSubstr("1,088 tokens"));
}

TEST_F(Forecasts, ATargetPassesOnlyIfTheWholeRangeDoes) {
  const auto verdict = [&](const char* end, double times) {
    return plan(fmt::format("{}--tpot {:.3f}ms", one_gpu, value("", "tpot_ms", end) * times), llama_8b)["verdict"];
  };
  EXPECT_EQ(verdict("high", 1.01), "pass");
  EXPECT_EQ(verdict("high", 0.99), "unknown");
  EXPECT_EQ(verdict("low", 1.01), "unknown");
  EXPECT_EQ(verdict("low", 0.99), "fail");
}

TEST_F(Forecasts, NoTargetPassesOnKernelsThatNoRunWasOn) {
  const Json packed =
      changed(llama_8b, {{"quantization_config", {{"quant_method", "bitsandbytes"}, {"load_in_4bit", true}}}});
  EXPECT_EQ(plan(one_gpu + "--tpot 1s", packed)["verdict"], "unknown");
  EXPECT_EQ(plan(one_gpu + "--tpot 1s --gpu mi300x", llama_8b)["verdict"], "unknown");
  EXPECT_EQ(plan(one_gpu + "--tpot 1s --gpu l40s", llama_8b)["forecast"]["is_fitted"], false);
}

TEST_F(Forecasts, SevenOfTheSmallestMigSlicesCostAWholeGpu) {
  const Json found = plan("serve --gpu h100-sxm --replicas 7 --concurrency 7 --context 512 --price 2 --currency EUR",
                          changed(llama_8b, {{"num_hidden_layers", 2}}));
  EXPECT_EQ(found["shape"]["mig"], "1g.10gb");
  EXPECT_THAT(found["cost_per_hour"], is_within(1e-6, 2));
  EXPECT_THAT(text_at(found, "summary"), HasSubstr("It costs 2.00 EUR an hour"));
}

TEST_F(Forecasts, TheSearchTakesTheCheapestAndNoReplicaTooMany) {
  const std::string load = "serve --prompt 1024 --context 1280 --concurrency 200 --tpot 15ms --weights bf16 --mig no ";
  const Json found = plan(load + "--prices h100-sxm=2,b200=100", llama_8b);
  EXPECT_EQ(found["verdict"], "pass");
  EXPECT_EQ(found["shape"]["gpu"], "h100-sxm");
  EXPECT_EQ(plan(load + "--prices h100-sxm=100,b200=2", llama_8b)["shape"]["gpu"], "b200");
  const int replicas = found["replicas"];
  ASSERT_GT(replicas, 1);
  EXPECT_NE(plan(fmt::format("{}--gpu h100-sxm --tp {} --replicas {}", load, found["shape"]["tp"].dump(), replicas - 1),
                 llama_8b)["verdict"],
            "pass");
  const Json& frontier = found["frontier"];
  EXPECT_LT(frontier[0]["tpot_ms"], frontier[5]["tpot_ms"]);
  EXPECT_GT(frontier[0]["cost_per_million_tokens"], frontier[5]["cost_per_million_tokens"]);
  EXPECT_EQ(plan("serve --gpu h100-sxm --tpot 0.1ms", llama_8b)["verdict"], "fail");
}

TEST_F(Forecasts, TheSearchSaysWhenItNarrowsTheWeights) {
  const Json found = plan("serve --gpu h200 --tpot 60ms", llama_70b);
  EXPECT_EQ(found["weights_format"], "fp8");
  EXPECT_EQ(found["findings"], "plan.precision;");
}

TEST_F(Forecasts, ExpertParallelismBeyondTpSplitsOnlyTheExperts) {
  const Json split = plan("serve --gpu h100-sxm --tp 1 --ep 8 --concurrency 64", mixtral);
  EXPECT_EQ(split["shape"]["gpus"], 8);
  EXPECT_THAT(split["weights_gib_per_gpu"], is_within(0.01, 84.0 / 8 + 3));
  EXPECT_THAT(text_at(split, "engine_command"), HasSubstr("--data-parallel-size 8 --enable-expert-parallel"));
  EXPECT_THAT(refusal(one_gpu + "--ep 2", llama_8b), HasSubstr("needs a model with experts"));
}

TEST_F(Forecasts, AMeasurementMovesAndNarrowsTheRange) {
  const auto width = [](const Json& it) {
    return it["tpot_ms"]["high"].get<double>() / it["tpot_ms"]["low"].get<double>();
  };
  const Json same = forecast(load_result(200, 12) + "--concurrency 16");
  EXPECT_THAT(same["ttft_ms"]["value"], is_within(1e-4, 200));
  EXPECT_THAT(same["tpot_ms"]["value"], is_within(1e-4, 12));
  const Json far = forecast(load_result(200, 12) + "--concurrency 128");
  EXPECT_LT(width(same), width(far));
  EXPECT_LT(width(far), width(forecast("--concurrency 128")));
  EXPECT_EQ(plan(one_gpu + load_result(200, 1) + "--tpot 1s", llama_8b)["verdict"], "unknown");
  EXPECT_THAT(refusal(one_gpu + load_result(200, 12, R"(, "setup": {"gpus": "4"})"), llama_8b), HasSubstr("on 4 GPUs"));
  EXPECT_THAT(refusal("serve --gpu h100-sxm " + load_result(200, 12), llama_8b), HasSubstr("--tp"));
}

TEST_F(Forecasts, ACostFromAForecastKeepsALimitOnlyAtItsSlowEnd) {
  const Json document = attempt(one_gpu + "--concurrency 32 --price 3.6", llama_8b).value();
  const Json& rate = document["plan"]["forecast"]["requests_per_s"];
  const std::string call = "cost --storage-cost 0 --network-cost 0 --operations-cost 0 --result " +
                           scratch.write("plan.json", document.dump());
  EXPECT_THAT(plan(call)["cost_per_thousand"], is_within(1e-5, 1 / rate["value"].get<double>()));
  const auto verdict = [&](double times) {
    return plan(fmt::format("{} --max-cost {:.5f}", call, times / rate["low"].get<double>()))["verdict"];
  };
  EXPECT_EQ(verdict(1.01), "pass");
  EXPECT_EQ(verdict(0.99), "unknown");
  EXPECT_EQ(verdict(0.3), "fail");
}

TEST_F(Forecasts, TakeOtherConstantsFromAFile) {
  const auto with = [&](std::string_view json) { return "--constants " + scratch.write("constants.json", json); };
  EXPECT_GT(value(with(R"({"serve weight reads": {"all": 3}})"), "tpot_ms"), 2 * value("", "tpot_ms"));
  EXPECT_THAT(refusal(one_gpu + with(R"({"llama": {"all": 3}})"), llama_8b), HasSubstr("no constant 'llama'"));
}

}  // namespace
}  // namespace onpar::plan
