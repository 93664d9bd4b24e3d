#pragma once

#include "base/json_fwd.h"
#include "report/page.h"

namespace onpar::report {

void tune_view(Page& page, const Json& document);

}  // namespace onpar::report
