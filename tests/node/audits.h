#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <gmock/gmock.h>

#include "node/node_report.h"
#include "support/machines.h"

namespace onpar::test {

node::Snapshot snapshot_of(const Machine& machine);

/// Saved tool output, as one node.
node::Snapshot snapshot_of_text(std::string text);

/// The one node that a file or folder holds.
node::Snapshot snapshot_at(const std::string& path);

/// One node's findings, in the order that users see.
class Audit {
 public:
  explicit Audit(const node::Snapshot& snapshot, const node::Site& site = {});
  explicit Audit(const Machine& machine, const node::Site& site = {}) : Audit(snapshot_of(machine), site) {}

  /// The check's worst finding.
  [[nodiscard]] const Finding& operator[](std::string_view id) const;
  [[nodiscard]] std::string status(std::string_view id) const { return std::string(name_of((*this)[id].status)); }

  /// The ids that fail or warn, each once.
  [[nodiscard]] std::vector<std::string> alarms() const;

  /// "ID STATUS SUBJECT: SUMMARY" for every finding.
  [[nodiscard]] std::vector<std::string> lines() const;

  node::NodeReport report;
  std::vector<Finding> findings;
};

/// The text must be there.
std::string replaced(const std::string& text, std::string_view from, std::string_view to, bool everywhere = true);

}  // namespace onpar::test
