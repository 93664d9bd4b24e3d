#include "plan/train/job.h"

#include <algorithm>
#include <cmath>

namespace onpar::plan::train {

// clang-format off
const std::array<std::string_view, part::count> part_names{
    "GEMMs", "expert GEMMs", "expert tiles", "attention", "memory-bound kernels", "routing",
    "casts to narrow formats", "waiting for the host", "tensor parallelism", "context parallelism",
    "expert parallelism", "pipeline transfers", "optimizer", "data parallelism", "pipeline bubble"};
// clang-format on

double Cluster::nodes() const { return std::ceil(gpus / gpus_per_node); }

bool Job::stores_scores() const {
  return !has_flash_attention || (stack == Stack::transformers && model.habits.score_bytes > 0);
}

StateBytes state_bytes(const Job& job) {
  // The frozen weights are in 16 bits, and the adapters in FP32.
  if (job.lora_rank > 0) return {2 + 4 * job.trained_share, 4 * job.trained_share, 8 * job.trained_share};
  if (job.optimizer == Optimizer::adamw_bf16) return {2, 2, 4};
  // torchtitan keeps only the FP32 weights, and rounds them as it gathers each layer.
  if (job.stack == Stack::torchtitan) return {4, 4, 8};
  return {2, job.stack == Stack::megatron ? 4.0 : 2.0, 12};
}

std::vector<Stage> representative_stages(const Model& model, const Layout& layout) {
  const auto layers = static_cast<double>(model.layers.size());
  if (layout.pp == 1) return {{0, layers, true, true}};
  // Where the layers do not come out even, the stages with the head and the embedding are spared one.
  const double most = model.has_shape ? std::ceil(layers / layout.pp) : layers / layout.pp;
  const double spare = std::round(most * layout.pp - layers);
  std::vector<Stage> stages{{0, most - (spare >= 2 ? 1 : 0), true, false},
                            {layout.pp - 1, most - (spare >= 1 ? 1 : 0), false, true}};
  if (layout.pp > 2) stages.push_back({1, most, false, false});
  return stages;
}

double Holding::sharded(const Job& job, const Layout& layout) const {
  const double shards = std::min(layout.replicas(), job.most_shards);
  return (total() - experts) / shards + experts / std::min(layout.replicas() / layout.expert_shards(), job.most_shards);
}

}  // namespace onpar::plan::train
