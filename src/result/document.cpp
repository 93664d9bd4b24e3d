#include "result/document.h"

#include <algorithm>
#include <array>

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"

namespace onpar {
namespace {

constexpr int64_t max_document_bytes = 256 * mib;

Json cost_json(const std::optional<Cost>& cost) {
  if (!cost) return nullptr;
  Json json = Json::object();
  if (cost->ms_per_step) json["ms_per_step"] = rounded(*cost->ms_per_step, 4);
  if (cost->percent) json["percent"] = rounded(*cost->percent, 2);
  json["basis"] = cost->published_in.empty() ? "measured" : "published";
  if (!cost->published_in.empty()) json["source"] = cost->published_in;
  return json;
}

Json finding_json(const Finding& finding) {
  Json evidence = Json::array();
  for (const Evidence& item : finding.evidence) evidence.push_back({{"source", item.source}, {"text", item.text}});
  return {{"id", finding.id},           {"status", name_of(finding.status)}, {"subject", finding.subject},
          {"summary", finding.summary}, {"cost", cost_json(finding.cost)},   {"evidence", std::move(evidence)},
          {"fix", finding.fix}};
}

Json input_json(const Input& input) {
  Json json{{"name", input.name},
            {"kind", input.kind},
            {"skipped", input.skipped},
            {"truncated", input.truncated},
            {"reference", input.is_reference}};
  if (!input.note.empty()) json["note"] = input.note;
  return json;
}

}  // namespace

std::string_view program_version() { return ONPAR_VERSION; }

std::string_view name_of(Verdict verdict) {
  constexpr std::array<std::string_view, 3> names{"pass", "fail", "unknown"};
  return names[static_cast<size_t>(verdict)];
}

Verdict overall_verdict(Verdict answer, const std::vector<Finding>& findings) {
  return std::ranges::count(findings, Status::fail, &Finding::status) > 0 ? Verdict::fail : answer;
}

Json make_document(Outcome outcome, Json environment, Json figures) {
  sort_findings(outcome.findings);
  Json findings = Json::array();
  for (const Finding& finding : outcome.findings) findings.push_back(finding_json(finding));
  Json inputs = Json::array();
  for (const Input& input : outcome.inputs) inputs.push_back(input_json(input));

  return {{"schema", result_schema},
          {"onpar_version", program_version()},
          {"command", outcome.command},
          {"verdict", name_of(outcome.verdict)},
          {"summary", outcome.summary},
          {"findings", std::move(findings)},
          {"inputs", std::move(inputs)},
          {"environment", std::move(environment)},
          {outcome.command, std::move(figures)}};
}

bool looks_like_document(std::string_view head) {
  return trim(head).starts_with('{') && contains(head, R"("onpar.result/)");
}

Result<Json> read_document(ByteSource& source) {
  Json document = ONPAR_TRY(parse_json(ONPAR_TRY(read_all(source, max_document_bytes))));
  const std::string schema = text_at(document, "schema");
  if (schema == result_schema) return document;
  if (!schema.starts_with("onpar.result/")) return error("it is not a result that onpar saved");
  return error("its format is {}, and this onpar reads {}: use a newer onpar", shortened(schema, 40), result_schema);
}

}  // namespace onpar
