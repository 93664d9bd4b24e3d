#include "cli/commands.h"

namespace onpar::cli {

std::vector<Command> all_commands() {
  return {
      diagnose_command(),    audit_command(),        snapshot_command(),      record_command(),
      bench_command(),       load_command(),         tune_command(),          prove_command(),
      plan_command(),        accept_command(),       keygen_command(),        sign_command(),
      verify_command(),      report_command(),       diff_command(),          explain_command(),
      manual_command(),      collect_command(),      record_worker_command(), bench_worker_command(),
      tune_worker_command(), prove_worker_command(), accept_task_command(),
  };
}

}  // namespace onpar::cli
