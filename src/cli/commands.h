#pragma once

#include <vector>

#include "cli/command.h"

namespace onpar::cli {

Command explain_command();

/// In the order that help lists them.
inline std::vector<Command> all_commands() { return {explain_command()}; }

}  // namespace onpar::cli
