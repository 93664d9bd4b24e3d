#pragma once

#include <string_view>

#include "system/descriptor.h"

namespace onpar {

/// Held by one process of the node until the descriptor is closed, however that process ends. Unlike a lock file, it
/// needs nothing of a file system. If it is empty, errno says why.
Descriptor claim_on_node(std::string_view name);

}  // namespace onpar
