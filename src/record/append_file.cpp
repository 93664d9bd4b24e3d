#include "record/append_file.h"

#include <fcntl.h>
#include <poll.h>

namespace onpar::record {

Result<void> write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN) {
      pollfd room{descriptor, POLLOUT, 0};
      poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return error("{}", system_reason());
    }
  }
  return {};
}

Result<void> AppendFile::append(std::string_view bytes) {
  if (bytes.empty()) return {};
  if (!file_) file_ = Descriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!file_) return error("{}", system_reason());
  return write_all(file_.number(), bytes);
}

}  // namespace onpar::record
