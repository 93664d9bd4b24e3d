#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fields.h"

namespace onpar {

/// In the order that findings are listed.
enum class Status { fail, warn, unknown, pass, not_applicable };
ONPAR_NAMES(Status, "fail", "warn", "unknown", "pass", "not_applicable")

/// What every command's pass needs, beyond a figure that meets its bar.
enum class Requirement {
  same_work,          ///< What was measured is what was asked about, and both sides of a comparison did the same work.
  positive_evidence,  ///< The thing in question was observed: the transport, the GPUs, a target, a job that ran on.
  complete_evidence,  ///< Nothing that the user gave was left out.
  enough_samples,     ///< There were enough steps, requests or repeats to decide.
};
ONPAR_NAMES(Requirement, "same_work", "positive_evidence", "complete_evidence", "enough_samples")

/// Measured on the user's own evidence, published with its source, or predicted by a model; never a blend.
struct Cost {
  enum class Basis { measured, published, modelled };

  std::optional<double> ms_per_step;
  std::optional<double> percent;
  Basis basis = Basis::measured;
  std::string published_in;

  ONPAR_FIELDS(ms_per_step | rounded_to(4) | if_set, percent | rounded_to(2) | if_set, basis | must_exist,
               published_in | as_key("source") | if_set)
};
ONPAR_NAMES(Cost::Basis, "measured", "published", "modelled")

/// Something that the user can find again in a file.
struct Evidence {
  std::string source;
  std::string text;

  ONPAR_FIELDS(source | must_exist, text | must_exist)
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
  std::optional<Requirement> unmet;           ///< Set if the finding forbids a pass without being a failure.
  std::optional<std::string> waived_because;  ///< The user's reason, if a waiver lowered the status.
  std::string variant;                        ///< Tells apart the cases of one id, as "loss" and "grad_norm".

  ONPAR_FIELDS(id | must_exist | described_as("onpar explain ID describes it."), status | must_exist,
               subject | must_exist | described_as("The rank, node, device or port at fault. May be empty."),
               summary | must_exist, cost | must_exist, evidence | must_exist, fix | must_exist,
               unmet | if_set | described_as("Present if the finding forbids a pass without being a failure."),
               waived_because | if_set, variant | if_set | described_as("Tells apart the cases of one id."))
};

/// Failures first, then warnings; within each the most urgent, then the costliest. Ties keep their order.
void sort_findings(std::vector<Finding>& findings);

/// "a, b and 3 more", or nothing.
std::string unknown_ids(const std::vector<Finding>& findings);

/// What `onpar explain` and the reference pages say about one finding id.
struct Explanation {
  std::string_view id;
  std::string_view title;   ///< One line: what the finding means.
  std::string_view detail;  ///< Why it matters, and how it is judged.
  std::string_view fix;
};

/// A finding with the explanation's id and, unless it passes or does not apply, its fix.
Finding make_finding(const Explanation& explanation, Status status, std::string summary);

/// An unknown finding that keeps the verdict from being a pass.
Finding unmet_finding(const Explanation& explanation, Requirement unmet, std::string summary);

}  // namespace onpar
