#pragma once

#include <vector>

#include "result/finding.h"

namespace onpar::plan::ids {

inline constexpr Explanation does_not_fit{
    "plan.does-not-fit", "The workload does not fit in GPU memory",
    "The budget of the fullest GPU is held against the memory that CUDA reports, which is less than the catalogue's. "
    "For serving, the KV cache must hold every request at the full context. For training, the peak of a step must "
    "fit with 5% for fragmentation, beside the CUDA context and NCCL's buffers.",
    "Use more GPUs or larger ones, smaller number formats, or a shorter context or batch."};
inline constexpr Explanation tight{
    "plan.tight", "It fits with little to spare",
    "There is no pass if the headroom is inside the error of the estimate: 3% of the KV pool and at least 0.25 GiB, "
    "or "
    "in training 5% of the peak under transformers and 8% otherwise. "
    "In vLLM, CUDA graphs take 0.5 to 1.8 GiB outside the budget that --utilization sets. In training, PyTorch's "
    "allocator would reserve more than the GPU has, so it must free and retry, which costs time and can fail.",
    "Leave more room, or try the shape on one node before renting the rest."};
inline constexpr Explanation unknown_shape{
    "plan.unknown-shape", "Only the model's size is known",
    "From --parameters or the weights' files, weights and optimizer state can be counted. The KV cache and the "
    "activations depend on the "
    "architecture, which is never guessed, so the plan can rule a shape out but not in.",
    "Give --model with a config.json of a known architecture. For serving, --kv-per-token is enough."};
inline constexpr Explanation context{
    "plan.context", "The context is longer than the model's own",
    "The config states the longest context that the model was made for. Engines refuse a longer one unless they are "
    "forced or given a rope scaling, so there is no pass. Training gets its figures, and passes once the config "
    "states the longer context.",
    "Shorten the context, or put the rope scaling that the model's card gives in its config."};
inline constexpr Explanation number_format{
    "plan.number-format", "The chip lacks the number format",
    "The weights still shrink, but they are widened before each GEMM, so there is no gain in arithmetic.",
    "Check that the engine has kernels for this format on this chip."};
inline constexpr Explanation latency{
    "plan.latency", "The latency target is out of reach on this shape, or not shown to be met",
    "The forecast simulates the engine's scheduler, and gives each mean a range that held 80% of measured runs. A "
    "target passes if the whole range meets it, fails if none of it does, and is otherwise unknown. Under --rate or a "
    "trace, the replicas must also keep up with the requests.",
    "Use more replicas or tensor parallelism, a faster chip, smaller weights or fewer requests at once."};
inline constexpr Explanation precision{
    "plan.precision", "The cheapest deployment has narrower weights than the checkpoint",
    "With targets and no --weights, the search also tries FP8 and NVFP4, and takes one only where it saves GPUs. "
    "Narrower weights change a model's answers.",
    "Check the answers with `onpar load`, or keep the checkpoint's format with --weights."};
inline constexpr Explanation slow_links{
    "plan.slow-links", "Tensor parallelism would cross slow links",
    "Every layer waits for two collectives among the GPUs that share it. Over PCIe or a network, they can take "
    "longer than the layer's arithmetic.",
    "Keep tensor parallelism within one NVLink domain, and use pipeline stages beyond it."};
inline constexpr Explanation unchecked{
    "plan.unchecked", "This estimate has not been checked against a measurement",
    "The terms follow from the architecture, but no measured run of this kind stands behind them. Training gets no "
    "pass. Serving on another maker's chip or TensorRT-LLM gets one only if twice the workspace and buffers would fit. "
    "A forecast for hardware that no fitted run was on has ranges twice as wide, and meets no target "
    "on another maker's chip or in a format such as GGUF until a `load` result bears it out.",
    "Run a few steps on one node, and compare the peak, before renting the rest."};
inline constexpr Explanation condition{
    "plan.condition", "A condition of the go is open or broken",
    "A campaign is a go when every condition is met, a no-go when any is broken, and otherwise a conditional go. "
    "onpar takes the brief's word: it inspects no cloud account.",
    "Settle the condition, and record the answer in the brief."};
inline constexpr Explanation unpriced{
    "plan.unpriced", "Part of the cost has no price",
    "Prices come only from you. A missing one is unknown and never zero, so the total is a lower bound.",
    "Give each missing price. Write 0 for what is free or already included."};
inline constexpr Explanation no_results{
    "plan.no-results", "No result met its targets",
    "Cost is divided by the results that met their targets. With none, there is no cost per result.",
    "Lower the load until the targets hold, and measure again."};
inline constexpr Explanation over_budget{"plan.over-budget", "The cost is over the limit",
                                         "The cost is held against the limit that you gave.",
                                         "Raise the utilization, find a cheaper shape, or raise the limit."};
inline constexpr Explanation unsaturated{
    "plan.unsaturated", "The load test did not reach the server's capacity",
    "A server that keeps up shows the load that it was offered, and not what it can do. A result gives a capacity if "
    "its search found one, requests queued or fell behind, or concurrent requests missed a latency gate.",
    "Measure with `onpar load --find-capacity` and your gates, or give --throughput."};
inline constexpr Explanation doubtful_measurement{
    "plan.doubtful-measurement", "The measured result did not pass, or is of another shape",
    "A result that failed or stayed unknown may not show what healthy hardware sustains within its targets. No cost "
    "passes on an undecided result, or on one from another number of GPUs.",
    "Fix what that result found, and measure again."};

inline std::vector<Explanation> explanations() {
  return {does_not_fit, tight,      unknown_shape, context,     number_format,
          latency,      precision,  slow_links,    unchecked,   condition,
          unpriced,     no_results, over_budget,   unsaturated, doubtful_measurement};
}

}  // namespace onpar::plan::ids
