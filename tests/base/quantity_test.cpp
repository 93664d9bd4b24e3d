#include "base/quantity.h"

#include <gmock/gmock.h>

#include "base/units.h"
#include "support/results.h"

namespace onpar {
namespace {

using test::error_of;
using test::value_of;
using testing::AllOf;
using testing::HasSubstr;

void expect_all(Result<double> (*parse)(std::string_view), double wanted, std::initializer_list<const char*> texts) {
  for (const char* text : texts) EXPECT_DOUBLE_EQ(value_of(parse(text)), wanted) << text;
}

TEST(Quantity, ReadsNumbersHoweverTheyAreGrouped) {
  expect_all(parse_amount, 1200500,
             {"1200500", "1,200,500", "1 200 500", "1.200.500", "1_200_500", "1'200'500", "1\u00A0200\u202F500",
              "1.2005e6", "1.2005M", "1200.5 thousand"});
  expect_all(parse_amount, 1200.5, {"1,200.5", "1.200,5", "1200,5"});
  expect_all(parse_amount, 0.125, {"0,125", ".125", "125e-3"});
  for (const char* text : {"", "-1", "1,2,3", "12,34.5", "1.2.3", "nan", "inf", "1e999", "7 GB", "0x10", "1 2"}) {
    EXPECT_FALSE(parse_amount(text)) << text;
  }
}

TEST(Quantity, KeepsToOneCurrency) {
  EXPECT_EQ(currency_of(" eur", {"2.50"}), "EUR");
  EXPECT_EQ(currency_of({}, {"2,50 \u20AC", "400k EUR"}), "EUR");
  EXPECT_EQ(currency_of("CAD", {"$2.50"}), "CAD");
  EXPECT_EQ(currency_of({}, {"$2.50"}), "$");
  EXPECT_EQ(currency_of({}, {"2.50"}), "");
  EXPECT_FALSE(currency_of("EUR", {"$2.50"}));
  EXPECT_FALSE(currency_of({}, {"$2.50", "\u00A33"}));
  EXPECT_FALSE(currency_of("<b>", {}));
}

TEST(Quantity, ReadsSizes) {
  expect_all(parse_size, 300e12, {"300TB", "300,000 GB", "0.3 PB", "300tb", "300 terabytes", "2400 Tbit"});
  expect_all(parse_size, 1.2 * 0x1p40, {"1.2TiB", "1,2 TiB", "1.2Ti", "1.2 tebibytes"});
  EXPECT_THAT(error_of(parse_size("300Tb")), AllOf(HasSubstr("300 TB"), HasSubstr("37.5 TB")));
  EXPECT_THAT(error_of(parse_size("300T")), HasSubstr("300 TB or 300 TiB"));
  EXPECT_THAT(error_of(parse_size("300")), HasSubstr("has no unit"));
  EXPECT_THAT(error_of(parse_size("300.000 GB")), HasSubstr("300 GB or 300,000 GB"));
  EXPECT_THAT(error_of(parse_money("$8.000")), HasSubstr("$8 or $8,000"));
  EXPECT_THAT(error_of(parse_frequency("100.000/day")), HasSubstr("100/day or 100,000/day"));
  EXPECT_THAT(error_of(parse_token_length("32.000")), HasSubstr("32 or 32,000"));
  expect_all(parse_money, 8000, {"8.000,00", "8000.000", "8,000.000"});
  expect_all(parse_size, 300e12, {"300.0 TB", "300.0000 TB", "300.000.000 MB", "300000.000 GB"});
  EXPECT_FALSE(parse_size("10 GB/s"));
  EXPECT_EQ(value_of(parse_bytes("8GB")), 8'000'000'000);
  for (const char* text : {"8G", "8 g", "8GiB", "8589934592"})
    EXPECT_EQ(value_of(parse_bytes(text)), 1LL << 33) << text;
}

TEST(Quantity, NeverTakesBitsForBytes) {
  expect_all(parse_bandwidth, 1.25e9,
             {"10Gb/s", "10 Gbps", "10gbps", "10 Gbit/s", "10GbE", "10 gigabits per second", "10,000 Mbps", "2x5 Gb/s",
              "1.25 GB/s", "1.25GBps", "1250 MB/sec", "10 Gb / s", "10 Gbit per sec", "10GE", "10 GigE", "4.5 TB/h",
              "108 TB a day"});
  EXPECT_FALSE(parse_bandwidth("75 GB/m"));
  for (const char* text : {"10", "10G", "10 gb/s", "10 GBPS", "10 GB/S", "10GB", "10 gb"}) {
    EXPECT_THAT(error_of(parse_bandwidth(text)), AllOf(HasSubstr("10 Gb/s"), HasSubstr("10 GB/s"))) << text;
  }
  EXPECT_FALSE(parse_bandwidth("2x"));
}

TEST(Quantity, ReadsTimes) {
  expect_all(parse_time_span, 5400,
             {"90min", "1.5 h", "1h30m", "1 hour 30 minutes", "5,400 s", "1,5h", "1 hour, 30 minutes",
              "1 hour and 30 minutes", "90 min.", "01:30:00"});
  expect_all(parse_time_span, seconds_a_day, {"daily", "1-00:00:00"});
  for (const char* text : {"1:30", "1:90:00", "-1:30:00", "1h.5m"}) EXPECT_FALSE(parse_time_span(text)) << text;
  expect_all(parse_days, 21 * seconds_a_day, {"21", "21d", "3 weeks", "504 h"});
  EXPECT_THAT(error_of(parse_time_span("30")), HasSubstr("has no unit"));
  EXPECT_THAT(error_of(parse_days("3m")), HasSubstr("3 minutes or 3 months"));
  EXPECT_FALSE(parse_time_span("1h30"));
  expect_all(parse_step_time, 1.5, {"1,5s", "1.500 s", "1,500 ms"});
  EXPECT_THAT(error_of(parse_step_time("1,500s")), HasSubstr("1.5 s or 1500 s"));
  EXPECT_FALSE(parse_time_span(""));
}

TEST(Quantity, ReadsRatesMoneySharesAndLengths) {
  expect_all(parse_frequency, 50, {"50", "50/s", "50 req/s", "50 rps", "3,000 rpm", "180k per hour", "4.32M a day"});
  EXPECT_THAT(error_of(parse_frequency("5/m")), HasSubstr("/min or /month"));
  expect_all(parse_money, 2.5, {"2.50", "$2.50", "2,50 \u20AC", "USD 2.5"});
  expect_all(parse_share, 0.9, {"0.9", "90%", "90 %", "90", "0,9"});
  EXPECT_THAT(error_of(parse_share("1.5")), HasSubstr("1.5% or 150%"));
  EXPECT_FALSE(parse_share("101%"));
  expect_all(parse_bar, 1.5, {"150", "150%"});
  for (const char* text : {"1.5", "0", "-1"}) EXPECT_FALSE(parse_bar(text)) << text;
  expect_all(parse_token_length, 32768, {"32k", "32K", "32,768", "32768 tokens"});
}

TEST(QuantityText, KeepsTheDigitsThatMatter) {
  EXPECT_EQ(format_number(2.0 / 3), "0.6667");
  EXPECT_EQ(format_number(1209.6), "1,209.6");
  EXPECT_EQ(format_number(100), "100");
  EXPECT_EQ(format_money(0.145), "0.145");
  EXPECT_EQ(format_money(0.6), "0.60");
  EXPECT_EQ(format_money(302400.4), "302,400");
  EXPECT_EQ(format_size(1.2e12), "1.2 TB");
  EXPECT_EQ(format_seconds(240000), "66.7 h");
  EXPECT_EQ(format_seconds(0.1), "100 ms");
  EXPECT_EQ(format_percent(0.9999), "100%");
}

}  // namespace
}  // namespace onpar
