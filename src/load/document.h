#pragma once

#include <string>

#include "base/json_fwd.h"
#include "load/run.h"

namespace onpar::load {

Json load_document(const Run& run, const Options& options, const Reference* reference);

/// A line of JSON for each request of each stage.
std::string records_text(const Run& run, const Options& options);

}  // namespace onpar::load
