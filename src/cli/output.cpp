#include "cli/output.h"

#include <algorithm>
#include <cstdio>

#include "base/json.h"
#include "result/document.h"
#include "system/descriptor.h"
#include "system/environment.h"
#include "system/files.h"

namespace onpar::cli {

report::TerminalStyle terminal_style() {
  const std::optional<int> columns = terminal_columns();
  if (!columns) return {};
  return {.columns = static_cast<size_t>(std::min(*columns, 120)),
          .colour = !environment_variable("NO_COLOR") && environment_variable("TERM") != "dumb"};
}

Result<void> print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return {};
  return error("cannot write to standard output: {}", system_reason());
}

Result<void> save(const Json& document, const Arguments& arguments) {
  const std::optional<std::string> path = arguments.value(output_flag.name);
  if (!path) return {};
  for (const Json& input : array_at(document, "inputs")) {
    if (text_at(input, "kind") != Input::ignored && is_same_file(*path, text_at(input, "name"))) {
      return error("{}: it is one of the inputs, so the result was not saved over it", *path);
    }
  }
  return write_file(*path, json_text(document));
}

ExitCode exit_code_of(const Json& document) {
  const std::string verdict = text_at(document, "verdict");
  if (verdict == name_of(Verdict::pass)) return ExitCode::pass;
  return verdict == name_of(Verdict::fail) ? ExitCode::fail : ExitCode::unknown;
}

Result<ExitCode> deliver(const Json& document, report::TerminalView view, const Arguments& arguments) {
  // Saved first, in case a closed pipe ends the program; printed even if that failed, so that nothing is lost.
  const Result<void> saved = save(document, arguments);
  const bool as_json = arguments.has(json_flag.name);
  ONPAR_TRY(print(as_json ? json_text(document) : report::terminal_text(document, view, terminal_style())));
  ONPAR_TRY(saved);
  return exit_code_of(document);
}

}  // namespace onpar::cli
