#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/format.h>

#include "base/text.h"
#include "trace/operators/analysis.h"

namespace onpar::trace {
namespace {

// A fix that saves less of the kernels' time than this is not listed.
constexpr double smallest_share = 0.01;

struct Text {
  std::string_view id;
  Tier tier = Tier::rounding;
  std::string summary;
  std::string edit;
};

constexpr std::string_view no_tensor_cores = "kernel.no-tensor-cores";

Text tf32_text(const Scene& scene, const Call& call) {
  if (call.family == Family::convolution) {
    return {no_tensor_cores, Tier::precision, "FP32 convolutions without tensor cores",
            "Allow TF32 with `torch.backends.cudnn.allow_tf32 = True`"};
  }
  return {no_tensor_cores, Tier::precision, scene.is_amd ? "Matmuls in full FP32" : "FP32 matmuls without tensor cores",
          fmt::format(R"(Allow TF32 with `torch.set_float32_matmul_precision("high")`{})",
                      scene.is_amd ? " and HIPBLASLT_ALLOW_TF32=1" : "")};
}

Text bf16_text(const Scene& scene, const Call& call) {
  const bool has_bf16 = scene.is_amd || scene.compute_capability >= 80;
  const std::string_view type = has_bf16 ? "bfloat16" : "float16";
  std::string edit = fmt::format("Cast the model and its inputs with `.to(torch.{})`", type);
  if (scene.trains) {
    edit = fmt::format(R"(Run the forward pass under `torch.autocast("cuda", torch.{})`{})", type,
                       has_bf16 ? "" : ", with a `torch.amp.GradScaler`");
  }
  if (scene.rate(Limit::tf32) == 0)
    return {no_tensor_cores, Tier::precision, "FP32 GEMMs without tensor cores", std::move(edit)};
  return {"kernel.precision", Tier::precision,
          fmt::format("GEMMs in {} where BF16 is much faster", call.unit == Limit::tf32 ? "TF32" : "FP32"),
          std::move(edit)};
}

Text pad_text(const Scene& /*scene*/, const Call& call) {
  Text text{"kernel.misaligned", Tier::rounding, "A GEMM's dimension is no multiple of 8",
            "Pad the vocabulary, width or sequence length that is not to a multiple of 64"};
  if (const double size = call.model->product.odd_size; size > 0) {
    text.summary = fmt::format("A dimension of {:.0f} forces slow GEMM kernels", size);
    text.edit = fmt::format("Pad it to {:.0f}, and slice or mask what was added", 64 * std::ceil(size / 64));
  }
  return text;
}

Text fused_attention_text(const Scene& scene, const Call& call) {
  const Calls& calls = *scene.calls;
  const auto caps_scores = [&](const Call& it) {
    return it.model->dims == call.model->dims && it.has_shapes() && contains(calls.device.names[it.name], "tanh");
  };
  if (std::ranges::any_of(calls.all, caps_scores)) {
    return {
        "kernel.attention", Tier::rounding, "Attention with capped scores is unfused",
        R"(Use `flex_attention` with the cap as its `score_mod`, or `attn_implementation="flash_attention_2"` in Transformers. SDPA has no cap)"};
  }
  for (const Operator* op = call.op; op != nullptr && op->parent != no_index;) {
    op = &calls.device.process.operators[op->parent];
    if (calls.device.names[op->name] != "aten::_scaled_dot_product_attention_math") continue;
    return {"kernel.attention", Tier::rounding, "Attention falls back to the unfused math back end",
            "Allow the fused back ends: remove `sdpa_kernel(SDPBackend.MATH)`, and give 4-D BF16 inputs whose head "
            "size is a multiple of 8"};
  }
  return {"kernel.attention", Tier::rounding, "Attention is unfused, and its scores go through memory",
          R"(Use `F.scaled_dot_product_attention`, or `attn_implementation="sdpa"` in Transformers)"};
}

Text backend_text(const Scene& /*scene*/, const Call& call) {
  return {"kernel.attention", Tier::rounding, "Attention uses the memory-efficient back end, which is not the fastest",
          call.model->has_mask ? "Pass `is_causal=True` in place of a causal mask; for another mask, use "
                                 "`sdpa_kernel(SDPBackend.CUDNN_ATTENTION)`"
                               : "Use `sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION])`, with "
                                 "`is_causal=True` in place of a causal mask"};
}

Text layout_text(const Scene& scene, const Call& call) {
  return {"kernel.layout", Tier::rounding, "Convolutions convert between NCHW and NHWC",
          fmt::format("Move the model and its inputs with `.to(memory_format=torch.channels_last{})`{}",
                      call.model->dims.size() == 5 ? "_3d" : "",
                      scene.is_amd ? ", and set PYTORCH_MIOPEN_SUGGEST_NHWC=1" : "")};
}

Text optimizer_text(const Scene& /*scene*/, const Call& /*call*/) {
  return {"kernel.unfused", Tier::rounding, "The optimizer makes many passes over the parameters",
          "Pass `fused=True` to the optimizer"};
}

Text compile_text(const Scene& /*scene*/, const Call& /*call*/) {
  return {"kernel.unfused", Tier::rounding, "Chains of memory-bound kernels are not fused",
          "Wrap the model and its loss in `torch.compile`"};
}

/// For a job whose framework the trace does not show. Empty where the edit names none anyway.
std::string_view edit_in_any_framework(const Scene& scene, Remedy remedy) {
  switch (remedy) {
    case Remedy::tf32:
      return "Allow TF32 in the framework, or in cuBLAS with CUBLAS_TF32_TENSOR_OP_MATH";
    case Remedy::bf16:
      return scene.is_amd || scene.compute_capability >= 80 ? "Multiply in BF16" : "Multiply in FP16";
    case Remedy::fused_attention:
    case Remedy::attention_backend:
      return "Use FlashAttention, or cuDNN's fused attention";
    case Remedy::channels_last:
      return "Keep the images and the weights in NHWC";
    default:
      return "";
  }
}

struct Fix {
  Remedy remedy;
  void (*apply)(Scene&);
  Text (*text)(const Scene&, const Call&);
};

// In the order that they are applied together. Each type comes before the shapes that it makes matter.
constexpr std::array fixes{
    Fix{Remedy::tf32, use_tf32, tf32_text},
    Fix{Remedy::bf16, use_bf16, bf16_text},
    Fix{Remedy::fused_attention, fuse_attention, fused_attention_text},
    Fix{Remedy::attention_backend, use_flash_attention, backend_text},
    Fix{Remedy::pad, pad_dimensions, pad_text},
    Fix{Remedy::channels_last, use_channels_last, layout_text},
    Fix{Remedy::fused_optimizer, fuse_optimizer, optimizer_text},
    Fix{Remedy::compile, compile_model, compile_text},
};

Retiming retiming_of(const Scene& scene, Index first_event) {
  Retiming retiming{.host_scale = scene.host_scale};
  for (const Kernel& kernel : scene.calls->kernels) {
    const double seconds = scene.seconds(kernel);
    if (seconds == kernel.seconds || kernel.event < first_event) continue;
    const double length = static_cast<double>(scene.calls->device.events[kernel.event].time.length());
    const double nanos = std::clamp(length + 1e9 * (seconds - kernel.seconds), 1.0, 1e15);
    retiming.events.push_back({kernel.event, seconds == 0 ? 0 : static_cast<Nanos>(nanos)});
  }
  return retiming;
}

/// The calls that a fix made faster.
struct Faster {
  const Call* most = nullptr;  ///< Of the operator and shape that gain most.
  double seconds = 0;          ///< As the trace has them.
};

Faster faster_calls(const Scene& before, const Scene& after, Remedy remedy) {
  std::map<std::pair<NameId, const Model*>, double> gains;
  Faster faster;
  double most = 0;
  for (const Call& call : before.calls->all) {
    const double gain = before.seconds(call) - after.seconds(call);
    if (gain <= 0) continue;
    faster.seconds += call.seconds;
    const bool can_stand_for_it =
        remedy == Remedy::fused_attention
            ? (call.family == Family::softmax || call.family == Family::compiled) && !call.is_backward
        : remedy == Remedy::bf16          ? multiplies(call.family)
        : remedy == Remedy::channels_last ? call.family != Family::norm
                                          : true;
    const double total = gains[{call.name, call.model}] += can_stand_for_it ? gain : 0;
    if (faster.most == nullptr || total > most) std::tie(faster.most, most) = std::pair(&call, total);
  }
  return faster;
}

/// Launches that are fused away count too, since the host may be what limits the step.
double worth_of(const Scene& before, const Scene& after) {
  constexpr double launch_seconds = 5e-6;
  double worth = before.total_seconds() - after.total_seconds();
  for (const Kernel& kernel : before.calls->kernels) {
    worth += before.seconds(kernel) > 0 && after.seconds(kernel) == 0 && worth > 0 ? launch_seconds : 0;
  }
  return worth;
}

}  // namespace

FixPlan plan_fixes(const Scene& scene, Scene& fixed, Index first_replayed) {
  const Calls& calls = *scene.calls;
  const double to_ms_a_step = 1000 / static_cast<double>(calls.step_count);
  FixPlan plan;
  Scene changed = scene;  // It keeps its memory from one fix to the next.
  for (const Fix& fix : fixes) {
    changed = scene;
    fix.apply(changed);
    const bool helps_alone = worth_of(scene, changed) > smallest_share * scene.total_seconds();
    const double saved_seconds = scene.total_seconds() - changed.total_seconds();
    Retiming alone = retiming_of(changed, first_replayed);
    Faster faster = helps_alone ? faster_calls(scene, changed, fix.remedy) : Faster();
    if (!plan.fixes.empty()) {
      changed = fixed;
      fix.apply(changed);
    }
    const bool helps_in_turn = worth_of(fixed, changed) > smallest_share * fixed.total_seconds();
    if (!helps_alone && helps_in_turn) faster = faster_calls(fixed, changed, fix.remedy);
    if (faster.most == nullptr) continue;
    Text text = fix.text(scene, *faster.most);
    if (const std::string_view edit = edit_in_any_framework(scene, fix.remedy); !scene.is_pytorch && !edit.empty())
      text.edit = edit;
    plan.fixes.push_back(
        {.remedy = fix.remedy,
         .tier = text.tier,
         .id = std::string(text.id),
         .subject = label_of(calls, *faster.most),
         .summary = std::move(text.summary),
         .edit = std::move(text.edit),
         .kernel_ms = to_ms_a_step * faster.seconds,
         .saved_ms = to_ms_a_step * saved_seconds,
         .in_turn_ms = helps_in_turn ? to_ms_a_step * (fixed.total_seconds() - changed.total_seconds()) : 0,
         .from_names = !scene.can_model(*faster.most) && faster.most->family != Family::optimizer});
    plan.alone.push_back(std::move(alone));
    if (helps_in_turn) std::swap(fixed, changed);
  }
  plan.together = retiming_of(fixed, first_replayed);
  plan.limits.resize(calls.device.events.size());
  for (const Call& call : calls.all) {
    const Limit limit = scene.floor(call).second;
    const bool is_light = limit == Limit::unknown && call.family != Family::other && !multiplies(call.family);
    for (const Kernel& kernel : calls.kernels_of(call)) plan.limits[kernel.event] = is_light ? Limit::memory : limit;
  }
  return plan;
}

}  // namespace onpar::trace
