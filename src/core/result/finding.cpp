#include "result/finding.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "base/text.h"

namespace onpar {

std::string unknown_ids(const std::vector<Finding>& findings) {
  std::vector<std::string> ids;
  for (const Finding& finding : findings) {
    if (finding.status == Status::unknown && std::ranges::count(ids, finding.id) == 0) ids.push_back(finding.id);
  }
  return listed(ids, 3);
}

Finding make_finding(const Explanation& explanation, Status status, std::string summary) {
  const bool needs_fix = status != Status::pass && status != Status::not_applicable;
  return {.id = std::string(explanation.id),
          .status = status,
          .summary = std::move(summary),
          .fix = std::string(needs_fix ? explanation.fix : "")};
}

Finding unmet_finding(const Explanation& explanation, Requirement unmet, std::string summary) {
  Finding finding = make_finding(explanation, Status::unknown, std::move(summary));
  finding.unmet = unmet;
  return finding;
}

void sort_findings(std::vector<Finding>& findings) {
  std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
    const double ms = finding.cost ? finding.cost->ms_per_step.value_or(0) : 0;
    const double percent = finding.cost ? finding.cost->percent.value_or(0) : 0;
    return std::tuple(finding.status, -finding.urgency, -ms, -percent);
  });
}

}  // namespace onpar
