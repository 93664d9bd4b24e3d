#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace onpar {

/// In the order that findings are listed.
enum class Status { fail, warn, unknown, pass, not_applicable };

std::string_view name_of(Status status);

/// Measured on the user's own evidence, or published with its source; never a blend.
struct Cost {
  std::optional<double> ms_per_step;
  std::optional<double> percent;
  std::string published_in;  ///< Empty for a measured cost.
};

/// Something that the user can find again in a file.
struct Evidence {
  std::string source;
  std::string text;
};

struct Finding {
  std::string id;
  Status status = Status::unknown;
  std::string subject;  ///< The rank, node, device or port at fault.
  std::string summary;
  std::optional<Cost> cost;
  std::vector<Evidence> evidence;
  std::string fix;
  int urgency = 0;  ///< Orders findings of one status ahead of their cost: wrong data outranks any lost time.
};

/// Failures first, then warnings; within each the most urgent, then the costliest. Ties keep their order.
void sort_findings(std::vector<Finding>& findings);

/// What `onpar explain` and the reference pages say about one finding id.
struct Explanation {
  std::string_view id;
  std::string_view title;   ///< One line: what the finding means.
  std::string_view detail;  ///< Why it matters, and how it is judged.
  std::string_view fix;
};

}  // namespace onpar
