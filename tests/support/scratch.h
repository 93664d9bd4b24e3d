#pragma once

#include <string>
#include <string_view>

#include "system/files.h"

namespace onpar::test {

/// A folder that lasts as long as the test.
class Scratch {
 public:
  Scratch();

  [[nodiscard]] const std::string& path() const { return folder_.path(); }
  [[nodiscard]] std::string file(std::string_view name) const { return folder_.file(name); }

  /// Writes a file, and any folders above it, and returns its path.
  std::string write(std::string_view name, std::string_view bytes) const;

 private:
  TemporaryFolder folder_;
};

/// What a file holds, inflated if it is gzipped.
std::string content_of(const std::string& path);

}  // namespace onpar::test
