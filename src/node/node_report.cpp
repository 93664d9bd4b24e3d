#include "node/node_report.h"

namespace onpar::node {

NodeReport report_on(const Snapshot& snapshot, const Site& site) {
  const Node node(snapshot, site);
  NodeReport report{.name = snapshot.name,
                    .platform = node.platform(),
                    .chip = node.chip() != nullptr ? node.chip()->name : "",
                    .taken_at = snapshot.taken_at,
                    .gpus = node.gpu_count,
                    .root_would_add = what_root_would_add(snapshot),
                    .results = judge(node, snapshot.name),
                    .traits = traits_of(node)};
  if (node.online_cpus) report.cpus = node.online_cpus->count();
  if (!node.online_cpus && !node.cpus.empty()) report.cpus = node.cpus.size();
  if (node.gpus.empty()) return report;
  const Facts& first = node.gpus.front().driver;
  if (report.chip.empty()) report.chip = *first.text("name");
  if (const Text cluster = first.phrase("fabric/cluster"); cluster->find_first_not_of("0-") != std::string_view::npos) {
    report.nvlink_cluster = *cluster;
    report.nvlink_clique = *first.text("fabric/clique");
  }
  return report;
}

}  // namespace onpar::node
