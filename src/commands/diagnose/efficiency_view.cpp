#include "diagnose/efficiency_view.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/text.h"
#include "base/units.h"
#include "diagnose/view.h"
#include "report/block_content.h"

namespace onpar::diagnose {
namespace {

using report::Detail;
using report::Paint;
using trace::Efficiency;
using trace::Limit;
using trace::OperatorFigures;

std::string type_text(Limit limit) { return limit == Limit::memory ? "memory" : report::upper_case(name_of(limit)); }

std::string_view remedy_title(trace::Remedy remedy) {
  switch (remedy) {
    case trace::Remedy::tf32:
      return "TF32";
    case trace::Remedy::bf16:
      return "Mixed precision";
    case trace::Remedy::fused_attention:
      return "Fused attention";
    case trace::Remedy::attention_backend:
      return "A faster attention back end";
    case trace::Remedy::pad:
      return "Padded dimensions";
    case trace::Remedy::channels_last:
      return "Channels last";
    case trace::Remedy::fused_optimizer:
      return "A fused optimizer";
    case trace::Remedy::compile:
      break;
  }
  return "Compiling";
}

/// From the step down to the floor. The bars add up, so each fix counts after those above it.
report::Section waterfall_to_floor(const RunFigures& run, const Efficiency& efficiency) {
  if (!run.breakdown || !efficiency.floor_ms) return {};
  const std::string_view kernels = trace::id_of(trace::Cause::kernels);
  const bool has_steps = run.breakdown->steps > 0;
  double level = 0;
  for (const auto& [id, cause] : run.breakdown->causes) level += cause.ms;
  const double notable_ms = level / 200;
  report::BarChart chart{.unit = has_steps ? "ms a step" : "ms",
                         .legend = {{Paint::loss, "No kernel runs (measured)"},
                                    {Paint::gain, "A fix of the kernels (modelled)"},
                                    {Paint::idle, "No fix is known"}}};
  const auto stand = [&](std::string label, double ms, Paint paint) {
    chart.bars.push_back({std::move(label), format_duration(ms), {{0, ms, paint}}});
  };
  const auto take = [&](std::string_view label, double ms, Paint paint) {
    if (std::abs(ms) < notable_ms) return;
    chart.bars.push_back({std::string(label), signed_duration(-ms), {{level, level - ms, paint}}});
    level -= ms;
  };
  stand(has_steps ? "The step" : "The trace", level, Paint::ours);
  std::vector<std::pair<double, std::string>> causes;
  for (const auto& [id, cause] : run.breakdown->causes) {
    if (id != kernels) causes.emplace_back(cause.ms, id);
  }
  std::ranges::stable_sort(causes, std::greater());
  for (const auto& [ms, id] : causes) take(cause_title(id), ms, Paint::loss);
  const double compute_ms = run.breakdown->causes.get(kernels).ms;
  take("Other gaps", level - compute_ms, Paint::loss);
  stand("The kernels", level = compute_ms, Paint::compute);
  // Kernels that run side by side take less than their sum.
  const double overlap = efficiency.kernel_ms > compute_ms ? compute_ms / efficiency.kernel_ms : 1;
  for (const trace::KernelFix& fix : efficiency.fixes)
    take(remedy_title(fix.remedy), overlap * fix.in_turn_ms, Paint::gain);
  take("Kernels below the roofline", level - *efficiency.floor_ms, Paint::idle);
  stand("The floor", *efficiency.floor_ms, Paint::reference);
  return {"From the step down to the floor",
          {chart},
          Detail::full,
          "Each fix is counted after those above it, so it differs from its finding, which prices that fix alone. The "
          "floor has every kernel at the rate that the chip can attain."};
}

std::pair<Paint, std::string> style_of(trace::Family family) {
  if (family == trace::Family::gemm) return {Paint::compute, "GEMM"};
  if (family == trace::Family::attention) return {Paint::comm, "Attention"};
  return {Paint::other, "Convolution"};
}

std::string operator_title(const OperatorFigures& it) {
  return fmt::format("{}{}{}", it.name, it.shape.empty() ? "" : " " + it.shape, it.is_backward ? ", backward" : "");
}

std::optional<double> tflops_of(const OperatorFigures& it) {
  return it.flops > 0 && it.ms > 0 ? std::optional(*it.flops * it.calls / it.ms / 1e9) : std::nullopt;
}

std::string figure_text(std::optional<double> figure, int decimals) {
  return figure ? fmt::format("{:.{}f}", *figure, decimals) : "";
}

std::string roof_share(const OperatorFigures& it) {
  return it.floor_ms && it.ms > 0 ? format_share(*it.floor_ms / it.ms, 0) : "";
}

report::Table short_table(const Efficiency& efficiency) {
  constexpr size_t most_rows = 5;
  report::Table table{"lrrl", {"The costliest operators", "ms", "Of the roof", "Bound by"}};
  for (const OperatorFigures& it :
       std::span(efficiency.operators).first(std::min(most_rows, efficiency.operators.size()))) {
    table.rows.push_back(
        {shortened(operator_title(it), 60), ms_text(it.ms), roof_share(it), it.bound ? type_text(*it.bound) : ""});
  }
  return table;
}

report::Section roofline_of(const Efficiency& efficiency) {
  report::Roofline chart{.unit = "TFLOP/s, by FLOPs for each byte"};
  std::set<Limit> types{efficiency.peak_type};
  std::set<trace::Family> families;
  double most_ms = 0;
  for (const OperatorFigures& it : efficiency.operators) {
    const std::optional<double> tflops = tflops_of(it);
    if (!tflops || !it.type || it.bytes.value_or(0) <= 0 || !multiplies(it.family)) continue;
    most_ms = std::max(most_ms, it.ms);
    types.insert(*it.type);
    families.insert(it.family);
    chart.dots.push_back({*it.flops / *it.bytes, *tflops, it.ms / most_ms, style_of(it.family).first,
                          fmt::format("{}: {} at {}, {} of its roof", operator_title(it), format_duration(it.ms),
                                      format_number(tflops, "TFLOP/s"), roof_share(it))});
  }
  for (const trace::Family family : families) chart.legend.push_back(style_of(family));
  chart.legend.emplace_back(Paint::ceiling, "Attainable");
  for (const trace::Roof& roof : efficiency.roofs) {
    if (roof.gbs) chart.slope = *roof.gbs / 1000;
    if (roof.tflops && types.contains(roof.limit)) chart.roofs.emplace_back(type_text(roof.limit), *roof.tflops);
  }
  return {"Roofline",
          {chart},
          Detail::full,
          "Each dot is a GEMM of one shape, and its area is its time. Under the slope memory bounds it, and under a "
          "level line its number type does. Operators that only move bytes are in the table below."};
}

report::Section operator_table(const Efficiency& efficiency) {
  report::Table table{"lllrrrrrrll",
                      {"Operator", "Shape", "Pass", "Calls", "ms", "Above the floor, ms", "Of the roof", "TFLOP/s",
                       "GB/s", "Bound by", "Module"}};
  table.is_sortable = true;
  for (const OperatorFigures& it : efficiency.operators) {
    const auto gbs = it.bytes && it.ms > 0 ? std::optional(*it.bytes * it.calls / it.ms / 1e6) : std::nullopt;
    table.rows.push_back({it.name, it.shape, it.is_backward ? "backward" : "", format_number(it.calls),
                          figure_text(it.ms, 3), it.floor_ms ? figure_text(it.ms - *it.floor_ms, 3) : "",
                          roof_share(it), figure_text(tflops_of(it), 1), figure_text(gbs, 0),
                          it.bound ? type_text(*it.bound) : "", it.module});
  }
  return {
      "Operators",
      {table},
      Detail::full,
      fmt::format("Of {}. An operator's floor is its FLOPs or its bytes at the rate that the chip can attain. Small "
                  "tensors come from the cache, and so can pass the memory's rate.",
                  efficiency.subject)};
}

std::string mfu_text(const Efficiency& efficiency) {
  if (!efficiency.model_tflop_per_step) return "";
  std::string text = fmt::format("{:.4g} TFLOP a step", *efficiency.model_tflop_per_step);
  if (efficiency.hardware_tflop_per_step > 1.1 * *efficiency.model_tflop_per_step)
    text += fmt::format(" ({:.4g} as executed)", *efficiency.hardware_tflop_per_step);
  if (!efficiency.mfu) return text + ". The GPU's peak is not known.";
  return fmt::format("{}: {}, against {} of {}.", format_share(efficiency.mfu), text, peak_text(efficiency),
                     format_number(efficiency.peak_tflops, "TFLOP/s"));
}

std::string floor_text(const Efficiency& efficiency) {
  const std::string coverage = format_share(efficiency.coverage, 0);
  if (efficiency.floor_ms) {
    const bool is_measured = std::ranges::any_of(efficiency.roofs, &trace::Roof::is_measured);
    return fmt::format("{} with every fix, at {} rates. {} of the kernel time has a model.",
                       format_duration(efficiency.floor_ms), is_measured ? "the measured" : "attainable", coverage);
  }
  if (efficiency.coverage >= 0.5) return fmt::format("Unknown, as the GPU's rates are. {} has a model.", coverage);
  return fmt::format(
      "Unknown: {} of the kernel time has a model. That takes a PyTorch trace with record_shapes=True "
      "and no CUDA graphs, or JAX's .xplane.pb.",
      coverage);
}

}  // namespace

std::string edit_text(const trace::KernelFix& fix) {
  const std::string_view effect = fix.tier == Tier::exact      ? "keeps the bits"
                                  : fix.tier == Tier::rounding ? "changes rounding"
                                                               : "lowers precision";
  return fmt::format("{} ({})", fix.edit, effect);
}

std::string peak_text(const Efficiency& efficiency) {
  const std::string_view chip = efficiency.chip;
  const std::string name = report::upper_case(chip.starts_with("rtx") ? chip : chip.substr(0, chip.find('-')));
  const bool lacks_bf16 = name == "V100" || name == "T4";
  return fmt::format("the {}'s {} peak", name, lacks_bf16 ? "FP16" : type_text(efficiency.peak_type));
}

void add_efficiency(const RunFigures& run, bool has_reference, report::Page& page) {
  if (!run.efficiency) return;
  const Efficiency& efficiency = *run.efficiency;
  if (efficiency.mfu) page.key_figures.push_back({"MFU", format_share(efficiency.mfu), "of " + peak_text(efficiency)});
  if (efficiency.kernel_ms == 0) return page.add({"", {report::Facts{{"MFU", mfu_text(efficiency)}}}});  // By a log.
  if (!has_reference && efficiency.floor_ms) {
    page.key_figures.push_back(
        {"The floor", format_duration(efficiency.floor_ms),
         fmt::format("{} of the kernel time has a model", format_share(efficiency.coverage, 0))});
  }
  page.add(waterfall_to_floor(run, efficiency));
  page.add({"",
            {report::Facts{{"MFU", mfu_text(efficiency)}, {"Floor", floor_text(efficiency)}}},
            has_reference ? Detail::full : Detail::normal});
  if (efficiency.coverage < 0.1) return;  // The list of kernels then says the same.
  if (!page.has_charts) {
    if (!has_reference) page.add({"", {short_table(efficiency)}});
    return;
  }
  page.add(roofline_of(efficiency));
  page.add(operator_table(efficiency));
}

}  // namespace onpar::diagnose
