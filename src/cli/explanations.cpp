#include "cli/explanations.h"

namespace onpar::cli {

std::vector<Explanation> all_explanations() { return {}; }

}  // namespace onpar::cli
