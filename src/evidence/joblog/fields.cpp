#include "joblog/fields.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <string>

#include <fmt/core.h>

#include "base/text.h"

namespace onpar::joblog {
namespace {

constexpr std::string_view padding = " \t'\"";
constexpr double largest_figure = 1e15;

std::string_view without_leading(std::string_view text, std::string_view bytes) {
  while (!text.empty() && std::ranges::find(bytes, text.front()) != bytes.end()) text.remove_prefix(1);
  return text;
}

size_t leading_digits(std::string_view text) { return std::ranges::find_if_not(text, is_digit) - text.begin(); }

int digits_at(std::string_view text, size_t at, size_t count) {
  int value = 0;
  for (const char digit : text.substr(at, count)) value = 10 * value + (digit - '0');
  return value;
}

/// The day, counted from 1970, of the date that the text ends in.
std::optional<int64_t> day_before(std::string_view text) {
  struct Layout {
    std::string_view shape;
    size_t month_at, day_at;
  };
  static constexpr std::array layouts{Layout{"9999?99?99?", 5, 8}, Layout{"99999999 ", 4, 6}, Layout{"?9999 ", 1, 3},
                                      Layout{"?999 ", 1, 2}};  // PyTorch does not pad the month.
  for (const Layout& layout : layouts) {
    if (text.size() < layout.shape.size()) continue;
    const std::string_view date = text.substr(text.size() - layout.shape.size());
    const bool has_year = layout.shape.front() == '9';
    if (!has_shape(date, layout.shape) || (!has_year && !contains("IWEF", date.substr(0, 1)))) continue;
    const std::chrono::year_month_day day =
        std::chrono::year(has_year ? digits_at(date, 0, 4) : 2001) /
        digits_at(date, layout.month_at, std::min<size_t>(layout.day_at - layout.month_at, 2)) /
        digits_at(date, layout.day_at, 2);
    if (day.ok()) return std::chrono::sys_days(day).time_since_epoch().count();
  }
  return std::nullopt;
}

std::optional<Stamp> stamp_with_time_at(std::string_view line, size_t at) {
  constexpr std::string_view shape = "99:99:99";
  const std::string_view time = line.substr(at);
  if (!has_shape(time.substr(0, shape.size()), shape)) return std::nullopt;
  const std::optional<int64_t> day = day_before(line.substr(0, at));
  if (!day) return std::nullopt;
  const int64_t seconds =
      ((*day * 24 + digits_at(time, 0, 2)) * 60 + digits_at(time, 3, 2)) * 60 + digits_at(time, 6, 2);
  Stamp stamp{1000 * static_cast<double>(seconds), 1000};
  const std::string_view fraction = time.substr(shape.size());
  if (!fraction.starts_with('.') && !fraction.starts_with(',')) return stamp;
  for (const char digit : fraction.substr(1, std::min<size_t>(leading_digits(fraction.substr(1)), 6))) {
    stamp.resolution_ms /= 10;
    stamp.ms += stamp.resolution_ms * (digit - '0');
  }
  return stamp;
}

constexpr std::array<bool, 256> ends_value = [] {
  std::array<bool, 256> table{};
  for (const char byte : std::string_view(" \t'\",|/)]}")) table[static_cast<uint8_t>(byte)] = true;
  return table;
}();

bool groups_thousands(std::string_view text, size_t at) {
  return text[at] == ',' && at > 0 && leading_digits(text.substr(at + 1, 4)) == 3;
}

std::optional<double> ms_in_unit(std::string_view unit) {
  constexpr auto units = std::to_array<std::pair<std::string_view, double>>({{"s", 1e3},
                                                                             {"ms", 1},
                                                                             {"us", 1e-3},
                                                                             {"\u00B5s", 1e-3},
                                                                             {"ns", 1e-6},
                                                                             {"m", 6e4},
                                                                             {"h", 36e5},
                                                                             {"d", 864e5},
                                                                             {"sec", 1e3},
                                                                             {"second", 1e3},
                                                                             {"msec", 1},
                                                                             {"millisecond", 1},
                                                                             {"usec", 1e-3},
                                                                             {"min", 6e4},
                                                                             {"minute", 6e4},
                                                                             {"day", 864e5}});
  for (const auto& [name, ms] : units) {
    if (unit == name || (name.size() > 2 && unit.starts_with(name) && unit.substr(name.size()) == "s")) return ms;
  }
  return std::nullopt;
}

/// Takes a number with no sign off the text. Its resolution is that of its last digit.
std::optional<Stamp> take_decimal(std::string_view& text) {
  size_t at = 0;
  double digits = 0;
  double scale = 1;
  for (; at < text.size() && (is_digit(text[at]) || groups_thousands(text, at)); ++at) {
    if (text[at] != ',') digits = 10 * digits + (text[at] - '0');
  }
  if (at < text.size() && text[at] == '.') {
    for (++at; at < text.size() && is_digit(text[at]); ++at) {
      if (scale > 1e17) continue;
      digits = 10 * digits + (text[at] - '0');
      scale *= 10;
    }
  }
  if (at == 0 || (at == 1 && text[0] == '.')) return std::nullopt;
  Stamp number{digits / scale, 1 / scale};
  if (at + 1 < text.size() && (text[at] | 32) == 'e') {
    const size_t length = 1 + leading_digits(text.substr(at + 2, 3));
    const std::optional<int64_t> exponent = parse_integer(text.substr(at + 1, length));
    if (!exponent) return std::nullopt;
    const double power = std::pow(10.0, static_cast<double>(*exponent));
    number = {number.ms * power, number.resolution_ms * power};
    at += 1 + length;
  }
  text.remove_prefix(at);
  return number;
}

}  // namespace

std::string_view first_value(std::string_view text) {
  text = without_leading(text, padding);
  size_t end = 0;
  while (end < text.size() && (!ends_value[static_cast<uint8_t>(text[end])] || groups_thousands(text, end))) ++end;
  return text.substr(0, end);
}

std::optional<Stamp> duration_of(std::string_view text, double ms_per_unit) {
  Stamp total{0, 0};
  do {  // NOLINT(cppcoreguidelines-avoid-do-while)
    std::optional<Stamp> part = take_decimal(text);
    std::optional<double> unit =
        total.resolution_ms == 0 && ms_per_unit > 0 ? std::optional(ms_per_unit) : std::nullopt;
    while (part && text.starts_with(':')) {
      const double before = 60 * part->ms;
      text.remove_prefix(1);
      part = take_decimal(text);
      if (part) part->ms += before;
      unit = 1000;
    }
    if (!text.empty()) {
      text = without_leading(text, " ");
      const size_t length =
          std::ranges::find_if(text, [](char it) { return is_digit(it) || it == ' ' || it == ','; }) - text.begin();
      unit = ms_in_unit(text.substr(0, length));
      text = without_leading(text.substr(length), ", ");
    }
    if (!part || !unit) return std::nullopt;
    total = {total.ms + part->ms * *unit, part->resolution_ms * *unit};
  } while (!text.empty());
  return total.ms < largest_figure && total.resolution_ms > 0 ? std::optional(total) : std::nullopt;
}

std::string_view field(std::string_view text, std::string_view key) {
  for (size_t at = text.find(key); at != npos; at = text.find(key, at + key.size())) {
    if (at > 0 && is_word_byte(text[at - 1])) continue;
    const std::string_view rest = without_leading(text.substr(at + key.size()), padding);
    if (rest.starts_with(':') || rest.starts_with('=')) return first_value(rest.substr(1));
  }
  return {};
}

std::optional<double> figure_of(std::string_view value) {
  std::optional<double> figure = parse_number(value);
  if (!figure && contains(value, ",")) {
    std::string plain;
    for (size_t at = 0; at < value.size(); ++at) {
      if (!groups_thousands(value, at)) plain += value[at];
    }
    figure = parse_number(plain);
  }
  return figure && *figure > 1 / largest_figure && *figure < largest_figure ? figure : std::nullopt;
}

std::optional<int64_t> count_of(std::string_view value) {
  if (!value.empty() && value.size() <= 9 && leading_digits(value) == value.size()) return digits_at(value, 0, npos);
  if (parse_number(value) == 0.0) return 0;
  const std::optional<double> figure = figure_of(value);
  if (!figure || *figure != std::floor(*figure)) return std::nullopt;
  return static_cast<int64_t>(*figure);
}

bool is_not_finite(std::string_view value) {
  value = without_leading(value, "+-");
  if (value.empty() || !is_letter(value.front())) return false;
  const std::string word = lower_case(value);
  return word == "nan" || word == "inf" || word == "infinity";
}

std::optional<Stamp> stamp_of_syslog(std::string_view time) {
  const size_t month = std::string_view("JanFebMarAprMayJunJulAugSepOctNovDec").find(time.substr(0, 3));
  if (time.size() < 15 || month == npos) return std::nullopt;
  return stamp_in(fmt::format("I{:02}{:0>2}{}", month / 3 + 1, trim(time.substr(4, 2)), time.substr(6)));
}

std::optional<Stamp> stamp_in(std::string_view line) {
  std::optional<Stamp> best;
  for (size_t colon = line.find(':', 2); colon != npos; colon = line.find(':', colon + 1)) {
    if (!is_digit(line[colon - 1])) continue;
    const std::optional<Stamp> stamp = stamp_with_time_at(line, colon - 2);
    // PyTorch's own has no year, so any other goes before it.
    if (stamp && best && is_letter(line[colon - 7])) continue;
    // Of two alike, the later is the framework's own, and the earlier that of whatever collected the line.
    if (stamp && (!best || stamp->resolution_ms <= std::max(best->resolution_ms, 1.0))) best = stamp;
  }
  return best;
}

std::optional<int64_t> rank_label(std::string_view line) {
  line = without_leading(line, " ");
  if (line.empty() || (line.front() != '[' && !is_digit(line.front()))) return std::nullopt;
  for (const std::string_view opening : {"[rank", "[default", "[1,", ""}) {
    if (!line.starts_with(opening)) continue;
    const std::string_view rest = line.substr(opening.size());
    const size_t digits = leading_digits(rest);
    if (rest.substr(digits).starts_with(opening.empty() ? ": " : "]")) return parse_integer(rest.substr(0, digits));
  }
  return std::nullopt;
}

}  // namespace onpar::joblog
