#pragma once

#include <optional>
#include <string>

#include "accept/spec.h"

namespace onpar::accept {

struct ChildLaunch {
  Words command;        ///< The program, found on $PATH, then its arguments. No shell reads them.
  Variables variables;  ///< On top of our own. An empty value unsets one.
  std::string directory;
  int output = -1;  ///< For both of its streams.
};

/// A process in a group of its own, so that Ctrl-C reaches it only through us. It gets SIGTERM if we die.
class Child {
 public:
  static Result<Child> start(const ChildLaunch& launch);

  Child(Child&& other) noexcept : pid_(std::exchange(other.pid_, 0)), exit_code_(other.exit_code_) {}
  Child& operator=(Child&&) = delete;

  /// Kills it if it still runs, and leaves it behind if even that does not end it.
  ~Child();

  /// As a shell gives it, or nothing while it runs.
  std::optional<int> exit_code();
  void signal(int number);

 private:
  explicit Child(int pid) : pid_(pid) {}
  int pid_;
  std::optional<int> exit_code_;
};

/// The path of the running program.
std::string own_program();

}  // namespace onpar::accept
