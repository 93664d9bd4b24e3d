#include "bench/settings.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "node/parsing.h"

namespace onpar::bench {

bool is_within(std::string_view id, std::string_view prefix) {
  return id.starts_with(prefix) && (id.size() == prefix.size() || id[prefix.size()] == '.');
}

Result<int64_t> parse_size(std::string_view text) {
  constexpr std::string_view prefixes = "kmgt";
  constexpr double most_bytes = 1e15;
  text = trim(text);
  const size_t unit_at = std::min(text.find_first_not_of("0123456789."), text.size());
  std::optional<double> bytes = parse_number(text.substr(0, unit_at));
  std::string unit = lower_case(trim(text.substr(unit_at)));
  if (const size_t power = unit.empty() ? std::string::npos : prefixes.find(unit[0]);
      bytes && power != std::string::npos) {
    bytes = std::ldexp(*bytes, 10 * static_cast<int>(power + 1));
    unit.erase(0, unit.starts_with(std::string{unit[0], 'i'}) ? 2 : 1);
  }
  if (!bytes || *bytes < 1 || *bytes > most_bytes || (!unit.empty() && unit != "b")) {
    return error("'{}' is not a size such as 64M or 8G", shortened(text, 40));
  }
  return std::llround(*bytes);
}

Result<std::vector<int64_t>> parse_sizes(std::string_view text) {
  constexpr int64_t least_bytes = 4;
  constexpr int64_t most_bytes = 64 * gib;
  std::vector<int64_t> sizes;
  for (const std::string_view range : split(text, ',')) {
    const int64_t first = ONPAR_TRY(parse_size(node::before_any(range, "-")));
    const int64_t last = ONPAR_TRY(parse_size(after(range, "-").value_or(range)));
    if (last < first) return error("'{}' runs backwards", trim(range));
    if (first < least_bytes || last > most_bytes) return error("sizes must be from 4 B to 64 GiB");
    for (int64_t size = first; size < last; size *= 2) sizes.push_back(size);
    sizes.push_back(last);
  }
  std::ranges::sort(sizes);
  sizes.erase(std::ranges::unique(sizes).begin(), sizes.end());
  return sizes;
}

Result<std::vector<int>> parse_gpus(std::string_view text) {
  std::string list(text);
  std::ranges::replace(list, ',', ' ');
  const std::optional<node::IdSet> ids = node::parse_id_list(list);
  if (!ids || ids->none()) return error("'{}' is not a list of GPUs such as 0,2 or 4-7", shortened(text, 40));
  std::vector<int> gpus;
  for (size_t id = 0; id < ids->size(); ++id) {
    if (ids->test(id)) gpus.push_back(static_cast<int>(id));
  }
  return gpus;
}

}  // namespace onpar::bench
