#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "hardware/fabric_links.h"
#include "plan/measured.h"
#include "plan/planner.h"
#include "plan/reliability.h"
#include "plan/train/answer.h"
#include "plan/workload.h"

namespace onpar::plan {
namespace {

using namespace train;

constexpr double usual_sequence = 4096;

constexpr auto keys = std::to_array<Key>({
    model_key,
    parameters_key,
    {"gpu", Kind::text, "CHIP", "Such as h100-sxm"},
    {"instance", Kind::text, "TYPE", "A cloud's instance type, such as p5.48xlarge, for its chip and network"},
    gpu_memory_key,
    {"gpus", Kind::count, "N", "GPUs in the job", "1"},
    {"network", Kind::text, "NICS", "The NICs of one node, as in 8x400G (default the maker's design)"},
    {"bench", Kind::path, "RESULT", "A result of `onpar bench`, whose figures replace the data sheet's"},
    {"stack", Kind::choice, stack_names, "The training code", "torchtitan"},
    {"optimizer", Kind::choice, optimizer_names, "Mixed-precision Adam, or AdamW with all state in BF16", "adam"},
    {"sequence", Kind::length, "TOKENS", "The length of a sequence (default 4096, or the model's limit)"},
    {"micro-batch", Kind::count, "N", "Sequences in one forward pass of a replica. Without it, the best"},
    {"global-batch", Kind::count, "N", "Sequences in a step (default one micro-batch for each GPU)"},
    {"batch-tokens", Kind::length, "TOKENS", "The global batch in tokens, as in 4M"},
    {"recompute", Kind::choice, recompute_names, "Activation recompute. Without it, the best"},
    {"zero", Kind::choice, "0|1|2|3", "The ZeRO stage. Without it, the stack's own"},
    {"fsdp", Kind::toggle, "", "The same as --zero 3"},
    {"shards", Kind::count, "N", "Shard among at most this many replicas, and copy beyond them"},
    {"tp", Kind::count, "N", "Tensor parallelism. Without it, the best, as for the next four"},
    {"pp", Kind::count, "N", "Pipeline stages"},
    {"chunks", Kind::count, "N", "Interleaved chunks in each stage"},
    {"cp", Kind::count, "N", "Context parallelism"},
    {"ep", Kind::count, "N", "Expert parallelism"},
    {"expert-tp", Kind::count, "N", "Tensor parallelism within an expert (default --tp)"},
    {"sequence-parallel", Kind::answer, "yes|no", "Whether tensor parallelism also splits the norms", "yes"},
    {"attention", Kind::choice, "flash|unfused", "Unfused attention stores its scores", "flash"},
    {"compile", Kind::toggle, "", "The layers go through torch.compile"},
    {"precision", Kind::choice, precision_names, "The format that the layers multiply in", "bf16"},
    {"fp8", Kind::toggle, "", "The same as --precision fp8"},
    {"lora", Kind::count, "RANK",
     "Train only adapters of this rank, on every matrix but the routed experts and the head"},
    {"foreach", Kind::toggle, "", "The optimizer is not fused, as in plain PyTorch, and makes a copy as it steps"},
    {"tokens", Kind::amount, "COUNT", "Tokens to train on, as in 15T, for days and cost"},
    price_key,
    currency_key,
    failure_rate_key,
    restart_key,
    {"checkpoint-stall", Kind::time, "TIME", "How long a checkpoint stops the job (default 60s)"},
    {"storage", Kind::bandwidth, "RATE", "How fast the job can write, which then gives the stall"},
    constants_key,
});

/// The maker's own design gives each GPU of a board a NIC as fast as its PCIe slot.
hardware::Network usual_network(const hardware::Datasheet& chip) {
  if (chip.linked_gpus < 8) return {1, 100};
  return {chip.gpus_per_node, std::ldexp(200.0, chip.chip_pcie_generation - 4)};
}

Result<Cluster> read_cluster(const Settings& settings, Worksheet& sheet) {
  ONPAR_TRY(settings.at_most_one("gpu", "instance"));
  const hardware::CloudShape* instance = nullptr;
  if (settings.is_given("instance")) {
    instance = ONPAR_TRY(about(settings.place("instance"), hardware::parse_cloud_shape(settings.text("instance"))));
  } else {
    ONPAR_TRY(settings.require("gpu"));
  }
  const hardware::Datasheet chip =
      ONPAR_TRY(read_chip(settings, instance != nullptr ? std::string(instance->chip) : settings.text("gpu")));
  hardware::Network network =
      instance != nullptr ? hardware::Network{instance->nics, instance->nic_gbits} : usual_network(chip);
  if (settings.is_given("network")) {
    network = ONPAR_TRY(about(settings.place("network"), hardware::parse_network(settings.text("network"))));
  } else if (settings["gpus"] > chip.gpus_per_node) {
    sheet.assume("network", network.name() + " in each node", instance != nullptr ? "data sheet" : "default");
  }
  assume_memory(settings, chip, sheet);

  // An H100 sustains 677 of its 989 BF16 TFLOP/s, held down by power, and 1,283 of 1,979 in FP8. Older chips get
  // nearer.
  const double sustained = chip.fp8_tflops > 0 ? 0.685 : 0.81;
  return Cluster{.chip = chip,
                 .gpus = settings["gpus"],
                 .gpus_per_node = static_cast<double>(chip.gpus_per_node),

                 .matmul = sustained * chip.bf16_tflops * 1e12,
                 .narrow_matmul = 0.65 * chip.fp8_tflops * 1e12,
                 .memory = 0.9 * chip.memory_gbs * 1e9,
                 .link = (chip.link_gbs > 0 ? 0.8 * chip.link_gbs : 0.75 * chip.pcie_gbs()) * 1e9,
                 .pcie = 0.75 * chip.pcie_gbs() * 1e9,
                 .nic = network.nics * network.nic_gbs() * 1e9 / chip.gpus_per_node};
}

/// Puts measured rates in place of the data sheet's, and says of each rate which it is.
Result<void> settle_rates(const Settings& settings, Job& job, Run& run, Worksheet& sheet) {
  Cluster& cluster = job.cluster;
  BenchFigures bench =
      settings.is_given("bench") ? ONPAR_TRY(read_bench(settings.text("bench"), sheet)) : BenchFigures{};
  const hardware::Datasheet* measured = hardware::datasheet_of(bench.gpu);
  if (!bench.gpu.empty() && (measured == nullptr || measured->name != cluster.chip.name)) {
    return error("{}: it was measured on {}, and the plan is for {}", settings.text("bench"),
                 shortened(printable(bench.gpu), 60), cluster.chip.name);
  }
  const auto settle = [&](std::string_view name, double& rate, std::optional<double> found, std::string_view unit) {
    rate = found.value_or(rate);
    sheet.assume(name, fmt::format("{} {}", format_rounded(rate / (unit == "GB/s" ? 1e9 : 1e12)), unit),
                 found ? "measured" : "derated");
  };
  settle("GEMMs", cluster.matmul, bench.matmul, "TFLOP/s");
  if (job.precision == Precision::bf16) {
    cluster.narrow_matmul = cluster.matmul;
  } else {
    settle("FP8 GEMMs", cluster.narrow_matmul, bench.fp8_matmul, "TFLOP/s");
  }
  if (job.precision == Precision::nvfp4) cluster.narrow_matmul *= cluster.chip.name.ends_with("b300") ? 3 : 2;
  settle("memory bandwidth", cluster.memory, bench.memory, "GB/s");
  if (cluster.gpus > 1) settle("links in a node", cluster.link, bench.link, "GB/s");
  if (bench.link && cluster.chip.link_gbs == 0) cluster.pcie = cluster.link;
  if (bench.node_network) *bench.node_network /= cluster.gpus_per_node;
  if (cluster.nodes() > 1) settle("network of a GPU", cluster.nic, bench.node_network, "GB/s");
  if (bench.storage_write && !run.write_rate && !run.stall) {
    run.write_rate = bench.storage_write;
    sheet.assume("storage", format_size(*run.write_rate) + "/s from one node, taken for the whole job", "measured");
  }
  return {};
}

Result<double> read_global_batch(const Settings& settings, double sequence) {
  ONPAR_TRY(settings.at_most_one("global-batch", "batch-tokens"));
  if (const std::optional<double> tokens = settings.find("batch-tokens")) {
    if (divides(sequence, *tokens)) return *tokens / sequence;
    return error("{}: {} tokens are not a whole number of sequences of {}", settings.place("batch-tokens"),
                 format_rounded(*tokens), format_rounded(sequence));
  }
  const double sharing = settings.find("tp").value_or(1) * settings.find("cp").value_or(1);
  const double ranks = std::max(std::floor(settings["gpus"] / sharing), 1.0);
  return settings.find("global-batch").value_or(ranks * settings.find("micro-batch").value_or(1));
}

Result<void> settle_precision(const Settings& settings, Job& job) {
  ONPAR_TRY(settings.at_most_one("precision", "fp8"));
  const hardware::Datasheet& chip = job.cluster.chip;
  const std::string place = settings.place(settings.is_on("fp8") ? "fp8" : "precision");
  if (job.precision != Precision::bf16 && chip.fp8_tflops == 0) {
    return error("{}: {} has no FP8 arithmetic", place, chip.name);
  }
  if (job.precision >= Precision::mxfp8 && !has_fp4(chip)) {
    return error("{}: {} has no arithmetic with block scales", place, chip.name);
  }
  if (job.precision == Precision::nvfp4 && job.stack != Stack::megatron) {
    return error("{}: NVFP4 is planned only for --stack megatron", place);
  }
  if (job.lora_rank == 0) return {};
  if (!job.model.has_shape) return error("{}: the adapters' size needs the architecture", settings.place("lora"));
  double adapters = 0;
  for (const Layer& layer : job.model.layers) adapters += job.lora_rank * (layer.inputs + layer.outputs);
  job.trained_share = adapters / job.model.parameters();
  return {};
}

/// transformers and older chips were measured apart, and take no factors. Nor does any fitted range hold for them.
void calibrate(const Constants& constants, Job& job) {
  const std::string_view generation = fitted_generation(job.cluster.chip);
  const bool is_fitted = job.stack != Stack::transformers && !generation.empty();
  std::string groups = job.stack == Stack::torchtitan ? "torchtitan" : "";
  if (is_fitted) {
    groups += fmt::format(" tuned {} {} {}", generation, job.cluster.chip.name,
                          split(precision_names, '|')[static_cast<size_t>(job.precision)]);
  }
  for (size_t id = 0; id < job.factors.size(); ++id) {
    job.factors.at(id) = constants.of(fmt::format("train {}", part_names.at(id)), groups);
  }
  job.range = {constants.of("train range step low", ""), constants.of("train range step high", "")};
  // Jobs miss an estimate further on the slow side than on the fast one.
  if (!is_fitted) job.range = {0.9, job.lora_rank > 0 && !job.is_fused() ? 2.5 : 1.5};
  constexpr double largest_fitted_run = 2048;
  if (is_fitted && job.cluster.gpus > largest_fitted_run) job.range[1] *= job.range[1];
}

Result<Job> read_job(const Settings& settings, Worksheet& sheet) {
  Workload workload = ONPAR_TRY(read_workload(settings, sheet));
  ONPAR_TRY(require_parameters(workload));
  Job job{.model = std::move(workload.model),
          .stack = static_cast<Stack>(settings["stack"]),
          .optimizer = static_cast<Optimizer>(settings["optimizer"]),
          .most_shards = settings.find("shards").value_or(settings["gpus"]),
          .is_compiled = settings.is_on("compile"),
          .precision = settings.is_on("fp8") ? Precision::fp8 : static_cast<Precision>(settings["precision"]),
          .has_flash_attention = settings.text("attention") == "flash",
          .splits_sequence = settings.is_on("sequence-parallel"),
          .has_fused_optimizer = !settings.is_on("foreach"),
          .lora_rank = settings.find("lora").value_or(0)};
  job.cluster = ONPAR_TRY(read_cluster(settings, sheet));
  ONPAR_TRY(settle_precision(settings, job));
  calibrate(ONPAR_TRY(read_constants(settings, sheet)), job);
  const double limit = job.model.max_context > 0 ? job.model.max_context : usual_sequence;
  job.sequence = settings.find("sequence").value_or(std::min(usual_sequence, limit));
  job.global_batch = ONPAR_TRY(read_global_batch(settings, job.sequence));
  if (!settings.is_given("sequence")) sheet.assume("sequence", format_rounded(job.sequence), "default");
  if (!settings.is_given("global-batch")) {
    sheet.assume("global-batch",
                 fmt::format("{}, or {} tokens", counted(static_cast<int64_t>(job.global_batch), "sequence"),
                             format_rounded(job.global_batch * job.sequence)),
                 settings.is_given("batch-tokens") ? "derived" : "default");
  }
  return job;
}

Result<void> answer(const Question& question, Worksheet& sheet) {
  const Settings& settings = question.settings;
  ONPAR_TRY(settings.at_most_one("zero", "fsdp"));
  ONPAR_TRY(settings.at_most_one("checkpoint-stall", "storage"));
  sheet.assume(settings);
  Job job = ONPAR_TRY(read_job(settings, sheet));
  Run run{.tokens = settings.find("tokens"),
          .price = settings.find("price"),
          .write_rate = settings.find("storage"),
          .stall = settings.find("checkpoint-stall"),
          .restart = settings["restart"],
          .failure_rate = settings["failure-rate"],
          .knows_failure_rate = settings.is_given("failure-rate")};
  ONPAR_TRY(settle_rates(settings, job, run, sheet));
  if (run.price && !run.tokens) sheet.assume("price", "not used, since a cost needs --tokens too", "derived");
  const Constraints constraints{.tp = settings.find("tp"),
                                .cp = settings.find("cp"),
                                .pp = settings.find("pp"),
                                .ep = settings.find("ep"),
                                .expert_tp = settings.find("expert-tp"),
                                .chunks = settings.find("chunks"),
                                .zero = settings.is_on("fsdp") ? 3 : settings.find("zero"),
                                .micro_batch = settings.find("micro-batch"),
                                .recompute = settings.find("recompute")};
  write_answer(job, run, ONPAR_TRY(rank_layouts(job, constraints)), sheet);
  return {};
}

}  // namespace

Planner train_planner() {
  return {.name = "train",
          .summary = "Which training layouts fit, how fast are they, and what will the run cost?",
          .examples =
              "  onpar plan train --model config.json --gpu h100-sxm --stack transformers --micro-batch 2\n"
              "  onpar plan train --model Llama-3.1-70B/ --instance p5 --gpus 512 --batch-tokens 4M --tokens 2T\n"
              "  onpar plan train examples/train.toml --bench bench.json",
          .keys = keys,
          .answer = answer};
}

}  // namespace onpar::plan
