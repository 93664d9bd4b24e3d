#include "result/finding.h"

#include <algorithm>
#include <array>
#include <tuple>

namespace onpar {

std::string_view name_of(Status status) {
  constexpr std::array<std::string_view, 5> names{"fail", "warn", "unknown", "pass", "not_applicable"};
  return names[static_cast<size_t>(status)];
}

void sort_findings(std::vector<Finding>& findings) {
  std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
    const double ms = finding.cost ? finding.cost->ms_per_step.value_or(0) : 0;
    const double percent = finding.cost ? finding.cost->percent.value_or(0) : 0;
    return std::tuple(finding.status, -finding.urgency, -ms, -percent);
  });
}

}  // namespace onpar
