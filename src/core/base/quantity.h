#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

/// Quantities as people type them. Each is at least zero. A value with two likely readings is refused with both.
namespace onpar {

inline constexpr double seconds_an_hour = 3600;
inline constexpr double seconds_a_day = 24 * seconds_an_hour;
inline constexpr double seconds_a_month = 730 * seconds_an_hour;  ///< The month that clouds bill by.

/// "16,384", "1 200,5", "2e12", "70B", "1.5 trillion".
Result<double> parse_amount(std::string_view text);

/// A length in tokens, where "32k" is 32,768.
Result<double> parse_token_length(std::string_view text);

/// Bytes from "300TB", "300,000 GB" or "1.2TiB".
Result<double> parse_size(std::string_view text);

/// The same in whole bytes, for messages and files. As in nccl-tests, "8G" is 2^33 and a bare number is bytes.
Result<int64_t> parse_bytes(std::string_view text);

/// Bytes a second from "10 Gbps", "100GbE", "2x100 Gb/s" or "20 GB/s".
Result<double> parse_bandwidth(std::string_view text);

/// From "450ms", "0.5 h", "1h30m" or "3 weeks". A number with no unit is refused.
Result<double> parse_duration_ms(std::string_view text);

/// The same in seconds.
Result<double> parse_time_span(std::string_view text);

/// The seconds of a typed step. "1,500s" is refused, since the longer reading would pass any run.
Result<double> parse_step_time(std::string_view text);

/// Like parse_time_span, but a bare number is days.
Result<double> parse_days(std::string_view text);

/// Events a second from "50/s", "3,000 rpm" or "2M a day". A bare number is for a second.
Result<double> parse_frequency(std::string_view text);

/// "2.50", "$2.50" or "2,50 €". No currency is converted.
Result<double> parse_money(std::string_view text);

/// The code that was stated, such as "eur", or else the one that the amounts were typed in, or "". Two are an error.
Result<std::string> currency_of(const std::optional<std::string>& stated, const std::vector<std::string>& amounts);

/// "90%", "0.9", "90" or "150%".
Result<double> parse_ratio(std::string_view text);

/// A ratio of at most 1.
Result<double> parse_share(std::string_view text);

/// The ratio to a reference that passes. It may be over 1, as for a newer chip.
Result<double> parse_bar(std::string_view text);

/// A whole number within bounds.
Result<int64_t> parse_count_within(std::string_view text, int64_t least, int64_t most);

template <int64_t least, int64_t most, typename Count = int64_t>
Result<Count> parse_count(std::string_view text) {
  return static_cast<Count>(ONPAR_TRY(parse_count_within(text, least, most)));
}

}  // namespace onpar
