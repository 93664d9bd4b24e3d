#include "accept/saved.h"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include <fcntl.h>

#include "base/json.h"
#include "base/json_values.h"
#include "base/text.h"
#include "result/document.h"
#include "system/descriptor.h"
#include "system/files.h"
#include "system/write_all.h"

namespace onpar::accept {
namespace {

Status status_named(std::string_view name) {
  for (const Status status : {Status::fail, Status::warn, Status::pass, Status::not_applicable}) {
    if (name_of(status) == name) return status;
  }
  return Status::unknown;
}

}  // namespace

Result<Json> read_result(const std::string& path) {
  Content content = ONPAR_TRY(open_content(path));
  return read_document(content);
}

Result<void> append_to(const std::string& path, std::string_view bytes) {
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666));
  if (file && write_all(file.number(), bytes)) return {};
  return error("{}: cannot write it: {}", path, system_reason());
}

bool is_plain_path(std::string_view path) {
  const auto is_plain = [](unsigned char byte) {
    return (byte < 128 && std::isalnum(byte) != 0) || byte == '.' || byte == '_' || byte == '-' || byte == '+';
  };
  return std::ranges::all_of(split(path, '/'), [&](std::string_view name) {
    return !name.empty() && name != "." && name != ".." && std::ranges::all_of(name, is_plain);
  });
}

std::string line_of(const Json& value) { return value.dump(-1, ' ', true, Json::error_handler_t::replace); }

std::vector<std::string> texts_at(const Json& object, std::string_view key) { return texts_in(array_at(object, key)); }

int64_t integer_at(const Json& object, std::string_view key, int64_t otherwise) {
  const std::optional<double> number = number_at(object, key);
  return number ? std::llround(std::clamp(*number, -1e15, 1e15)) : otherwise;
}

std::vector<Finding> findings_in(const Json& document) {
  std::vector<Finding> findings;
  for (const Json& json : array_at(document, "findings")) {
    Finding& finding = findings.emplace_back(Finding{.id = text_at(json, "id"),
                                                     .status = status_named(text_at(json, "status")),
                                                     .subject = text_at(json, "subject"),
                                                     .summary = text_at(json, "summary"),
                                                     .fix = text_at(json, "fix")});
    if (const Json& cost = member(json, "cost"); cost.is_object())
      finding.cost = {number_at(cost, "ms_per_step"), number_at(cost, "percent"), text_at(cost, "source")};
    for (const Json& item : array_at(json, "evidence"))
      finding.evidence.push_back({text_at(item, "source"), text_at(item, "text")});
  }
  return findings;
}

Json findings_json(std::vector<Finding> findings) {
  return make_document({.command = "accept", .findings = std::move(findings)}, nullptr, nullptr)["findings"];
}

}  // namespace onpar::accept
