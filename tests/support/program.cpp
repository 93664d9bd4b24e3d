#include "support/program.h"

#include "base/json.h"
#include "support/locations.h"
#include "support/results.h"

namespace onpar::test {
namespace {

void require_exit_code(const Finished& finished, int wanted) {
  if (finished.exit_code == wanted) return;
  throw std::runtime_error(fmt::format("exit code {}, not {}: {}", finished.exit_code, wanted, finished.errors));
}

}  // namespace

Finished run_onpar(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), program_path());
  return value_of(run_process({.command = std::move(arguments), .deadline = std::chrono::minutes(2)}));
}

Json result_of(std::vector<std::string> arguments) {
  arguments.emplace_back("--json");
  const Finished finished = run_onpar(std::move(arguments));
  Json document = value_of(about(finished.errors, parse_json(finished.output)));
  const std::string verdict = text_at(document, "verdict");
  require_exit_code(finished, verdict == "pass" ? 0 : verdict == "fail" ? 1 : 3);
  return document;
}

std::string refusal_of(std::vector<std::string> arguments) {
  const Finished finished = run_onpar(std::move(arguments));
  require_exit_code(finished, 2);
  return finished.errors;
}

std::vector<std::string> ids_with(const Json& document, std::string_view status) {
  std::vector<std::string> ids;
  for (const Json& finding : array_at(document, "findings")) {
    if (text_at(finding, "status") == status) ids.push_back(text_at(finding, "id"));
  }
  return ids;
}

const Json& finding_of(const Json& document, std::string_view id) {
  for (const Json& finding : array_at(document, "findings")) {
    if (text_at(finding, "id") == id) return finding;
  }
  throw std::runtime_error(fmt::format("no finding {} in {}", id, json_text(member(document, "findings"))));
}

}  // namespace onpar::test
