#pragma once

#include <vector>

#include "cli/command.h"

namespace onpar::cli {

Command audit_command();
Command collect_command();
Command explain_command();
Command snapshot_command();

/// In the order that help lists them.
inline std::vector<Command> all_commands() {
  return {audit_command(), snapshot_command(), explain_command(), collect_command()};
}

}  // namespace onpar::cli
