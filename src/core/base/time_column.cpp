#include "base/time_column.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>

#define ONLY_C_LOCALE 1  // NOLINT(readability-identifier-naming): the library's own names of months, in any case.
#include <date/date.h>

#include "base/text.h"

namespace onpar {
namespace {

constexpr double hour_ms = 3.6e6;
constexpr double day_ms = 24 * hour_ms;

constexpr std::array date_spellings{"%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y",
                                    "%Y %b %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y"};

template <typename Value>
bool parse_as(std::istringstream& stream, const std::string& text, const char* spelling, Value& value) {
  stream.clear();
  stream.str(text);
  return !date::from_stream(stream, spelling, value).fail();
}

/// One or two digits after each colon. Given other seconds, the library throws, overflows or reads an unset value.
bool has_sound_fields(std::string_view digits) {
  for (size_t colon = digits.find(':'); colon != npos; colon = digits.find(':', colon + 1)) {
    const std::string_view rest = digits.substr(colon + 1);
    const size_t length = std::min(rest.find_first_of(":."), rest.size());
    if (length == 0 || length > 2) return false;
  }
  return true;
}

const char* spelling_of_zone(std::string_view zone) {
  return contains(zone, ":") ? "%H:%M" : zone.size() > 3 ? "%H%M" : "%H";
}

/// The numbers and the month's first three letters, between blanks. Other words, such as the weekday, are left out.
std::string plain_date(std::string text) {
  std::ranges::replace_if(text, [](char byte) { return contains("-/.,", {&byte, 1}); }, ' ');
  std::vector<std::string> parts;
  std::istringstream stream;
  for (const std::string_view word : words(text)) {
    const std::string part(is_digit(word.front()) ? word : word.substr(0, 3));
    date::month month{};
    if (is_digit(word.front()) || parse_as(stream, part, "%b", month)) parts.push_back(part);
  }
  return join(parts, " ");
}

}  // namespace

double ms_of_spreadsheet_day(double day) {
  constexpr double days_before_1970 = 25569;
  return std::round((day - days_before_1970) * day_ms);
}

Result<void> TimeColumn::add(std::string_view cell) {
  if (first_cell_.empty()) first_cell_ = cell;
  if (contains(first_cell_, ":") ? add_stamp(cell) : numbers_.add(cell)) return {};
  return error("'{}' is not a {}", shortened(cell, 40), is_on_calendar_ ? "date with a time" : "time");
}

bool TimeColumn::add_stamp(std::string_view cell) {
  const size_t colon = cell.find(':');
  if (colon == npos || colon == 0) return false;
  const size_t clock_at = cell.find_last_not_of("0123456789", colon - 1) + 1;
  std::string clock = lower_case(cell.substr(clock_at));
  std::ranges::replace(clock, ',', '.');
  const std::string_view digits = std::string_view(clock).substr(0, clock.find_first_not_of("0123456789:."));
  const bool has_three_parts = std::ranges::count(digits, ':') == 2;
  // Excel shows a time with a fraction of a second as mm:ss.0.
  const bool has_no_hours = !has_three_parts && contains(digits, ".");
  if (!has_sound_fields(digits)) return false;
  std::chrono::nanoseconds time{};
  const char* spelling = has_three_parts ? "%H:%M:%S" : has_no_hours ? "%M:%S" : "%H:%M";
  if (!parse_as(stream_, clock, spelling, time)) return false;
  if (contains(clock, "am") || contains(clock, "pm"))
    time = time % std::chrono::hours(12) + std::chrono::hours(contains(clock, "pm") ? 12 : 0);
  if (const size_t sign = clock.find_first_of("+-"); sign != npos && !is_on_calendar_) {
    const std::string zone = clock.substr(sign);
    std::chrono::nanoseconds offset{};
    if (!parse_as(stream_, zone.substr(1), spelling_of_zone(zone), offset)) return false;
    time += zone.front() == '-' ? offset : -offset;
  }
  has_seconds_ |= has_three_parts || has_no_hours;

  double ms = std::chrono::duration<double, std::milli>(time).count();
  if (clock_at == 0 || has_no_hours) {  // A time with no date starts again each day, or each hour.
    if (is_on_calendar_) return false;
    const double period_ms = has_no_hours ? hour_ms : day_ms;
    if (!clock_ms_.empty()) ms += period_ms * std::round((clock_ms_.back() - ms) / period_ms);
  } else if (const std::string_view day = cell.substr(0, clock_at - 1); dates_.empty() || dates_.back().second != day) {
    dates_.emplace_back(clock_ms_.size(), day);
  }
  clock_ms_.push_back(ms);
  return true;
}

/// Nothing if some date does not exist in that spelling.
std::optional<std::vector<double>> TimeColumn::dated_as(const char* spelling) const {
  std::vector<double> times = clock_ms_;
  std::istringstream stream;
  date::sys_days first_day;
  for (size_t index = 0; index < dates_.size(); ++index) {
    date::sys_days day;
    // The closing mark shows that the spelling took the whole date. "%Y" also takes a year of two digits.
    const bool is_read =
        parse_as(stream, plain_date(dates_[index].second) + "|", spelling, day) && stream.peek() == '|';
    if (!is_read || date::year_month_day(day).year() < date::year(1000)) return std::nullopt;
    if (index == 0 && !is_on_calendar_) first_day = day;
    const size_t end = index + 1 < dates_.size() ? dates_[index + 1].first : times.size();
    for (size_t at = dates_[index].first; at < end; ++at) times[at] += (day - first_day).count() * day_ms;
  }
  return times;
}

Result<std::vector<double>> TimeColumn::milliseconds(TimeUnit unit) const {
  if (clock_ms_.empty()) {
    std::vector<double> times;
    for (const auto number : ONPAR_TRY(about("the times", numbers_.numbers(NumberColumn::LoneMark::rising)))) {
      if (number) times.push_back(*number);
    }
    const bool are_days = unit == TimeUnit::days_or_seconds && std::ranges::all_of(times, is_spreadsheet_day);
    if (is_on_calendar_ && !are_days)
      return error("'{}' does not give the local time: write it as yyyy-mm-dd hh:mm:ss", shortened(first_cell_, 40));
    const double ms_per_unit = are_days ? day_ms : unit == TimeUnit::milliseconds ? 1 : 1000;
    for (double& time : times) time = is_on_calendar_ ? ms_of_spreadsheet_day(time) : time * ms_per_unit;
    return times;
  }
  const std::string first = shortened(first_cell_, 40);
  if (!has_seconds_) {
    return error("its times, such as '{}', have lost their seconds: format the column as yyyy-mm-dd hh:mm:ss.000",
                 first);
  }
  std::optional<std::vector<double>> found;
  for (const char* spelling : date_spellings) {
    std::optional<std::vector<double>> times = dated_as(spelling);
    if (times && found && *times != *found)
      return error("'{}' could have the day or the month first: write the dates as yyyy-mm-dd", first);
    if (times) found = std::move(times);
  }
  if (!found) return error("some of its dates do not exist, or are spelt unlike the rest: write them as yyyy-mm-dd");
  return *std::move(found);
}

}  // namespace onpar
