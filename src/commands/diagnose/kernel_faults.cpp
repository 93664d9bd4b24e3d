#include "diagnose/kernel_faults.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "base/units.h"
#include "diagnose/answer.h"
#include "diagnose/efficiency_view.h"
#include "diagnose/explanations.h"
#include "diagnose/logged_efficiency.h"
#include "diagnose/recorded_causes.h"

namespace onpar::diagnose {
namespace {

using trace::KernelFix;
using trace::Remedy;

// A fix that wins less of the step than this is not worth an edit.
constexpr double worth_winning = 0.03;

// The same, of kernel time, for a fix that wins only after others or once the host keeps up.
constexpr double worth_winning_later = 0.08;

constexpr std::array faults{
    Explanation{"kernel.no-tensor-cores", "Compute-bound GEMMs or convolutions run in plain FP32.",
                "The kernels' names show which units they use. GEMMs that memory bounds, or that are too thin for "
                "tensor cores, do not count. Like every kernel fault it is a warning, and its cost is what its fix "
                "alone wins in a replay of the step.",
                R"(Allow TF32 with torch.set_float32_matmul_precision("high"). It lowers precision.)"},
    Explanation{"kernel.precision", "GEMMs would be much faster in a narrower type.",
                "Nearly all of the job's GEMMs are in FP32 or TF32. The gain allows for autocast's casts, and for "
                "the softmax and norms that it keeps in FP32. A job that has mixed precision already is left alone.",
                R"(Run the forward pass under torch.autocast("cuda", torch.bfloat16). It lowers precision.)"},
    Explanation{"kernel.misaligned", "A dimension forces a slow GEMM kernel.",
                "NVIDIA's fast kernels need rows that are multiples of 16 bytes. With a size such as 50257, cuBLAS "
                "falls back to kernels that are up to six times slower.",
                "Pad that dimension to a multiple of 64, and slice or mask what was added. It changes rounding."},
    Explanation{"kernel.attention", "Attention is unfused, or uses a slower back end than the chip has.",
                "Unfused attention is a softmax between two batched GEMMs, whose scores go through memory several "
                "times. The memory-efficient back end takes nearly twice as long as FlashAttention.",
                "Use F.scaled_dot_product_attention, with is_causal=True in place of a causal mask. It changes "
                "rounding."},
    Explanation{"kernel.layout", "Time goes to converting between memory layouts.",
                "Tensor cores convolve in NHWC, so cuDNN converts NCHW tensors before and after each convolution. "
                "Batch norm is slower in NCHW too.",
                "Move the model and its inputs with .to(memory_format=torch.channels_last). It changes rounding."},
    Explanation{"kernel.unfused", "Chains of memory-bound kernels, or an optimizer, could be fused.",
                "Each kernel of a chain reads and writes the whole tensor, where one fused kernel would do so once. "
                "The variant is compile or fused-optimizer. A job that runs Inductor's kernels is not told to compile.",
                "Wrap the model in torch.compile, and pass fused=True to the optimizer. They change rounding."},
};

bool is_kernel_fault(const Finding& finding) { return std::ranges::count(faults, finding.id, &Explanation::id) > 0; }

/// What one fix wins of a step.
struct Gain {
  std::optional<double> alone_ms;  ///< Nothing without a sound replay.
  double after_host_ms = 0;
};

Gain gain_of(const KernelFix& fix, const trace::Job& job) {
  if (!job.replay || !fix.gain_ms) return {};
  const auto priced = std::ranges::find(job.replay->fixes, std::optional(fix.remedy), &trace::PricedFix::remedy);
  return {fix.gain_ms, priced == job.replay->fixes.end() ? 0 : priced->gain_after_host_ms.value_or(0)};
}

Finding finding_of(const KernelFix& fix, const Gain& gain, const trace::Job& job) {
  const bool has_steps = !job.steps_found_by.empty();
  const std::string_view a_step = has_steps ? "a step" : "in the trace";
  const double step_ms = job.step_breakdown.ms.total();
  Finding finding{.id = fix.id,
                  .status = Status::warn,
                  .subject = job.ranks.size() == 1 ? job.ranks.front().label() : "",
                  .summary = fix.summary + ".",
                  .fix = edit_text(fix) + ".",
                  .variant = std::string(name_of(fix.remedy))};
  if (gain.alone_ms) {
    finding.cost = has_steps ? Cost{.ms_per_step = gain.alone_ms} : Cost{.percent = 100 * *gain.alone_ms / step_ms};
    finding.cost->basis = Cost::Basis::modelled;
  }
  finding.evidence.push_back({job.ranks.front().source,
                              fmt::format("kernels of {} {}, most of all {}{}", format_duration(fix.kernel_ms), a_step,
                                          fix.subject, fix.from_names ? " (judged by the kernels' names)" : "")});
  const double alone_ms = gain.alone_ms.value_or(fix.saved_ms);
  const auto is_more = [&](double ms) { return ms > 1.25 * alone_ms + std::min(0.01 * step_ms, 0.1 * fix.kernel_ms); };
  if (!gain.alone_ms) {
    finding.evidence.push_back({"the model", fmt::format("the kernels would take {} less. The step could not be "
                                                         "replayed, so what that wins is not predicted",
                                                         format_duration(std::max(fix.saved_ms, fix.in_turn_ms)))});
  } else if (is_more(gain.after_host_ms)) {
    finding.evidence.push_back({"the replay", fmt::format("it wins {} once the host's causes are fixed",
                                                          format_duration(gain.after_host_ms))});
  } else if (is_more(fix.in_turn_ms) && fix.in_turn_ms > 1.25 * fix.saved_ms) {
    finding.evidence.push_back({"the model", fmt::format("after the other fixes it saves {} of kernel time",
                                                         format_duration(fix.in_turn_ms))});
  } else if (is_more(fix.saved_ms)) {
    finding.evidence.push_back(
        {"the model",
         fmt::format("the kernels would take {} less, but the host or the network then limits the traced step",
                     format_duration(fix.saved_ms))});
  } else if (fix.in_turn_ms == 0) {
    finding.evidence.push_back({"the model", "another of the fixes makes this one needless"});
  }
  return finding;
}

/// The faults that the reference lacks are what made the kernels differ.
void explain_slow_kernels(std::vector<KernelFix> own, std::vector<Finding>& findings) {
  const auto slow = std::ranges::find(findings, trace::id_of(trace::Cause::kernels), &Finding::id);
  if (slow == findings.end() || !slow->cost || !slow->cost->ms_per_step) return;
  const bool has_bf16 = std::ranges::count(own, Remedy::bf16, &KernelFix::remedy) > 0;
  std::erase_if(own, [&](const KernelFix& fix) {
    return std::max(fix.saved_ms, fix.in_turn_ms) < *slow->cost->ms_per_step / 5 ||
           (has_bf16 && fix.remedy == Remedy::tf32);
  });
  if (own.empty()) return;
  std::ranges::stable_sort(own, std::greater(), &KernelFix::saved_ms);
  std::vector<std::string> edits;
  edits.reserve(own.size());
  for (const KernelFix& fix : own) edits.push_back(fmt::format("{}. {}.", fix.summary, edit_text(fix)));
  slow->fix = onpar::join(edits, " ");
}

/// "69 ms: GEMMs in FP32 where BF16 is much faster. Run the forward pass under ..."
std::string best_fix_text(std::span<const Finding> findings) {
  const auto best = std::ranges::find_if(findings, [](const Finding& it) { return it.cost || is_kernel_fault(it); });
  if (best == findings.end()) return "";
  const bool is_priced = best->cost && best->cost->ms_per_step;
  const std::string lead =
      is_priced ? fmt::format("The best fix alone wins {}", format_duration(*best->cost->ms_per_step)) : "First";
  if (!is_kernel_fault(*best)) return fmt::format(" {}: {}", lead, best->summary);
  return fmt::format(" {}: {} {}", lead, best->summary, best->fix);
}

}  // namespace

std::optional<trace::Efficiency> efficiency_of(const RunEvidence& side) {
  if (side.jobs.empty())
    return side.files.saved.empty() ? logged_efficiency(side) : side.files.saved.front().figures.efficiency;
  const trace::Job& job = job_with_shapes(side);
  std::optional<trace::Efficiency> efficiency = trace::efficiency_of(job, side.files.benched);
  if (const std::optional<double> step_ms = whole_run_step_ms(side); step_ms && efficiency && efficiency->mfu) {
    *efficiency->mfu *= job.step_breakdown.ms.total() / *step_ms;
    if (efficiency->mfu > 1) efficiency->mfu.reset();
  }
  return efficiency;
}

void add_kernel_faults(const Sides& sides, const std::optional<Comparison>& comparison,
                       std::vector<Finding>& findings) {
  if (sides.run.jobs.empty()) return;
  const std::optional<trace::Efficiency> ours = efficiency_of(sides.run);
  const std::optional<trace::Efficiency> theirs = sides.reference ? efficiency_of(*sides.reference) : std::nullopt;
  // A reference that shows no kernels may have the same faults, so they matter only if the run is slower.
  const bool misses_bar = comparison && comparison->answer == Verdict::fail;
  if (!ours || (sides.reference && !theirs && !misses_bar)) return;

  const trace::Job& job = job_with_shapes(sides.run);
  // The window with the shapes may be one that the profiler slowed.
  const double step_ms = std::min(job.step_breakdown.ms.total(), sides.run.jobs.front().step_breakdown.ms.total());
  double in_turn_ms = step_ms;
  std::vector<KernelFix> own;
  for (const KernelFix& fix : ours->fixes) {
    const Gain gain = gain_of(fix, job);
    const double ms = gain.alone_ms ? std::max(*gain.alone_ms, gain.after_host_ms) : fix.saved_ms;
    // The profiler slows the host, which can hide in a trace what the job itself would win.
    const bool wins_later = fix.saved_ms > worth_winning_later * step_ms ||
                            (!own.empty() && fix.in_turn_ms > worth_winning_later * in_turn_ms);
    in_turn_ms -= fix.in_turn_ms;
    const bool is_shared = theirs && std::ranges::count(theirs->fixes, fix.remedy, &KernelFix::remedy) > 0;
    if (is_shared || (ms <= worth_winning * step_ms && !wins_later)) continue;
    findings.push_back(finding_of(fix, gain, job));
    own.push_back(fix);
  }
  if (theirs) explain_slow_kernels(std::move(own), findings);
}

std::optional<double> step_within_reach(const RunEvidence& run, std::span<const Finding> findings) {
  if (run.jobs.empty() || !run.jobs.front().replay || std::ranges::none_of(findings, is_kernel_fault))
    return std::nullopt;
  return run.jobs.front().replay->all_fixed_ms;
}

std::string efficiency_answer(const RunEvidence& run, std::span<const Finding> findings) {
  const bool has_steps = run.breakdown.steps > 0;
  const double total_ms = has_steps ? run.step_times.front().mean() : run.breakdown.step_breakdown.ms.total();
  std::string text = (has_steps ? "A step takes " : "The trace has no steps and lasts ") + format_duration(total_ms);
  if (const std::optional<trace::Efficiency> efficiency = efficiency_of(run); efficiency && efficiency->mfu)
    text += fmt::format(", at {} of {}", efficiency->mfu < 0.001 ? "under 0.1%" : format_share(efficiency->mfu),
                        peak_text(*efficiency));
  if (const std::optional<double> ms = step_within_reach(run, findings))
    return fmt::format("{}. With every fix, about {}.{}", text, format_duration(*ms), best_fix_text(findings));
  if (const double share = winnable_share(run, findings); share > 0)
    return fmt::format("{}. Up to {} ({:.0f}%) could be won.", text, format_duration(share * total_ms), 100 * share);
  if (std::ranges::any_of(findings, is_kernel_fault)) return fmt::format("{}.{}", text, best_fix_text(findings));
  const bool is_open =
      std::ranges::any_of(findings, [](const Finding& it) { return it.id == unseen.id || it.id.starts_with("step."); });
  return text + (is_open ? "." : ". No known cause takes a notable part of it.");
}

std::span<const Explanation> kernel_explanations() { return faults; }

}  // namespace onpar::diagnose
