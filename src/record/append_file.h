#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "system/descriptor.h"

namespace onpar::record {

/// Writes everything, waiting if the other end is slow. The error is the system's reason.
Result<void> write_all(int descriptor, std::string_view bytes);

/// A file that is made when it first has something to hold.
class AppendFile {
 public:
  explicit AppendFile(std::string path) : path_(std::move(path)) {}
  Result<void> append(std::string_view bytes);

 private:
  std::string path_;
  Descriptor file_;
};

}  // namespace onpar::record
