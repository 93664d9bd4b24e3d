#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace onpar::test {

/// Writes a trace as the PyTorch profiler does. Times are in microseconds.
class KinetoText {
 public:
  /// `arguments` is the inside of the event's "args" object.
  KinetoText& event(std::string_view category, std::string_view name, double start, double duration,
                    std::string_view arguments = "");

  /// GPU work, with the call that launched it at `launched`.
  KinetoText& kernel(std::string_view name, double launched, double start, double duration, int stream = 7,
                     std::string_view arguments = "");
  KinetoText& copy(std::string_view name, double launched, double start, double duration, int stream = 7);

  KinetoText& step(int number, double start, double duration);

  /// Adds `"key": value` before the events.
  KinetoText& metadata(std::string_view entry);
  KinetoText& rank(int rank, int world_size);

  [[nodiscard]] std::string text() const;

 private:
  KinetoText& launch(std::string_view category, std::string_view name, double launched, double start, double duration,
                     std::string_view arguments);

  std::string metadata_;
  std::string events_;
  int64_t correlation_ = 0;
};

/// Marked steps of 10 ms, in which one kernel fills all but the last `idle_us`.
KinetoText plain_steps(int count, double idle_us = 0);

}  // namespace onpar::test
