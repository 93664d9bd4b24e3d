#pragma once

#include "load/driver.h"

namespace onpar::load {

/// The size and timing of one stage, with the defaults for whatever the user left open. Its `request` is not set.
/// `connections` is how many this process can hold.
Schedule schedule_for(const Options& options, Level level, int64_t stage, int64_t connections);

Schedule warm_up_schedule(const Options& options);

}  // namespace onpar::load
