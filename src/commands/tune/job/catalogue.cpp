#include "tune/job/catalogue.h"

#include <algorithm>
#include <array>

namespace onpar::tune {
namespace {

using Kind = JobChange::Kind;

constexpr auto all_changes = std::to_array<JobChange>({
    {"ONPAR_KEEP_CACHE", "on", Tier::exact, Kind::host, "empty_cache", "step.allocator",
     "# Remove torch.cuda.empty_cache() from the loop."},
    {"ONPAR_GC_FREEZE", "on", Tier::exact, Kind::pauses, "torch", "step.gc",
     "gc.collect(); gc.freeze()  # Before the loop."},
    {"ONPAR_PREFETCH", "on", Tier::exact, Kind::host, "gpu fresh_workers", "step.exposed-transfer step.pageable-copy",
     "for batch in onpar_prefetch.Prefetcher(loader):  # From python/onpar_prefetch.py."},
    {"ONPAR_PIN", "on", Tier::exact, Kind::host, "gpu unpinned_loader", "step.pageable-copy",
     "DataLoader(..., pin_memory=True)"},
    {"ONPAR_ASYNC_COPY", "on", Tier::exact, Kind::host, "gpu", "step.host-sync step.pageable-copy",
     "batch.to(device, non_blocking=True)"},
    {"ONPAR_NO_NAN_FILTER", "on", Tier::exact, Kind::host, "gpu nan_filter", "step.host-sync",
     "TrainingArguments(..., logging_nan_inf_filter=False)"},
    {"ONPAR_FSDP_PREFETCH", "on", Tier::exact, Kind::host, "fsdp", "step.exposed-comm",
     "for block, following in itertools.pairwise(blocks): block.set_modules_to_forward_prefetch([following])"},
    {"ONPAR_DDP_BUCKETS", "100", Tier::exact, Kind::start, "ddp", "step.exposed-comm",
     "DistributedDataParallel(..., gradient_as_bucket_view=True, bucket_cap_mb={})"},
    {"ONPAR_GRAPHS", "on", Tier::exact, Kind::graphs, "gpu capturable", "step.launch-bound",
     "model = torch.cuda.make_graphed_callables(model, sample_inputs)  # Or compile with mode=\"reduce-overhead\"."},
    {workers_setting, "", Tier::exact, Kind::pauses, "indexed_loader", "step.input-stall",
     "DataLoader(..., num_workers={})"},
    {"ONPAR_NO_SYNC", "on", Tier::exact, Kind::host, "accumulation", "step.exposed-comm",
     "with model.no_sync():  # Around each forward and backward pass but a step's last."},
    {"ONPAR_FUSED_OPTIMIZER", "on", Tier::rounding, Kind::host, "unfused_optimizer", "fused-optimizer",
     "torch.optim.AdamW(..., fused=True)  # Or Adam or SGD."},
    {"ONPAR_PAD", "on", Tier::rounding, Kind::kernels, "misaligned", "pad",
     "# Round the vocabulary, or whichever size of a Linear is no multiple of 8, up to a multiple of 64."},
    {"ONPAR_CHANNELS_LAST", "on", Tier::rounding, Kind::kernels, "convolutions", "channels-last",
     "model.to(memory_format=torch.channels_last)"},
    {"ONPAR_CUDNN_BENCHMARK", "on", Tier::rounding, Kind::start, "gpu convolutions", "",
     "torch.backends.cudnn.benchmark = True"},
    {"ONPAR_SDPA", "cudnn", Tier::rounding, Kind::kernels, "gpu", "attention-backend",
     "with sdpa_kernel([SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION], set_priority=True):"},
    {"ONPAR_SDPA", "flash", Tier::rounding, Kind::kernels, "gpu", "attention-backend step.recompile",
     "torch.backends.cuda.enable_cudnn_sdp(False)"},
    {compile_setting, "model", Tier::rounding, Kind::compile, "uncompiled", "compile fused-attention",
     "model.compile()  # With F.scaled_dot_product_attention for any hand-written attention."},
    {compile_setting, "blocks", Tier::rounding, Kind::compile, "blocks", "compile fused-attention",
     "for block in blocks: block.compile()  # With F.scaled_dot_product_attention for any hand-written attention."},
    {compile_setting, "generate", Tier::rounding, Kind::compile, "generate", "",
     "model.generate(..., cache_implementation=\"static\")"},
    {"ONPAR_TF32", "on", Tier::precision, Kind::kernels, "gpu no_autocast", "tf32",
     "torch.set_float32_matmul_precision(\"high\")"},
    {"ONPAR_COMPRESS", "on", Tier::precision, Kind::host, "gpu ddp", "step.exposed-comm",
     "model.register_comm_hook(None, default_hooks.bf16_compress_hook)"},
    {"ONPAR_BF16", "on", Tier::precision, Kind::kernels, "no_autocast", "bf16",
     "with torch.autocast(\"cuda\", torch.bfloat16):  # Around the forward pass. For generate(), model.bfloat16()."},
    {"ONPAR_XLA_GRAPHS", "on", Tier::exact, Kind::start, "jax gpu", "", "XLA_FLAGS=--xla_gpu_graph_min_graph_size=1",
     "--xla_gpu_graph_min_graph_size=1"},
    {"ONPAR_XLA_OVERLAP", "on", Tier::exact, Kind::start, "jax gpu peers", "",
     "XLA_FLAGS=--xla_gpu_enable_latency_hiding_scheduler=true", "--xla_gpu_enable_latency_hiding_scheduler=true"},
    {"ONPAR_XLA_CUBLAS", "on", Tier::rounding, Kind::start, "jax gpu", "",
     "XLA_FLAGS=--xla_gpu_enable_triton_gemm=false", "--xla_gpu_enable_triton_gemm=false"},
    {"JAX_DEFAULT_MATMUL_PRECISION", "BF16_BF16_F32", Tier::precision, Kind::start, "jax", "",
     "jax.config.update(\"jax_default_matmul_precision\", \"{}\")"},
});

}  // namespace

std::span<const JobChange> job_changes() { return all_changes; }

const JobChange* job_change(const Change& change) {
  const auto* const found = std::ranges::find_if(all_changes, [&](const JobChange& each) {
    return each.name == change.name && (each.value.empty() || each.value == change.value);
  });
  return found == all_changes.end() ? nullptr : found;
}

bool is_made_by_module(std::string_view setting) {
  return std::ranges::any_of(
      all_changes, [&](const JobChange& each) { return each.name == setting && !each.needs.starts_with("jax"); });
}

}  // namespace onpar::tune
