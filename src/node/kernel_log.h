#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace onpar::node {

/// Picks the events that rules read out of the kernel's log or Fabric Manager's, a line at a time.
/// Only their time, device and code are kept: the rest of a line names users' processes.
class LogEvents {
 public:
  void take(std::string_view line, int64_t number);

  /// Gives each event's key, its text, and the line where it last happened. A repeating event's text starts with its
  /// count.
  void for_each(const std::function<void(const std::string& key, const std::string& text, int64_t line)>& visit) const;

 private:
  struct Event {
    int64_t count = 0;
    int64_t line = 0;
    std::string text;
    bool is_counted = true;
  };

  void add(const std::string& key, std::string_view line, std::string_view what);
  void set(const std::string& key, std::string_view text);
  void take_xid(std::string_view line, std::string_view rest);
  void take_sxid(std::string_view line, std::string_view rest);
  void take_lost_gpu(std::string_view line);
  void take_fabric_manager(std::string_view line);

  std::map<std::string, Event> events_;
  int64_t number_ = 0;
  std::string named_gpu_;
};

}  // namespace onpar::node
