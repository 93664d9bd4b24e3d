#include "base/units.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.h"

namespace onpar {
namespace {

struct TimeUnit {
  std::string_view name;
  double ms;
};

constexpr std::array time_units{
    TimeUnit{"ns", 1e-6}, TimeUnit{"us", 1e-3},    TimeUnit{"µs", 1e-3},     TimeUnit{"ms", 1},
    TimeUnit{"s", 1e3},   TimeUnit{"sec", 1e3},    TimeUnit{"second", 1e3},  TimeUnit{"seconds", 1e3},
    TimeUnit{"m", 6e4},   TimeUnit{"min", 6e4},    TimeUnit{"minute", 6e4},  TimeUnit{"minutes", 6e4},
    TimeUnit{"h", 3.6e6}, TimeUnit{"hour", 3.6e6}, TimeUnit{"hours", 3.6e6},
};

}  // namespace

Result<double> parse_duration_ms(std::string_view text) {
  text = trim(text);
  const size_t unit_at = std::min(text.find_first_not_of("0123456789.+-eE"), text.size());
  const std::optional<double> amount = parse_number(text.substr(0, unit_at));
  const std::string unit = lower_case(trim(text.substr(unit_at)));
  if (amount && unit.empty()) return error("'{0}' has no unit: write {0}s or {0}ms", text);
  const auto* found = std::ranges::find(time_units, unit, &TimeUnit::name);
  if (!amount || *amount < 0 || found == time_units.end() || !std::isfinite(*amount * found->ms)) {
    return error("'{}' is not a duration such as 9.86s or 450ms", text);
  }
  return *amount * found->ms;
}

Result<double> parse_fraction(std::string_view text) {
  text = trim(text);
  const bool has_sign = text.ends_with('%');
  const std::optional<double> value = parse_number(text.substr(0, text.size() - (has_sign ? 1 : 0)));
  if (!value || *value < 0) return error("'{}' is not a share such as 95% or 0.95", text);
  return has_sign || *value > 1 ? *value / 100 : *value;
}

std::string format_count(int64_t count) {
  std::string digits = std::to_string(count);
  const size_t sign = count < 0 ? 1 : 0;
  for (size_t at = digits.size(); at > sign + 3; at -= 3) digits.insert(at - 3, 1, ',');
  return digits;
}

std::string format_bytes(int64_t bytes) {
  constexpr std::array names{"B", "KiB", "MiB", "GiB", "TiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < names.size(); ++unit) amount /= 1024;
  return fmt::format("{:g} {}", std::round(amount * 10) / 10, names[unit]);
}

std::string format_duration(double ms) {
  const double size = std::abs(ms);
  if (size >= 3.6e6) return fmt::format("{:.1f} h", ms / 3.6e6);
  if (size >= 3e5) return fmt::format("{:.1f} min", ms / 6e4);
  if (size >= 1e3) return fmt::format("{:.2f} s", ms / 1e3);
  if (size >= 1 || size == 0) return fmt::format("{:.1f} ms", ms);
  if (size >= 0.1) return fmt::format("{:.2f} ms", ms);
  return fmt::format("{:.{}f} us", ms * 1e3, size >= 0.01 ? 0 : 1);
}

}  // namespace onpar
