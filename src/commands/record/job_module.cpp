#include "record/job_module.h"

#include <filesystem>

#include "embedded/changes_module.h"
#include "embedded/job_module.h"
#include "embedded/sitecustomize_py.h"
#include "system/files.h"

namespace onpar::record {
namespace {

Result<void> write_python(const std::filesystem::path& folder,
                          std::vector<std::pair<std::string_view, std::string_view>> files) {
  files.emplace_back("sitecustomize.py", embedded::sitecustomize_py());
  for (const auto& [path, text] : files) {
    std::error_code failure;
    std::filesystem::create_directories((folder / path).parent_path(), failure);
    if (failure) return error("{}: {}", folder.string(), failure.message());
    ONPAR_TRY(write_file(folder / path, text));
  }
  return {};
}

}  // namespace

Result<void> write_job_module(const std::string& folder) { return write_python(folder, embedded::job_module()); }

Result<void> write_changes_module(const std::string& folder) {
  return write_python(folder, embedded::changes_module());
}

}  // namespace onpar::record
