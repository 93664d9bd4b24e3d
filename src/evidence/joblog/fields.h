#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/text.h"

namespace onpar::joblog {

constexpr bool is_word_byte(char byte) { return is_letter(byte) || is_digit(byte) || byte == '_'; }

/// The value that the text starts with, past any blanks and quotes. "9,389" is one value; "1.5/2.0" ends at the slash.
std::string_view first_value(std::string_view text);

/// The value in `key: value`, `key=value`, `key : value` or `'key': 'value'`, or empty. The key is a whole word.
std::string_view field(std::string_view text, std::string_view key);

/// A time or a rate: above zero and of a believable size. Commas may group thousands.
std::optional<double> figure_of(std::string_view value);

/// A whole number from zero, also when it is written as "19.0" or "1.2e+3".
std::optional<int64_t> count_of(std::string_view value);

/// Whether the value is NaN or an infinity, as Python and C print them.
bool is_not_finite(std::string_view value);

struct Stamp {
  double ms = 0;
  double resolution_ms = 1;
};

/// "450ms", "1m 5s", "0:03:17.49" or "2 days, 1:02:03", with what its last digit counts. A plain number has the unit
/// given.
std::optional<Stamp> duration_of(std::string_view text, double ms_per_unit);

/// The most precise date and time in a line: ISO 8601 and its relatives, or glog's, which has no year.
std::optional<Stamp> stamp_in(std::string_view line);

/// "Mar 14 23:50:12", which has no year either.
std::optional<Stamp> stamp_of_syslog(std::string_view time);

/// The rank that a launcher put before the line: "3: ", "[rank3]:", "[default3]:" or "[1,3]<stdout>:".
std::optional<int64_t> rank_label(std::string_view line);

}  // namespace onpar::joblog
