#include "certificate/terms.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/text.h"
#include "certificate/statement.h"

namespace onpar::certificate {
namespace {

constexpr std::string_view second_try = "accept.repeated";

/// A trace gives CUDA's version in CUDA's own numbering: 12080 is 12.8.
std::string readable_version(std::string_view label, const std::string& text) {
  const int64_t code = label.starts_with("cuda") ? parse_integer(text).value_or(0) : 0;
  return code >= 1000 ? fmt::format("{}.{}", code / 1000, code % 1000 / 10) : text;
}

std::string described(const Finding& finding) {
  return fmt::format("{}{}. {}", finding.id, finding.subject.empty() ? "" : " on " + finding.subject, finding.summary);
}

void add_findings(const std::vector<Finding>& findings, std::vector<Term>& terms) {
  std::vector<std::string> open;
  for (const Finding& finding : findings) {
    if (finding.waived_because) terms.push_back({"Waiver", described(finding)});
    if (finding.id == second_try)
      terms.push_back({"Second try", fmt::format("{}. {}", finding.subject, finding.summary)});
    if (finding.status == Status::unknown && std::ranges::count(open, finding.id) == 0) open.push_back(finding.id);
  }
  if (open.empty()) return;
  terms.push_back(
      {"Unknown", fmt::format("{} could not run, and {} not passed: {}.", counted(std::ssize(open), "check"),
                              open.size() == 1 ? "has" : "have", listed(open, 24))});
}

void add_inputs(const std::vector<Input>& inputs, std::vector<Term>& terms) {
  std::vector<std::string> partial;
  for (const auto& [name, kind, skipped, truncated, is_reference, note, left_out] : inputs) {
    if (truncated || skipped > 0) partial.push_back(name);
    if (left_out) terms.push_back({"Left out", fmt::format("{}: {}.", name, note)});
    if (kind == "expectations") terms.push_back({"Typed in", fmt::format("Expected values, in {}.", name)});
    if (is_reference && (kind.ends_with("result") || kind == "certificate"))
      terms.push_back({"Reference", fmt::format("{}: {}.", name, note.empty() ? "a saved result, unsigned" : note)});
  }
  if (!partial.empty()) terms.push_back({"Read in part", listed(partial) + "."});
}

}  // namespace

std::vector<Term> terms_of(const Document& result, CommandTerms command_terms) {
  const Outcome& outcome = result.outcome();
  std::vector<Term> terms = command_terms != nullptr ? command_terms(result) : std::vector<Term>();
  if (!outcome.has_bar && std::ranges::count(terms, "Bar", &Term::label) == 0)
    terms.insert(terms.begin(), {"Bar", "None: no target was set."});
  add_findings(outcome.findings, terms);
  add_inputs(outcome.inputs, terms);
  return terms;
}

std::vector<Term> warnings_of(const std::vector<Finding>& findings) {
  struct Alike {
    const Finding* first;
    std::vector<std::string> other_subjects;
  };
  std::vector<Alike> groups;
  std::map<std::tuple<Status, std::string, std::string>, size_t> places;
  for (const Finding& finding : findings) {
    const bool bears = finding.status == Status::fail || finding.status == Status::warn || finding.unmet;
    if (!bears || finding.waived_because || finding.id == second_try) continue;  // Those two are terms.
    // A fleet has one check's warning on many nodes. Findings with no subject each say something else.
    const auto [place, is_new] =
        places.try_emplace({finding.status, finding.id, finding.subject.empty() ? finding.summary : ""}, groups.size());
    if (is_new) groups.push_back({&finding, {}});
    if (!is_new && !finding.subject.empty()) groups[place->second].other_subjects.push_back(finding.subject);
  }
  std::vector<Term> terms;
  terms.reserve(groups.size());
  for (const auto& [first, others] : groups) {
    terms.push_back({first->status == Status::fail ? "Failure"
                     : first->unmet                ? "Undecided"
                                                   : "Warning",
                     described(*first) + (others.empty() ? "" : fmt::format(" Also on {}.", listed(others)))});
  }
  return terms;
}

std::vector<Term> versions_of(const Environment& environment) {
  std::vector<Term> versions{{"chip", std::string(unknown)}, {"driver", std::string(unknown)}};
  for (const auto& [label, text] : environment) {
    Term& version = label == "chip" ? versions[0] : label == "driver" ? versions[1] : versions.emplace_back();
    version = {label, text.empty() ? std::string(unknown) : readable_version(label, text)};
  }
  return versions;
}

}  // namespace onpar::certificate
