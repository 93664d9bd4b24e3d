#pragma once

#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "base/cell_numbers.h"

namespace onpar {

/// What a plain number in a column of times counts.
enum class TimeUnit { milliseconds, seconds, days_or_seconds };

/// A spreadsheet counts days from 1900, which puts the years 2009 to 2064 in this range.
constexpr bool is_spreadsheet_day(double number) { return number > 40'000 && number < 60'000; }

/// From 1970.
double ms_of_spreadsheet_day(double day);

/// A column of numbers, or of dates and times as a program or a spreadsheet writes them. Its first cell says which.
class TimeColumn {
 public:
  /// On the `calendar`, times are what the clock on the wall showed, from 1970, so each needs its date.
  enum class Origin { any_moment, calendar };

  explicit TimeColumn(Origin origin = Origin::any_moment) : is_on_calendar_(origin == Origin::calendar) {}

  Result<void> add(std::string_view cell);

  /// A column that could be read in two ways is refused.
  [[nodiscard]] Result<std::vector<double>> milliseconds(TimeUnit unit) const;

 private:
  bool add_stamp(std::string_view cell);
  [[nodiscard]] std::optional<std::vector<double>> dated_as(const char* spelling) const;

  bool is_on_calendar_;
  std::string first_cell_;
  NumberColumn numbers_;
  std::vector<double> clock_ms_;
  std::vector<std::pair<size_t, std::string>> dates_;  ///< Where the date changes, and to what.
  bool has_seconds_ = false;
  std::istringstream stream_;  ///< Kept, since making one costs more than a parse.
};

}  // namespace onpar
