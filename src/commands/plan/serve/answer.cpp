#include "plan/serve/answer.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "plan/serve/outlook.h"

namespace onpar::plan::serve {
namespace {

constexpr double cuda_graph_bytes = 1.8 * 0x1p30;
constexpr double least_cuda_graph_bytes = 0.5 * 0x1p30;

bool knows_cache(const Service& service) { return service.model.has_shape || service.kv_bytes_a_token; }

double kv_bytes_a_token(const Service& service) {
  return service.kv_bytes_a_token.value_or(service.model.cached_values_a_token() * service.kv_value_bytes);
}

std::string load_text(const Service& service) {
  return fmt::format("{} of {} tokens", counted(static_cast<int64_t>(service.concurrency), "request"),
                     format_rounded(service.context));
}

void write_memory(const Service& service, const Budget& budget, ModelFigures& figures) {
  const bool is_known = knows_cache(service);
  const double left = in_gib(budget.pool - budget.needed);
  figures.kv_bytes_per_token = known_if(is_known, kv_bytes_a_token(service));
  figures.kv_tokens = known_if(is_known, budget.pool_tokens);
  figures.weights_gib = in_gib(weight_bytes(service.model, service.weights));
  figures.peak_allocated_bytes = known_if(is_known, budget.weights + budget.workspace + budget.needed);
  figures.visible_gib = in_gib(budget.visible);
  figures.headroom_gib = known_if(is_known, left);
  figures.error_gib = in_gib(budget.error());
  if (is_known || !budget.fits()) figures.fits = budget.fits();
  figures.memory = {{"weights", in_gib(budget.weights)},
                    {"KV cache for " + load_text(service), known_if(is_known, in_gib(budget.needed))},
                    {"workspace", in_gib(budget.workspace)},
                    {"CUDA libraries", in_gib(budget.libraries)},
                    {"communication buffers", in_gib(budget.communication)},
                    {"margin", in_gib(budget.margin)},
                    {budget.fits() ? "left for more requests" : "short by", left}};
}

void write_arithmetic(const Service& service, const Trial& trial, Worksheet& sheet) {
  const Budget& budget = trial.budget;
  const Model& model = service.model;
  const std::string encoders = model.tower_parameters > 0
                                   ? fmt::format(", with about {} in encoders", format_size(2 * model.tower_parameters))
                                   : "";
  sheet.work("Weights",
             fmt::format("{} bits a weight{}{}", format_number(service.weights.bits),
                         service.weights.bits < 16 && model.has_shape ? " in quantized matrices, 16 in the rest" : "",
                         encoders),
             format_gib(weight_bytes(service.model, service.weights)));
  if (service.weights.size_factor != 1) {
    sheet.assume("size of the weights",
                 fmt::format("that of their files, {:.3f} times what the config implies", service.weights.size_factor),
                 "checkpoint");
  }
  sheet.work("KV pool",
             fmt::format("{:.2f} visible - {:.2f} margin - {:.2f} weights - {:.2f} workspace - {:.2f} buffers",
                         in_gib(budget.visible), in_gib(budget.margin), in_gib(budget.weights),
                         in_gib(budget.workspace), in_gib(budget.libraries + budget.communication)),
             format_gib(budget.pool));
  if (model.has_shape) {
    const auto caching = std::ranges::count_if(
        model.layers, [](const Layer& layer) { return layer.attention && !layer.attention->borrows_cache; });
    sheet.work("KV a token",
               fmt::format("{} values in {} x {} B", format_rounded(model.cached_values_a_token()),
                           counted(caching, "attention layer"), service.kv_value_bytes),
               format_rounded(kv_bytes_a_token(service)) + " B");
  }
  if (!knows_cache(service)) return;
  sheet.work("Pool as printed",
             fmt::format("pool / {} B a token on a GPU, in blocks of 16", format_rounded(budget.token_charge)),
             format_rounded(budget.pool_tokens) + " tokens");
  sheet.work("Requests at once", fmt::format("pool / {} a request at the full context", format_gib(budget.request)),
             format_rounded(budget.most_requests));
  if (!trial.floors) return;
  const Floors& floors = *trial.floors;
  sheet.work("Floor, first token",
             fmt::format("{} TFLOP for {} tokens / ({} x {} TFLOP/s), or one read of the weights",
                         format_number(floors.prefill_flops / 1e12), format_rounded(service.prompt), trial.shape.gpus(),
                         format_number(floors.flops_a_second / 1e12)),
             format_seconds(floors.first_token));
  sheet.work(
      "Floor, each token",
      fmt::format("({} of weights + {} of cache for each request) / {}/s, or the arithmetic",
                  format_size(floors.weights_read), format_size(floors.cache_read), format_size(floors.bytes_a_second)),
      format_seconds(floors.token_at_concurrency));
}

void write_floors(const Service& service, const Floors& floors, ServeFigures& figures) {
  figures.floors = {floors.first_token * 1000, floors.token_alone * 1000, floors.token_at_concurrency * 1000};
  figures.latency = {{fmt::format("TTFT of a {}-token prompt", format_rounded(service.prompt)), floors.first_token},
                     {"TPOT, alone", floors.token_alone}};
  if (service.concurrency == 1) return;
  figures.latency.push_back(
      {fmt::format("TPOT, among {} requests", format_rounded(service.concurrency)), floors.token_at_concurrency});
}

void write_caveats(const Service& service, const Trial& trial, Worksheet& sheet) {
  const hardware::Datasheet& chip = trial.shape.chip;
  const Model& model = service.model;
  const double spare = trial.budget.margin;
  if (trial.budget.fits() && spare < cuda_graph_bytes && !trial.shape.slice) {
    const std::string summary =
        fmt::format("The margin is {}, and CUDA graphs take 0.5 to 1.8 GiB of it.", format_gib(spare));
    const std::string fix =
        "If the engine runs out of memory at start, lower --utilization or turn its CUDA graphs off.";
    if (spare < least_cuda_graph_bytes) {
      sheet.withhold(ids::tight, Requirement::positive_evidence, summary, "", fix);
    } else {
      sheet.find(ids::tight, Status::warn, summary, "", fix);
    }
  }
  if (model.max_context > 0 && service.context > model.max_context) {
    sheet.withhold(ids::context, Requirement::same_work,
                   fmt::format("The context is {} tokens, and the config allows {}.", format_rounded(service.context),
                               format_rounded(model.max_context)));
  }
  if (contains(service.weights.name, "fp") && service.weights.bits < 16 && chip.fp8_tflops == 0) {
    sheet.find(ids::number_format, Status::warn,
               fmt::format("{} has no {} arithmetic.", chip.name, service.weights.name));
  }
  if (trial.shape.tp > chip.linked_gpus) {
    sheet.find(ids::slow_links, Status::warn,
               fmt::format("TP {} on {} goes over {}, where no forecast was checked.", trial.shape.tp, chip.name,
                           trial.shape.tp > chip.gpus_per_node ? "the network" : "PCIe"));
  }
  if (!is_nvidias(chip) || service.runtime.is_trtllm()) {
    const std::string summary = "The engine's workspace and buffers are those seen under vLLM on NVIDIA GPUs.";
    const Budget& budget = trial.budget;
    const double borrowed = budget.workspace + budget.libraries + budget.communication;
    if (budget.fits() && budget.pool - budget.error() - borrowed < budget.needed) {
      sheet.withhold(ids::unchecked, Requirement::positive_evidence, summary + " Twice as much would not fit.");
    } else if (!service.runtime.is_trtllm()) {
      sheet.find(ids::unchecked, Status::warn, summary);
    }
  }
}

/// "an NVLink node of h100-sxm (TP 8)".
std::string place_of(const Shape& shape) {
  const std::string place = fmt::format("{} of {}", size_class(shape), shape.chip.name);
  if (shape.slice) return fmt::format("{} ({})", place, shape.slice->profile);
  return shape.gpus() == 1 ? place : fmt::format("{} ({})", place, describe(shape));
}

/// The whole range must meet the targets for a pass, and miss them for a failure.
void judge_targets(const Deployment& deployment, const std::string& where, std::string summary, Worksheet& sheet) {
  const auto missed = [&](double Spread::* end) {
    return deployment.forecast ? join(missed_at(end, deployment.service, *deployment.forecast), "; ") : "";
  };
  if (const std::string why = missed(&Spread::low); !why.empty()) {
    sheet.find(ids::latency, Status::fail, fmt::format("On {}, {}.", where, why));
    sheet.conclude(Verdict::fail, fmt::format("It fits on {}, but {}.", where, why));
  } else if (const std::string doubt = missed(&Spread::high); !doubt.empty()) {
    sheet.withhold(ids::latency, Requirement::positive_evidence, fmt::format("At the slow end, {}.", doubt), "",
                   "Measure this shape with `onpar load`, and give that as --result to narrow the ranges.");
    sheet.conclude(Verdict::unknown, fmt::format("It fits on {}, but may be too slow: {}.", where, doubt));
  } else {
    sheet.conclude(Verdict::pass, std::move(summary));
  }
}

void conclude(const Deployment& deployment, std::span<const Trial> trials, const std::string& outlook,
              Worksheet& sheet) {
  const Service& service = deployment.service;
  const Trial& trial = deployment.trial;
  const Budget& budget = trial.budget;
  const std::string where =
      (deployment.replicas > 1 ? format_rounded(deployment.replicas) + " replicas, each " : "") + place_of(trial.shape);
  if (!budget.fits()) {
    const std::string room = budget.pool > 0
                                 ? fmt::format("{} is left for the KV cache, and {} would take {}",
                                               format_gib(budget.pool), load_text(service), format_gib(budget.needed))
                                 : fmt::format("that is {} too much before any KV cache", format_gib(-budget.pool));
    sheet.find(ids::does_not_fit, Status::fail,
               fmt::format("Weights take {} of each GPU; {}.", format_gib(budget.weights), room));
    sheet.conclude(Verdict::fail, fmt::format("It does not fit on {}: each GPU is {}.{}", where, outcome_of(trial),
                                              budget.most_requests > 0 ? outlook : ""));
  } else if (!knows_cache(service)) {
    sheet.withhold(ids::unknown_shape, Requirement::positive_evidence, "The size of the KV cache is not known.");
    sheet.conclude(Verdict::unknown, fmt::format("The weights fit on {}, leaving {} for a KV cache of unknown size.",
                                                 where, format_gib(budget.pool)));
  } else if (!budget.has_headroom()) {
    const std::string why = fmt::format("{} would be left, and the estimate may be {} off",
                                        format_gib(budget.pool - budget.needed), format_gib(budget.error()));
    sheet.withhold(ids::tight, Requirement::positive_evidence, fmt::format("Only {}.", why));
    sheet.conclude(Verdict::unknown, fmt::format("It may not fit on {}: {}.", where, why));
  } else {
    std::string summary = fmt::format("It fits on {}, with room for about {} of {} tokens.", where,
                                      counted(static_cast<int64_t>(std::min(budget.most_requests, 1e15)), "request"),
                                      format_rounded(service.context));
    if (trials.size() > 1) {
      const Trial& smaller = trials[trials.size() - 2];
      summary += fmt::format(" The next smaller shape ({}) is {}.", describe(smaller.shape), outcome_of(smaller));
    }
    if (service.has_targets()) summary += " It meets its targets.";
    judge_targets(deployment, where, summary + outlook, sheet);
  }
}

/// Blocks of FP8 weights cannot be cut, so narrow experts go to the GPUs whole.
bool needs_expert_parallelism(const Service& service, const Shape& shape) {
  return service.weights.block > 0 && std::ranges::any_of(service.model.layers, [&](const Layer& layer) {
           return !divides(service.weights.block * shape.tp, layer.experts.width);
         });
}

std::string engine_command(const Service& service, const Shape& shape) {
  const size_t engine = service.runtime.is_sglang() ? 1 : 2 * static_cast<size_t>(service.runtime.is_trtllm());
  const auto own = [&](std::string_view spellings) { return split(spellings, '|').at(engine); };
  std::string command(own("vllm serve MODEL|python -m sglang.launch_server --model-path MODEL|trtllm-serve MODEL"));
  // An engine with no spelling goes without.
  const auto add = [&](std::string_view spellings, const auto& value) {
    if (!own(spellings).empty()) command += " --" + std::string(trim(fmt::format("{} {}", own(spellings), value)));
  };
  // Only vLLM counts the ranks of data-parallel attention apart.
  const double tp = engine == 0 ? shape.tp : shape.expert_shards();
  if (tp > 1) add("tensor-parallel-size|tp-size|tp_size", tp);
  if (shape.pp > 1) add("pipeline-parallel-size|pp-size|pp_size", shape.pp);
  if (shape.attention_ranks() > 1) {
    add("data-parallel-size|dp-size|", shape.attention_ranks());
    add("|enable-dp-attention|enable_attention_dp", "");
  }
  if (shape.ep > 1 || (shape.tp > 1 && needs_expert_parallelism(service, shape))) {
    add("enable-expert-parallel||", "");
    add("|ep-size|ep_size", shape.ep > 1 ? shape.ep : shape.tp);
  }
  add("max-model-len|context-length|max_seq_len", service.context);
  if (service.concurrency > 256) add("max-num-seqs|max-running-requests|max_batch_size", service.concurrency);
  add("gpu-memory-utilization|mem-fraction-static|kv_cache_free_gpu_memory_fraction", service.utilization);
  add("||enable_chunked_prefill", "");
  if (service.kv_value_bytes == 1) add("kv-cache-dtype|kv-cache-dtype|kv_cache_dtype", own("fp8_e4m3|fp8_e4m3|fp8"));
  if (service.weights.name == "fp8" && !service.weights.is_in_checkpoint) add("quantization|quantization|", "fp8");
  if (service.weights.name == "fp32") {
    add("dtype|dtype|", "float32");
  } else if (service.weights.name == "fp16" || shape.chip.name == "t4" || shape.chip.name == "v100-sxm") {
    add("dtype|dtype|", "float16");
  }
  return command;
}

}  // namespace

TriedShape figures_of(const Service& service, const Trial& trial) {
  const bool is_known = knows_cache(service);
  return {.shape = describe(trial.shape),
          .outcome = trial.will_do() && !is_known ? "weights fit" : outcome_of(trial),
          .gpus = trial.shape.gpus(),
          .visible_gib = in_gib(trial.budget.visible),
          .kv_tokens = known_if(is_known, trial.budget.pool_tokens),
          .max_concurrency = known_if(is_known, trial.budget.most_requests),
          .ttft_floor_s = trial.floors ? trial.floors->first_token : Figure(),
          .tpot_floor_s = trial.floors ? trial.floors->token_at_concurrency : Figure()};
}

void write_answer(const Deployment& deployment, std::span<const Trial> trials, const Traffic& traffic,
                  Worksheet& sheet) {
  const Service& service = deployment.service;
  const Trial& chosen = deployment.trial;
  const Shape& shape = chosen.shape;
  ServeFigures& figures = *sheet.figures.serve;
  figures.weights_format = service.weights.name;
  figures.weights_gib_per_gpu = in_gib(chosen.budget.weights);
  figures.kv_pool_gib = in_gib(chosen.budget.pool);
  figures.max_concurrency = known_if(knows_cache(service), chosen.budget.most_requests);
  figures.shape = {std::string(shape.chip.name), size_class(shape), "", shape.gpus(), shape.tp, shape.pp, shape.ep};
  figures.replicas = deployment.replicas;
  figures.cost_per_hour = deployment.cost_an_hour();
  if (shape.slice) figures.shape.mig = shape.slice->profile;
  if (chosen.will_do()) figures.engine_command = engine_command(service, shape);
  if (chosen.floors) write_floors(service, *chosen.floors, figures);
  for (const Trial& trial : trials) {
    // Once no slice will do, the largest speaks for them all.
    const bool is_outdone = trial.shape.slice && !shape.slice && (&trial + 1)->shape.slice;
    if (!is_outdone) figures.shapes.push_back(figures_of(service, trial));
  }
  write_memory(service, chosen.budget, *sheet.figures.model);
  write_arithmetic(service, chosen, sheet);
  write_caveats(service, chosen, sheet);
  if (const std::optional<double> cost = deployment.cost_an_hour()) {
    sheet.work(
        "Cost an hour",
        fmt::format("{} GPUs x {}", deployment.replicas * deployment.paid_gpus(), format_money(*deployment.price)),
        format_money(*cost));
  }
  conclude(deployment, trials, deployment.forecast ? write_forecast(deployment, traffic, sheet) : "", sheet);
}

}  // namespace onpar::plan::serve
