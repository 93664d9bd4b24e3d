#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "node/rule.h"

namespace onpar::node {

inline constexpr std::string_view parity_id = "parity.differs";

/// Every rule, by layer.
std::span<const Rule> all_rules();

/// "firmware", as the result document has it.
std::string_view name_of(Layer layer);

/// The rules' ids and parity.differs.
std::vector<Explanation> audit_explanations();

/// An error with the likeliest id if no check has this one.
Result<void> require_known_check(std::string_view id);

/// docs/checks.md.
std::string checks_reference();

/// One check's answer for the subjects of one node that share it.
struct CheckResult {
  Finding finding;
  std::vector<Remedy> remedies;
  bool is_waived = false;
};

/// Runs every rule. A check that is unknown for any subject is not also listed as passed.
std::vector<CheckResult> judge(const Node& node, std::string_view node_name);

/// Applies the site's waivers to a failure or a warning.
void apply_waivers(const Site& site, std::string_view node_name, CheckResult& result);

}  // namespace onpar::node
