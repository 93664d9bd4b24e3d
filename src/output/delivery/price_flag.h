#pragma once

#include "base/quantity.h"
#include "base/text.h"
#include "delivery/command.h"

namespace onpar::cli {

inline constexpr Flag price_flag{"--price", Takes::one, "PRICE", "The price of a GPU-hour"};
inline constexpr Flag currency_flag{"--currency", Takes::one, "CODE", "The currency of the prices, such as USD"};

inline Result<std::string> currency_in(const Arguments& arguments) {
  return currency_of(arguments.value(currency_flag.name), arguments.values(price_flag.name));
}

inline Result<double> parse_price(std::string_view text) {
  const Result<double> price = parse_money(text);
  if (price && *price >= 1e-6 && *price <= 1e9) return *price;
  return error("'{}' is not the price of a GPU-hour, such as 2.50", shortened(text, 40));
}

}  // namespace onpar::cli
