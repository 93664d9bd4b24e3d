#include "base/units.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/quantity.h"
#include "base/text.h"

namespace onpar {
namespace {

std::string with_figures(double number, int figures) {
  const double size = std::abs(number);
  if (!(size < std::pow(10.0, figures - 1))) return format_rounded(number);
  if (size < 1e-12) return "0";
  std::string text = fmt::format("{:.{}f}", number, figures - 1 - static_cast<int>(std::floor(std::log10(size))));
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

std::string thousands_with_a_decimal(double number) {
  const int64_t tenths = std::llround(number * 10);
  return format_count(tenths / 10) + (tenths % 10 == 0 ? "" : fmt::format(".{}", tenths % 10));
}

}  // namespace

std::string format_rounded(double count) {
  return std::abs(count) < 1e18 ? format_count(std::llround(count)) : fmt::format("{:.3g}", count);
}

std::string format_number(double number) {
  return number >= 1000 && number < 9999 ? thousands_with_a_decimal(number) : with_figures(number, 4);
}

std::string format_number(std::optional<double> number, std::string_view unit) {
  if (!number) return std::string(no_figure);
  return unit.empty() ? format_number(*number) : fmt::format("{} {}", format_number(*number), unit);
}

std::string format_share(std::optional<double> fraction, int decimals) {
  if (!fraction) return std::string(no_figure);
  // What rounds to zero gets no sign.
  const double percent = *fraction * 100;
  return fmt::format("{:.{}f}%", std::abs(percent) < 0.5 / std::pow(10, decimals) ? 0 : percent, decimals);
}

std::string format_gbs(double gbs) { return fmt::format("{:.{}f} GB/s", gbs, gbs < 10 ? 2 : 1); }

std::string format_money(double amount) {
  if (amount >= 1000) return format_rounded(amount);
  const std::string figures = with_figures(amount, 3);
  const bool needs_cents = amount >= 1 || (amount > 0 && figures.size() < 4);
  return needs_cents ? fmt::format("{:.2f}", amount) : figures;
}

std::string in_currency(const std::string& amount, std::string_view currency) {
  return currency.empty() ? amount : fmt::format("{} {}", amount, currency);
}

std::string format_size(double bytes) {
  constexpr std::array names{"B", "kB", "MB", "GB", "TB"};
  size_t unit = 0;
  for (; bytes >= 999.95 && unit + 1 < names.size(); ++unit) bytes /= 1000;
  return fmt::format("{} {}", format_number(bytes), names[unit]);
}

std::string format_gib(double bytes) { return fmt::format("{:.2f} GiB", bytes / static_cast<double>(gib)); }

std::string format_seconds(double seconds) {
  if (seconds >= 4 * seconds_a_day) return with_figures(seconds / seconds_a_day, 3) + " days";
  if (seconds >= 2 * seconds_an_hour) return with_figures(seconds / seconds_an_hour, 3) + " h";
  if (seconds >= 300) return with_figures(seconds / 60, 3) + " min";
  return seconds >= 1 || seconds == 0 ? with_figures(seconds, 3) + " s" : with_figures(seconds * 1000, 3) + " ms";
}

std::string format_percent(double share) { return with_figures(share * 100, 3) + "%"; }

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

std::string format_duration(std::optional<double> ms) { return ms ? format_duration(*ms) : std::string(no_figure); }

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
