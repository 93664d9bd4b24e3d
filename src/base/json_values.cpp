#include "base/json_values.h"

#include "base/json.h"

namespace onpar {

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

std::vector<std::string> texts_in(const Json& array) {
  std::vector<std::string> texts;
  for (const Json& item : array) {
    if (item.is_string()) texts.push_back(item.get<std::string>());
  }
  return texts;
}

}  // namespace onpar
