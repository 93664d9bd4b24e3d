#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "system/descriptor.h"

namespace onpar::test {

struct Received {
  std::string path;
  std::string head;
  std::string body;
  int number = -1;  ///< Among the POSTs, from 0. A GET has none.
};

/// The server's side of one request. Writes to a client that has gone do nothing.
class Exchange : public Received {
 public:
  Exchange(Received received, int socket) : Received(std::move(received)), socket_(socket) {}

  bool write(std::string_view bytes) const;
  void respond(int status, std::string_view text, std::string_view headers = "") const;

  /// Starts a chunked event stream, unless that has been done, and sends a piece of it.
  bool stream(std::string_view bytes);
  void event(std::string_view data) { stream("data: " + std::string(data) + "\n\n"); }
  void token(std::string_view text);

  /// The finish_reason, the usage unless `output_tokens` is 0, "[DONE]" and the end of the body.
  void finish(int input_tokens, int output_tokens);
  void end_stream() { stream(""); }

  /// Waits until that long after the request came.
  void wait_until(double ms) const;

  /// Waits for the client to give up, for a bounded time.
  void stall() const;

  void close() { is_closed_ = true; }
  void reset();
  [[nodiscard]] bool is_closed() const { return is_closed_; }

 private:
  int socket_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  bool is_streaming_ = false;
  bool is_closed_ = false;
};

/// An HTTP/1.1 server on loopback, with a thread for each connection. It lists one model, "m".
class InferenceServer {
 public:
  using Handler = std::function<void(Exchange&)>;

  /// `on_get` has every GET but that of the models.
  explicit InferenceServer(Handler on_post, Handler on_get = [](Exchange& exchange) { exchange.respond(404, ""); });
  ~InferenceServer();

  [[nodiscard]] const std::string& url() const { return url_; }
  [[nodiscard]] std::vector<Received> posts() const;
  [[nodiscard]] int connections() const { return connections_; }

 private:
  void serve(int socket);

  Handler on_post_;
  Handler on_get_;
  Descriptor listener_;
  std::string url_;
  mutable std::mutex mutex_;
  std::vector<Received> posts_;
  std::atomic<int> connections_ = 0;
  std::list<std::jthread> threads_;
  std::jthread acceptor_;
};

/// A loopback port that is held, and on which nothing listens.
class DeafPort {
 public:
  DeafPort();
  [[nodiscard]] const std::string& url() const { return url_; }

 private:
  Descriptor socket_;
  std::string url_;
};

}  // namespace onpar::test
