#pragma once

#include <string>

#include "base/json_fwd.h"
#include "report/page.h"

namespace onpar::report {

/// A diff judges nothing, so it is shown without a verdict. Past `most_figures`, the smallest changes are left out.
std::string diff_text(const Json& document, TerminalStyle style, size_t most_figures);

}  // namespace onpar::report
