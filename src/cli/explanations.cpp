#include "cli/explanations.h"

#include <algorithm>

#include "accept/explanations.h"
#include "bench/explanations.h"
#include "certificate/verification.h"
#include "diagnose/explanations.h"
#include "load/explanations.h"
#include "node/checks.h"
#include "plan/explanations.h"
#include "prove/explanations.h"
#include "tune/explanations.h"

namespace onpar::cli {

std::vector<Explanation> all_explanations() {
  const std::vector<std::vector<Explanation>> tables{
      diagnose::explanations(), node::audit_explanations(), certificate::explanations(),
      bench::explanations(),    load::explanations(),       plan::explanations(),
      tune::explanations(),     prove::explanations(),      accept::explanations(),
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
