#pragma once

#include <string>
#include <string_view>

#include "delivery/command.h"
#include "tune/figures.h"
#include "tune/history.h"

// What the subcommands of tune share.
namespace onpar::tune {

void view(const Report<Figures>& result, report::Page& page);

cli::Command tune_job_command();
cli::Command tune_serve_command();
cli::Command tune_nccl_command();

/// A length of time above zero, in seconds.
Result<double> parse_limit(std::string_view text);

Result<Tier> parse_tier(std::string_view text);

inline constexpr cli::Flag root_flag{"--root", cli::Takes::one, "DIR",
                                     "Where the host's / is mounted, from inside a container"};
inline constexpr cli::Flag memory_flag{"--memory", cli::Takes::one, "FILE",
                                       "The memory of fixes (~/.local/share/onpar/fixes.db)"};

inline constexpr cli::Flag folder_sign_flag{"--sign", cli::Takes::one, "KEY",
                                            "Also save the result signed with this private key, as certificate.json"};

Result<TuningHistory> open_memory(const cli::Arguments& arguments);

/// Refuses a --sign that cannot work, so that no search is made in vain.
Result<void> check_tuning_key(const cli::Arguments& arguments);

/// Saves FOLDER/result.json, and the certificate if one was asked for, unless the folder is empty, prints the result,
/// and gives its exit code.
Result<cli::ExitCode> deliver_tuning(const Report<Figures>& result, const std::string& folder,
                                     const cli::Arguments& arguments);

}  // namespace onpar::tune
