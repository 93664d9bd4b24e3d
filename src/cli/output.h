#pragma once

#include <string_view>

#include "base/json_fwd.h"
#include "cli/command.h"
#include "report/terminal.h"

namespace onpar::cli {

inline constexpr Flag json_flag{"--json", Takes::nothing, "", "Print the result document and nothing else"};
inline constexpr Flag output_flag{"-o", Takes::one, "FILE", "Also save the result document"};

/// Colour only on a terminal, and not under NO_COLOR.
report::TerminalStyle terminal_style();

/// Writes to standard output. A full disk is an error, never a silent pass.
Result<void> print(std::string_view text);

/// Saves the document if -o was given, refusing to replace one of its inputs.
Result<void> save(const Json& document, const Arguments& arguments);

ExitCode exit_code_of(const Json& document);

/// Prints the document as --json asks, saves it, and gives its verdict's exit code.
Result<ExitCode> deliver(const Json& document, report::TerminalView view, const Arguments& arguments);

}  // namespace onpar::cli
