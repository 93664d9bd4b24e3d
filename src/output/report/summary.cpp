#include "report/summary.h"

#include "base/text.h"
#include "certificate/saved_result.h"
#include "certificate/terms.h"
#include "report/block_content.h"
#include "report/generic_view.h"

namespace onpar::report {
namespace {

constexpr size_t most_causes = 3;
constexpr size_t most_terms = 40;

void describe_seal(const certificate::SavedResult& saved, Summary& summary) {
  if (!saved.seal) return;
  summary.seal = "C" + saved.note().substr(1) + ".";
  if (saved.seal->trust.standing == certificate::Standing::changed) summary.seal_status = Status::fail;
  if (!saved.is_verified()) return;
  summary.seal_status = Status::pass;
  summary.seal += fmt::format(" Signed {}. Origin: {}{}.", saved.seal->signed_at, saved.seal->origin,
                              saved.seal->host == "unknown" ? "" : ", on " + saved.seal->host);
}

Facts terms_and_versions(const Source& source) {
  const Document& document = source.saved->document;
  const std::vector<Term> terms = certificate::terms_of(document, source.type.terms);
  Facts facts;
  for (const Term& term : std::span(terms).first(std::min(terms.size(), most_terms)))
    facts.push_back({term.label, term.text});
  if (terms.size() > most_terms)
    facts.push_back({"More", fmt::format("{} more, which `onpar verify` lists.", terms.size() - most_terms)});
  std::vector<std::string> versions;
  for (const auto& [label, text] : certificate::versions_of(document.environment()))
    versions.push_back(fmt::format("{} {}", label, text));
  if (!document.environment().empty()) facts.push_back({"On", join(versions, "; ")});
  return facts;
}

/// It starts with the subject, unless it names it anyway.
std::string sentence_of(const Finding& finding) {
  const std::string& subject = finding.subject;
  const bool is_named = subject.empty() || subject == "run" || contains(finding.summary, subject + ",") ||
                        contains(finding.summary, subject + " ");
  return is_named ? finding.summary : fmt::format("{}: {}", shortened(subject, 160), finding.summary);
}

}  // namespace

Summary summarise(const Source& source, bool has_charts) {
  const Outcome& outcome = source.saved->document.outcome();
  Summary summary{.command = outcome.command,
                  .sentence = outcome.summary,
                  .seal = (outcome.date.empty() ? "" : fmt::format("Made on {}. ", shortened(outcome.date, 20))) +
                          source.unsigned_note,
                  .page = {.has_charts = has_charts},
                  .terms = terms_and_versions(source)};
  (source.type.view != nullptr ? source.type.view : generic_view)(source.saved->document, summary.page);
  summary.verdict = headline_verdict(summary.page.about ? *summary.page.about : outcome);
  describe_seal(*source.saved, summary);
  const Status last_shown = summary.verdict == "unknown" ? Status::unknown : Status::warn;
  for (size_t index = 0; index < outcome.findings.size() && !summary.page.says_what_to_do; ++index) {
    const Finding& finding = outcome.findings[index];
    if (finding.status > last_shown) continue;
    if (summary.causes.size() == most_causes) {
      ++summary.other_causes;
      continue;
    }
    summary.causes.push_back({index, finding.status, cost_text(finding), sentence_of(finding), finding.fix});
  }
  return summary;
}

}  // namespace onpar::report
