#pragma once

#include <optional>

#include "diagnose/request.h"
#include "diagnose/side.h"

namespace onpar::diagnose {

struct Sides {
  Side run;
  std::optional<Side> reference;
};

/// Reads every file of both sides, in parallel. A file that was named and cannot be used is an error.
Result<Sides> gather(const Request& request);

}  // namespace onpar::diagnose
