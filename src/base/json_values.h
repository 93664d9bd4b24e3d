#pragma once

#include <string>
#include <vector>

#include "base/json_fwd.h"

namespace onpar {

/// Null for empty text, which documents never hold in place of "not known".
Json text_or_null(const std::string& text);

/// The strings of an array that came from a file. Whatever else it holds is left out.
std::vector<std::string> texts_in(const Json& array);

}  // namespace onpar
