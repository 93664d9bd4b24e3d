#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

namespace re2 {
class RE2;
}

namespace onpar::record {

/// Jobs print their arguments and their environment, so the saved output is masked.
class Secrets {
 public:
  /// Takes the values whose names speak of a secret, and any that looks random. `environment` holds NAME=VALUE.
  Secrets(std::span<const std::string> environment, std::span<const std::string> command);

  /// Replaces those values, and whatever has the form of a well-known token, with "[secret]".
  void mask(std::string& line) const;

 private:
  void consider(std::string_view name, std::string_view value);

  std::vector<std::string> values_;
  std::shared_ptr<const re2::RE2> forms_;
};

}  // namespace onpar::record
