#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace onpar {

inline constexpr int64_t kib = 1024;
inline constexpr int64_t mib = 1024 * kib;
inline constexpr int64_t gib = 1024 * mib;

/// Stands for a figure that is not known.
inline constexpr std::string_view no_figure = "–";

/// "1,200".
std::string format_count(int64_t count);
std::string format_rounded(double count);

/// Four or five figures, or every whole digit: "0.6667", "1,209.6 GB/s", "100,800".
std::string format_number(double number);
std::string format_number(std::optional<double> number, std::string_view unit = "");

/// "91.8%" for 0.918.
std::string format_share(std::optional<double> fraction, int decimals = 1);

/// Three figures at most, for an estimate or a tiny share: "90%", "0.0125%".
std::string format_percent(double share);

/// With no currency: "0.000412", "2.50", "302,400".
std::string format_money(double amount);

/// "2.50 EUR", or the amount alone if the currency is not known.
std::string in_currency(const std::string& amount, std::string_view currency);

/// In powers of two, as messages and memory are sized: "256 MiB", "1.5 GiB".
std::string format_bytes(int64_t bytes);

/// In powers of ten, as storage is sold: "131.1 kB", "1.2 TB".
std::string format_size(double bytes);

/// As GPU memory is reported: "79.19 GiB".
std::string format_gib(double bytes);

/// "4.25 GB/s", "367.4 GB/s".
std::string format_gbs(double gbs);

/// A measured time: "12 us", "5.4 ms", "32.06 s", "1.5 h".
std::string format_duration(double ms);
std::string format_duration(std::optional<double> ms);

/// Three figures at most, for an estimate: "4.47 ms", "20 min", "66.7 h", "21 days".
std::string format_seconds(double seconds);

}  // namespace onpar
