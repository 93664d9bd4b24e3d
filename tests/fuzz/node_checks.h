#pragma once

#include <cstdlib>

#include "base/content.h"
#include "node/node_report.h"

namespace onpar::node {

/// Whatever was read, every rule answers, every alarm has a fix, and the snapshot can be saved and read again.
inline void check_snapshot(Snapshot snapshot) {
  if (!require_one_machine(snapshot)) return;
  const NodeReport report = report_on(snapshot, {});
  if (report.results.size() < all_rules().size()) std::abort();
  for (const CheckResult& result : report.results) {
    if (result.finding.status <= Status::warn && result.finding.fix.empty()) std::abort();
  }
  redact(snapshot);
  Result<Content> saved = Content::open(std::make_unique<MemorySource>(snapshot_bytes(snapshot)));
  if (!saved || !read_snapshot(*saved)) std::abort();
}

}  // namespace onpar::node
