#pragma once

#include <vector>

#include "cli/command.h"

namespace onpar::cli {

Command accept_command();
Command audit_command();
Command bench_command();
Command diagnose_command();
Command diff_command();
Command explain_command();
Command keygen_command();
Command load_command();
Command manual_command();
Command plan_command();
Command prove_command();
Command record_command();
Command report_command();
Command sign_command();
Command snapshot_command();
Command tune_command();
Command verify_command();

// Run by onpar itself, in child processes.
Command accept_task_command();
Command bench_worker_command();
Command collect_command();
Command prove_worker_command();
Command record_worker_command();
Command tune_worker_command();

/// In the order that help lists them.
std::vector<Command> all_commands();

}  // namespace onpar::cli
