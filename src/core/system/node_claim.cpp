#include "system/node_claim.h"

#include <sys/socket.h>
#include <sys/un.h>

namespace onpar {

Descriptor claim_on_node(std::string_view name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  Descriptor claim(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  return bind(claim.number(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 ? std::move(claim)
                                                                                          : Descriptor();
}

}  // namespace onpar
