#include "cli/explanations.h"

#include "node/checks.h"

namespace onpar::cli {

std::vector<Explanation> all_explanations() { return node::audit_explanations(); }

}  // namespace onpar::cli
