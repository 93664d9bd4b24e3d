#include "plan/train/answer.h"

#include <algorithm>
#include <array>

#include "base/quantity.h"
#include "base/text.h"
#include "base/units.h"
#include "plan/reliability.h"
#include "plan/train/launcher.h"

namespace onpar::plan::train {
namespace {

constexpr double usual_stall = 60;

std::string describe(const Job& job, const Layout& layout) {
  std::vector<std::string> parts;
  const std::string data = layout.zero == 3 ? "FSDP" : "DP";
  for (const auto& [name, degree] :
       {std::pair(data, layout.dp), {"TP", layout.tp}, {"CP", layout.cp}, {"PP", layout.pp}}) {
    if (degree > 1) parts.push_back(fmt::format("{} {}", name, format_rounded(degree)));
  }
  std::string text = job.cluster.gpus == 1 ? "one GPU" : join(parts, " x ");
  if (layout.ep > 1) text += fmt::format(", EP {}", layout.ep);
  if (layout.chunks > 1) text += fmt::format(", {} chunks", layout.chunks);
  if (layout.replicas() > 1 && layout.zero > 0 && (layout.zero < 3 || layout.dp == 1)) {
    text += fmt::format(", ZeRO-{}", layout.zero);
  }
  return text;
}

double tokens_a_second(const Job& job, double step) { return job.global_batch * job.sequence / step; }

double mfu(const Job& job, double step) {
  return tokens_a_second(job, step) * model_flops_a_token(job) /
         (job.cluster.gpus * job.cluster.chip.bf16_tflops * 1e12);
}

LayoutFigures figures_of(const Job& job, const Estimate& estimate) {
  const auto& [layout, memory, time] = estimate;
  return {.name = describe(job, layout),
          .recompute = std::string(split(recompute_names, '|')[static_cast<size_t>(layout.recompute)]),
          .dp = layout.dp,
          .tp = layout.tp,
          .cp = layout.cp,
          .pp = layout.pp,
          .ep = layout.ep,
          .chunks = layout.chunks,
          .zero = layout.zero,
          .micro_batch = layout.micro_batch,
          .micro_batches = layout.micro_batches,
          .needed_gib = in_gib(memory.needed),
          .step_s = time.total(),
          .communication_share = time.communication() / time.total(),
          .bubble_share = time[part::bubble] / time.total(),
          .mfu = mfu(job, time.total())};
}

void write_memory(const Job& job, const Memory& memory, ModelFigures& model, TrainFigures& figures) {
  const Moment& peak = memory.peak;
  const bool is_known = job.model.has_shape;
  const double left = in_gib(job.cluster.chip.visible_bytes() - memory.needed);
  model.kv_bytes_per_token = known_if(is_known, 2 * job.model.cached_values_a_token());
  model.weights_gib = in_gib(2 * job.model.parameters());
  model.peak_allocated_bytes = known_if(is_known, peak.total());
  model.visible_gib = in_gib(job.cluster.chip.visible_bytes());
  model.headroom_gib = left;
  model.error_gib = in_gib(memory.error);
  model.memory = {{"weights", in_gib(peak.weights)},
                  {"optimizer state", in_gib(peak.optimizer)},
                  {"gradients", in_gib(peak.gradients)},
                  {"activations", known_if(is_known, in_gib(peak.activations))},
                  {"logits", known_if(is_known, in_gib(peak.logits))},
                  {"temporaries", in_gib(peak.temporary)},
                  {"gathered weights and buffers", in_gib(peak.buffers)},
                  {"fragmentation", in_gib(peak.total() * fragmentation)},
                  {"CUDA context and NCCL", in_gib(memory.outside)},
                  {left >= 0 ? "left" : "short by", left}};
  figures.peak_reserved_bytes = known_if(is_known, memory.reserved);
  figures.needed_gib = in_gib(memory.needed);
  figures.peak_stage = memory.stage.index + 1;
  figures.peak_moment = peak.name;
  if (!is_known) return;
  for (const Moment& each : memory.moments) figures.moments.push_back({std::string(each.name), in_gib(each.total())});
}

void write_memory_arithmetic(const Job& job, const Estimate& estimate, Worksheet& sheet) {
  const auto& [layout, memory, time] = estimate;
  const StateBytes each = state_bytes(job);
  constexpr std::array sharded{"nothing", "the optimizer's", "all but the weights", "all"};
  sheet.work("State",
             fmt::format("{} parameters on a GPU x ({} B weights + {} gradients + {} optimizer){}",
                         format_rounded(memory.holding.total()), format_number(each.weights),
                         format_number(each.gradients), format_number(each.optimizer),
                         layout.replicas() > 1 ? fmt::format(", {} sharded", sharded.at(layout.zero)) : ""),
             format_gib(memory.peak.weights + memory.peak.optimizer + memory.moments.back().gradients));
  if (!job.model.has_shape) return;
  const double tokens = layout.micro_batch * job.sequence / layout.cp;
  const double kept = layer_costs(job, layout.tp).mean.kept(layout.recompute);
  sheet.work("Activations",
             fmt::format("{} tokens x {} B a layer x {} layers x {} in flight", format_rounded(tokens),
                         format_rounded(kept), memory.stage.layers, format_number(memory.in_flight)),
             format_gib(tokens * kept * memory.stage.layers * memory.in_flight));
  const double vocabulary = job.model.vocabulary / layout.tp;
  sheet.work(
      "Logits",
      fmt::format("{} tokens x {} x {} B", format_rounded(tokens), format_rounded(vocabulary), memory.logit_bytes),
      format_gib(tokens * vocabulary * memory.logit_bytes));
  sheet.work("Reserved", "the peak, with what the allocator keeps idle if it has the room",
             format_gib(memory.reserved));
}

void write_step(const Job& job, const Estimate& estimate, Worksheet& sheet) {
  const StepTime& time = estimate.time;
  std::vector<StepPart>& parts = sheet.figures.train->step;
  for (size_t id = 0; id < part::count; ++id) {
    if (time.at(id) > 0) parts.push_back({std::string(part_names.at(id)), time.at(id), time.at(id) / time.total()});
  }
  sheet.work("FLOPs a token",
             fmt::format("{} x {} multiplied parameters + attention, with no causal discount or recompute",
                         job.lora_rank > 0 ? 4 : 6, format_rounded(job.model.multiplied_parameters())),
             format_rounded(model_flops_a_token(job)));
  sheet.work(
      "MFU",
      fmt::format("{} tokens/s a GPU x FLOPs a token / {} dense BF16 TFLOP/s",
                  format_rounded(tokens_a_second(job, time.total()) / job.cluster.gpus), job.cluster.chip.bf16_tflops),
      format_percent(mfu(job, time.total())));
}

/// Writes the checkpoint's figures, and gives the clock time for a second of progress: at best, likely, and at worst.
std::array<double, 3> write_checkpoint(const Job& job, const Run& run, Worksheet& sheet) {
  const StateBytes each = state_bytes(job);
  const double saved = job.lora_rank > 0 ? 12 : each.weights + each.optimizer;
  const double bytes = job.model.parameters() * job.trained_share * saved;
  const double stall = run.stall.value_or(run.write_rate ? bytes / *run.write_rate : usual_stall);
  if (!run.stall && !run.write_rate) sheet.assume("checkpoint-stall", format_seconds(stall), "default");
  const double between_failures = seconds_between_failures(job.cluster.nodes(), run.failure_rate);
  const double interval = best_checkpoint_interval(stall, between_failures);
  const auto at_rate = [&](double published) {
    const double rate = run.knows_failure_rate ? run.failure_rate : published;
    return stretch(interval, stall, run.restart, seconds_between_failures(job.cluster.nodes(), rate));
  };
  const std::array stretches{at_rate(best_failure_rate), at_rate(run.failure_rate), at_rate(worst_failure_rate)};

  sheet.figures.train->checkpoint = {bytes, stall, interval, between_failures, 1 - 1 / stretches[1]};
  sheet.work("Checkpoint", fmt::format("{} B a trained parameter, of weights and optimizer state", saved),
             format_size(bytes));
  sheet.work("Between failures",
             fmt::format("1,000 days / ({} x {})", counted(static_cast<int64_t>(job.cluster.nodes()), "node"),
                         format_number(run.failure_rate)),
             format_seconds(between_failures));
  sheet.work("Best interval",
             fmt::format("about the root of 2 x {} of stall x the time between failures", format_seconds(stall)),
             format_seconds(interval));
  sheet.work("Lost to both", "stalls, restarts and work done twice", format_percent(1 - 1 / stretches[1]));
  return stretches;
}

/// Gives the sentence for the summary.
std::string write_ranges(const Job& job, const Run& run, const Estimate& estimate, Worksheet& sheet) {
  const std::array stretches = write_checkpoint(job, run, sheet);
  const double step = estimate.time.total();
  const std::array steps{step * job.range[0], step, step * job.range[1]};
  TrainFigures& figures = *sheet.figures.train;
  const auto range = [&](std::optional<Range>& figure, const char* name, std::string (*text)(double), const auto& at) {
    const double low = std::min(at(0), at(2));
    const double high = std::max(at(0), at(2));
    figure = {low, at(1), high};
    figures.ranges.push_back({name, text(low), text(at(1)), text(high)});
    return fmt::format("{} to {}", text(low), text(high));
  };
  range(figures.step_s, "step", format_seconds, [&](size_t at) { return steps.at(at); });
  std::string sentence = "Expect " +
                         range(figures.tokens_per_second, "tokens a second", format_rounded,
                               [&](size_t at) { return tokens_a_second(job, steps.at(at)); }) +
                         " tokens a second";
  range(figures.mfu, "MFU", format_percent, [&](size_t at) { return mfu(job, steps.at(at)); });
  if (!run.tokens) return sentence + ".";

  const auto days = [&](size_t at) {
    return *run.tokens / tokens_a_second(job, steps.at(at)) * stretches.at(at) / seconds_a_day;
  };
  sentence += ", and " + range(figures.days, "days, with checkpoints and failures", format_number, days) + " days";
  range(figures.gpu_hours, "GPU-hours", format_rounded, [&](size_t at) { return days(at) * 24 * job.cluster.gpus; });
  if (!run.price) return sentence + ".";
  return sentence + " at a cost of " +
         range(figures.cost, "cost of the GPUs", format_money,
               [&](size_t at) { return days(at) * 24 * job.cluster.gpus * *run.price; }) +
         in_currency("", sheet.outcome.currency) + ".";
}

void write_caveats(const Job& job, const Estimate& estimate, Worksheet& sheet) {
  const hardware::Datasheet& chip = job.cluster.chip;
  const Model& model = job.model;
  if (const double wanted = estimate.memory.reserved + estimate.memory.outside;
      wanted > chip.visible_bytes() && estimate.memory.needed + estimate.memory.error <= chip.visible_bytes()) {
    sheet.find(ids::tight, Status::warn,
               fmt::format("Given the room, the job would take {} of the {} there is.", format_gib(wanted),
                           format_gib(chip.visible_bytes())),
               "", "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or use a smaller micro-batch.");
  }
  if (model.max_context > 0 && job.sequence > model.max_context) {
    // A run that extends the context says so in its config. Any other is a mistake, or is refused at start.
    sheet.withhold(ids::context, Requirement::same_work,
                   fmt::format("The sequence is {} tokens, and the config allows {}.", format_rounded(job.sequence),
                               format_rounded(model.max_context)),
                   "",
                   model.rotary_values > 0
                       ? "If the run extends the context, give the config that it will use, with its rope_scaling or "
                         "max_position_embeddings. The figures stay the same."
                       : "Shorten the sequence, or raise max_position_embeddings, which a trained table of positions "
                         "does not allow.");
  }
  if (estimate.layout.tp > chip.linked_gpus) {
    sheet.find(ids::slow_links, Status::warn,
               fmt::format("TP {} is wider than the {} that NVLink joins on {}.", estimate.layout.tp,
                           counted(chip.linked_gpus, "GPU"), chip.name));
  }
  if (std::ranges::any_of(model.layers, [](const Layer& layer) { return layer.recurrence.has_value(); })) {
    sheet.withhold(ids::unchecked, Requirement::positive_evidence,
                   "Recurrent layers are taken to run in fused kernels. The fallback in plain PyTorch keeps far more.");
  }
  if (job.lora_rank > 0 && (job.stack != Stack::transformers || job.is_compiled)) {
    sheet.find(ids::unchecked, Status::warn,
               "LoRA's memory was measured under peft alone. Here a layer is taken to keep what full training keeps, "
               "and the adapters are for your recipe to add.");
  }
  if (model.tower_parameters > 0) {
    sheet.withhold(ids::unchecked, Requirement::positive_evidence,
                   "Only the language model is counted, without the encoders beside it.");
  }
}

}  // namespace

void write_answer(const Job& job, const Run& run, const Ranking& ranking, Worksheet& sheet) {
  const Estimate& best = ranking.best.front();
  const hardware::Datasheet& chip = job.cluster.chip;
  const bool fits = ranking.fitting > 0;
  const bool has_shape = job.model.has_shape;
  if (has_shape || !fits) sheet.figures.model->fits = fits;
  TrainFigures& figures = sheet.figures.train.emplace(TrainFigures{
      model_flops_a_token(job), ranking.tried, ranking.fitting, ranking.with_headroom, figures_of(job, best)});
  for (const Estimate& estimate : ranking.best) figures.layouts.push_back(figures_of(job, estimate));

  figures.trained_parameters = job.model.parameters() * job.trained_share;
  if (ranking.with_headroom > 0) figures.launch_command = launch_command(job, best.layout);

  write_memory(job, best.memory, *sheet.figures.model, figures);
  write_memory_arithmetic(job, best, sheet);
  const std::string outlook = write_ranges(job, run, best, sheet);
  write_step(job, best, sheet);
  write_caveats(job, best, sheet);

  const std::string where = fmt::format("{} x {}", format_rounded(job.cluster.gpus), chip.name);
  const std::string need = fmt::format("{} of {}", format_gib(best.memory.needed), format_gib(chip.visible_bytes()));
  if (!fits) {
    sheet.find(ids::does_not_fit, Status::fail,
               fmt::format("The leanest layout ({}) needs {}, in {}.", describe(job, best.layout), need,
                           best.memory.peak.name));
    sheet.conclude(Verdict::fail, fmt::format("It does not fit on {}: a GPU would need {}.", where, need));
  } else if (!has_shape) {
    sheet.withhold(ids::unknown_shape, Requirement::positive_evidence,
                   "Activations and attention are left out of memory and of time.");
    sheet.conclude(Verdict::unknown,
                   fmt::format("The state takes {} on {}; the activations are not known.", need, where));
  } else if (ranking.with_headroom == 0) {
    const std::string why = fmt::format("{}, and the estimate may be {} off", need, format_gib(best.memory.error));
    sheet.withhold(ids::tight, Requirement::positive_evidence,
                   fmt::format("The leanest layout ({}) needs {}.", describe(job, best.layout), why));
    sheet.conclude(Verdict::unknown, fmt::format("It may not fit on {}: a GPU would need {}.", where, why));
  } else {
    const std::string layout = job.cluster.gpus > 1 ? " as " + describe(job, best.layout) : "";
    sheet.conclude(Verdict::pass, fmt::format("It fits on {}{}, in {}. {}", where, layout, need, outlook));
  }
}

}  // namespace onpar::plan::train
