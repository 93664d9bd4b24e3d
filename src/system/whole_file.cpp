#include "system/whole_file.h"

#include "system/files.h"

namespace onpar {

Result<std::string> read_whole_file(const std::string& path, int64_t limit) {
  Content content = ONPAR_TRY(open_content(path));
  std::string text = ONPAR_TRY(read_all(content, limit));
  if (content.truncated()) return error("it is cut short");
  return text;
}

}  // namespace onpar
