#include "base/utf8.h"

#include <string>

#include "base/text.h"

namespace onpar {

Result<void> require_utf8(std::string_view text) {
  std::string mended(text);
  replace_broken_utf8(mended);
  if (mended == text && text.find('\0') == std::string_view::npos) return {};
  return error("it is not UTF-8 text: save it as UTF-8");
}

}  // namespace onpar
