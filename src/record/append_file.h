#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "system/descriptor.h"

namespace onpar::record {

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
