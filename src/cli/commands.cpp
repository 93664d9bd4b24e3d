#include "cli/commands.h"

namespace onpar::cli {

std::vector<Command> all_commands() {
  return {
#ifdef HAS_diagnose_command
      diagnose_command(),
#endif
      audit_command(),         snapshot_command(),
#ifdef HAS_record_command
      record_command(),
#endif
#ifdef HAS_bench_command
      bench_command(),
#endif
#ifdef HAS_load_command
      load_command(),
#endif
#ifdef HAS_prove_command
      prove_command(),
#endif
#ifdef HAS_plan_command
      plan_command(),
#endif
#ifdef HAS_keygen_command
      keygen_command(),
#endif
#ifdef HAS_sign_command
      sign_command(),
#endif
#ifdef HAS_verify_command
      verify_command(),
#endif
#ifdef HAS_report_command
      report_command(),
#endif
      explain_command(),       collect_command(),
#ifdef HAS_record_command
      record_worker_command(),
#endif
#ifdef HAS_bench_worker_command
      bench_worker_command(),
#endif
#ifdef HAS_prove_worker_command
      prove_worker_command(),
#endif
  };
}

}  // namespace onpar::cli
