#include "record/append_file.h"

#include <fcntl.h>

#include "system/write_all.h"

namespace onpar::record {

Result<void> AppendFile::append(std::string_view bytes) {
  if (bytes.empty()) return {};
  if (!file_) file_ = Descriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!file_) return error("{}", system_reason());
  return write_all(file_.number(), bytes);
}

}  // namespace onpar::record
