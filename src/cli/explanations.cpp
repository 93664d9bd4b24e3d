#include "cli/explanations.h"

#include <algorithm>

#include "certificate/verification.h"
#include "node/checks.h"
#ifdef HAS_diagnose_command
#include "diagnose/explanations.h"
#endif
#ifdef HAS_bench_command
#include "bench/explanations.h"
#endif
#ifdef HAS_load_command
#include "load/explanations.h"
#endif
#ifdef HAS_prove_command
#include "prove/explanations.h"
#endif
#ifdef HAS_plan_command
#include "plan/explanations.h"
#endif

namespace onpar::cli {

std::vector<Explanation> all_explanations() {
  const std::vector<std::vector<Explanation>> tables{
#ifdef HAS_diagnose_command
      diagnose::explanations(),
#endif
      node::audit_explanations(), certificate::explanations(),
#ifdef HAS_bench_command
      bench::explanations(),
#endif
#ifdef HAS_load_command
      load::explanations(),
#endif
#ifdef HAS_prove_command
      prove::explanations(),
#endif
#ifdef HAS_plan_command
      plan::explanations(),
#endif
  };
  std::vector<Explanation> all;
  for (const std::vector<Explanation>& table : tables) {
    for (const Explanation& each : table) {
      if (std::ranges::find(all, each.id, &Explanation::id) == all.end()) all.push_back(each);
    }
  }
  return all;
}

}  // namespace onpar::cli
