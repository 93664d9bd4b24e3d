#include "support/scratch.h"

#include <filesystem>

#include "support/results.h"

namespace onpar::test {

Scratch::Scratch() : folder_(value_of(TemporaryFolder::create())) {}

std::string Scratch::write(std::string_view name, std::string_view bytes) const {
  std::string path = file(name);
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  MemorySource source{std::string(bytes)};
  std::filesystem::remove(path);
  value_of(copy_to_file(source, path));
  return path;
}

std::string content_of(const std::string& path) {
  Content content = value_of(about(path, open_content(path)));
  return value_of(read_all(content, gib));
}

}  // namespace onpar::test
