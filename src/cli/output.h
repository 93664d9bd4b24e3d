#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "cli/command.h"
#include "report/terminal.h"

namespace onpar::cli {

inline constexpr Flag json_flag{"--json", Takes::nothing, "", "Print the result document and nothing else"};
inline constexpr Flag output_flag{"-o", Takes::one, "FILE", "Also save the result document"};
inline constexpr Flag sign_flag{"--sign", Takes::one, "KEY",
                                "Sign the result with this private key, and save the certificate to -o"};

/// For a command that reads saved results. certificate::load_trusted_keys() takes its values.
inline constexpr Flag trust_flag{"--key", Takes::one_each_time, "PUB", "Verify certificates against this public key"};

/// Colour only on a terminal, and not under NO_COLOR.
report::TerminalStyle terminal_style();

/// Writes to standard output. A full disk is an error, never a silent pass.
Result<void> print(std::string_view text);

/// Refuses a --sign that cannot work, so that no measurement is made in vain.
Result<void> check_signing(const Arguments& arguments);

/// Writes the file, unless it is one of the others or a private key.
Result<void> write_apart_from(const std::vector<std::string>& others, const std::string& path, std::string_view bytes);

/// Saves the document if -o was given, as a certificate if --sign was too. It refuses to replace an input or the key.
/// The certificate also binds every file in the folder `pack`, if there is one.
Result<void> save(const Json& document, const Arguments& arguments, const std::string& pack = {});

ExitCode exit_code_of(const Json& document);

/// Prints the document as --json asks, saves it, and gives its verdict's exit code.
Result<ExitCode> deliver(const Json& document, report::TerminalView view, const Arguments& arguments);

}  // namespace onpar::cli
