#include "result/document.h"

#include <algorithm>
#include <array>

#include <fmt/chrono.h>

#include "base/json.h"
#include "base/schema.h"
#include "base/text.h"
#include "base/units.h"

namespace onpar {
namespace {

constexpr int64_t max_document_bytes = 256 * mib;

struct ResultHead {
  std::string schema{result_schema};
  std::string onpar_version{program_version()};
  std::optional<bool> has_bar;
  Outcome outcome;
  Environment environment;

  ONPAR_FIELDS(schema | must_exist, onpar_version | must_exist,
               outcome.command | as_key("command") | must_exist | described_as("Its figures are under this key."),
               outcome.date | as_key("date") | if_set | described_as("The day on which it was made, in UTC."),
               outcome.currency | as_key("currency") | if_set | described_as("Of every amount of money in it."),
               outcome.verdict | as_key("verdict") | must_exist | described_as("Exit codes 0, 1 and 3."),
               has_bar | if_set | described_as("False if nothing was held against a bar, so that a pass means done."),
               outcome.summary | as_key("summary") | must_exist,
               outcome.findings | as_key("findings") | must_exist |
                   described_as("Failures first, the costliest first."),
               outcome.inputs | as_key("inputs") | must_exist, environment | must_exist | null_if_empty)
};

}  // namespace

std::string_view program_version() { return ONPAR_VERSION; }

Verdict overall_verdict(Verdict answer, const std::vector<Finding>& findings, const std::vector<Input>& inputs) {
  if (std::ranges::count(findings, Status::fail, &Finding::status) > 0) return Verdict::fail;
  return answer == Verdict::pass && why_no_pass(findings, inputs) ? Verdict::unknown : answer;
}

std::optional<std::string> why_no_pass(const std::vector<Finding>& findings, const std::vector<Input>& inputs) {
  auto finding = std::ranges::find(findings, Status::fail, &Finding::status);
  if (finding == findings.end())
    finding = std::ranges::find_if(findings, [](const Finding& it) { return it.unmet.has_value(); });
  if (finding != findings.end()) return finding->summary;
  const auto input = std::ranges::find_if(inputs, &Input::left_out);
  if (input == inputs.end()) return std::nullopt;
  return fmt::format("{} was not judged in full: {}.", input->name, input->note);
}

Outcome settled(Outcome outcome) {
  const std::optional<std::string> objection = why_no_pass(outcome.findings, outcome.inputs);
  if (outcome.verdict == Verdict::pass && objection) {
    outcome.verdict = overall_verdict(outcome.verdict, outcome.findings, outcome.inputs);
    outcome.summary = fmt::format("{} Apart from that: {}", *objection, outcome.summary);
  }
  sort_findings(outcome.findings);
  return outcome;
}

Document::Document(Outcome outcome, Environment environment, const ValueType& type, const void* figures) {
  ResultHead head{.outcome = settled(std::move(outcome)), .environment = std::move(environment)};
  if (head.outcome.date.empty()) head.outcome.date = fmt::format("{:%F}", fmt::gmtime(std::time(nullptr)));
  if (!head.outcome.has_bar) head.has_bar = false;
  Json json;
  detail::write_json(value_type<ResultHead>(), &head, json);
  detail::write_json(type, figures, json[head.outcome.command]);
  // Read back, so that a fresh result and a saved one are shown alike.
  *this = Document(std::move(json));
}

Document::Document(Json stored) : json_(std::make_shared<const Json>(std::move(stored))) {
  ResultHead head;
  detail::read_json(value_type<ResultHead>(), &head, *json_);
  outcome_ = std::move(head.outcome);
  outcome_.has_bar = head.has_bar.value_or(true);
  environment_ = std::move(head.environment);
  for (Finding& finding : outcome_.findings) {
    // Release 0.1.0 stored a waiver in the summary alone.
    if (!finding.waived_because && finding.summary.starts_with("Waived")) finding.waived_because = "";
  }
}

void Document::read_figures(const ValueType& type, void* figures) const {
  detail::read_json(type, figures, member(*json_, outcome_.command));
}

std::string Document::text() const { return json_text(*json_); }

std::string result_json_schema(const OrderedMap<void (*)(const ValueType::Fill&)>& figures_by_command) {
  Json schema{
      {"$schema", "https://json-schema.org/draft/2020-12/schema"},
      {"$id", "urn:onpar:result:1"},
      {"title", "An onpar result"},
      {"description", "Units are in the key names, and what is not known is null. Later releases may add keys."}};
  Json definitions = Json::object();
  ResultHead head;
  schema_of(value_type<ResultHead>(), &head, definitions);
  schema.update(definitions["ResultHead"]);
  definitions.erase("ResultHead");
  schema["properties"]["schema"] = {{"const", result_schema}};
  for (const auto& entry : figures_by_command) {
    const std::string& command = entry.first;
    entry.second([&](const ValueType& type, void* figures) {
      schema["properties"][command] = schema_of(type, figures, definitions);
      return true;
    });
    schema["allOf"].push_back(
        {{"if", {{"properties", {{"command", {{"const", command}}}}}}}, {"then", {{"required", {command}}}}});
  }
  schema["$defs"] = std::move(definitions);
  return json_text(schema);
}

bool looks_like_document(std::string_view head) {
  return trim(head).starts_with('{') && contains(head, R"("onpar.result/)");
}

Result<Document> read_document(ByteSource& source) {
  Json document = ONPAR_TRY(parse_json(ONPAR_TRY(read_all(source, max_document_bytes))));
  const std::string schema = text_at(document, "schema");
  if (schema == result_schema) return Document(std::move(document));
  if (!schema.starts_with("onpar.result/")) return error("it is not a result that onpar saved");
  return error("its format is {}, and this onpar reads {}: use a newer onpar", shortened(schema, 40), result_schema);
}

}  // namespace onpar
