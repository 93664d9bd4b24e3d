#include "system/write_all.h"

#include <poll.h>

#include "system/descriptor.h"

namespace onpar {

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

}  // namespace onpar
