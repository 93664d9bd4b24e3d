#include "accept/explanations.h"

namespace onpar::accept {

Finding finding_of(const Explanation& explanation, Status status, std::string summary) {
  Finding finding{.id = std::string(explanation.id), .status = status, .summary = std::move(summary)};
  if (status < Status::pass) finding.fix = explanation.fix;
  return finding;
}

std::vector<Explanation> explanations() {
  return {node_lost,      not_run,        repeated,      required_check, container_differs, outlier,
          transport_seen, storage_target, restore_drill, workload_bar,   service_targets};
}

}  // namespace onpar::accept
