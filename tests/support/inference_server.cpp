#include "support/inference_server.h"

#include <array>
#include <stdexcept>

#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/text.h"

namespace onpar::test {
namespace {

constexpr int longest_wait_ms = 20'000;

/// Binds a free port of loopback, and gives its URL.
std::string bind_loopback(Descriptor& socket) {
  socket = Descriptor(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(socket.number(), generic, size) != 0 || getsockname(socket.number(), generic, &size) != 0) {
    throw std::runtime_error("cannot bind a port: " + system_reason());
  }
  return fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
}

bool read_more(int socket, std::string& bytes) {
  std::array<char, 16384> buffer{};
  pollfd readable{socket, POLLIN, 0};
  const ssize_t count = poll(&readable, 1, longest_wait_ms) == 1 ? recv(socket, buffer.data(), buffer.size(), 0) : 0;
  if (count > 0) bytes.append(buffer.data(), count);
  return count > 0;
}

std::optional<Received> read_request(int socket) {
  std::string bytes;
  while (!contains(bytes, "\r\n\r\n")) {
    if (!read_more(socket, bytes)) return std::nullopt;
  }
  Received request{.head = bytes.substr(0, bytes.find("\r\n\r\n") + 2), .body = std::string(*after(bytes, "\r\n\r\n"))};
  request.path = words(request.head).at(1);
  const std::string_view length = after(request.head, "Content-Length:").value_or("0");
  while (std::ssize(request.body) < parse_integer(words(length).at(0))) {
    if (!read_more(socket, request.body)) return std::nullopt;
  }
  return request;
}

}  // namespace

bool Exchange::write(std::string_view bytes) const {
  return send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
}

void Exchange::respond(int status, std::string_view text, std::string_view headers) const {
  write(fmt::format("HTTP/1.1 {} -\r\n{}Content-Length: {}\r\n\r\n{}", status, headers, text.size(), text));
}

bool Exchange::stream(std::string_view bytes) {
  constexpr std::string_view opening =
      "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n";
  return write(fmt::format("{}{:x}\r\n{}\r\n", std::exchange(is_streaming_, true) ? "" : opening, bytes.size(), bytes));
}

void Exchange::token(std::string_view text) {
  event(fmt::format(R"({{"choices":[{{"delta":{{"content":"{}"}}}}]}})", text));
}

void Exchange::finish(int input_tokens, int output_tokens) {
  event(R"({"choices":[{"delta":{},"finish_reason":"length"}]})");
  if (output_tokens > 0) {
    event(fmt::format(R"({{"choices":[],"usage":{{"prompt_tokens":{},"completion_tokens":{}}}}})", input_tokens,
                      output_tokens));
  }
  event("[DONE]");
  end_stream();
}

void Exchange::wait_until(double ms) const {
  std::this_thread::sleep_until(start_ + std::chrono::duration<double, std::milli>(ms));
}

void Exchange::stall() const {
  std::string ignored;
  read_more(socket_, ignored);
}

void Exchange::reset() {
  const linger abrupt{1, 0};
  setsockopt(socket_, SOL_SOCKET, SO_LINGER, &abrupt, sizeof(abrupt));
  close();
}

InferenceServer::InferenceServer(Handler on_post, Handler on_get)
    : on_post_(std::move(on_post)), on_get_(std::move(on_get)), url_(bind_loopback(listener_)) {
  listen(listener_.number(), SOMAXCONN);
  acceptor_ = std::jthread([this] {
    for (int socket = 0; (socket = accept4(listener_.number(), nullptr, nullptr, SOCK_CLOEXEC)) >= 0; ++connections_) {
      threads_.emplace_back([this, socket] { serve(socket); });
    }
  });
}

InferenceServer::~InferenceServer() { shutdown(listener_.number(), SHUT_RDWR); }

std::vector<Received> InferenceServer::posts() const {
  const std::scoped_lock lock(mutex_);
  return posts_;
}

void InferenceServer::serve(int socket) {
  const Descriptor owned(socket);
  const int yes = 1;
  setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof(yes));
  while (std::optional<Received> request = read_request(socket)) {
    Exchange exchange(*std::move(request), socket);
    if (exchange.head.starts_with("POST")) {
      const std::scoped_lock lock(mutex_);
      exchange.number = static_cast<int>(posts_.size());
      posts_.push_back(static_cast<const Received&>(exchange));
    }
    if (exchange.number >= 0) {
      on_post_(exchange);
    } else if (exchange.path.starts_with("/v1/models")) {
      exchange.respond(200, R"({"data":[{"id":"m"}]})");
    } else {
      on_get_(exchange);
    }
    if (exchange.is_closed()) return;
  }
}

DeafPort::DeafPort() : url_(bind_loopback(socket_)) {}

}  // namespace onpar::test
