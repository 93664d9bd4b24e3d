#include "base/text.h"

#include <gmock/gmock.h>

#include "base/cell_numbers.h"
#include "base/quantity.h"
#include "base/statistics.h"
#include "base/table.h"
#include "base/unicode.h"
#include "base/units.h"
#include "support/results.h"

namespace onpar::test {
namespace {

using Strings = std::vector<std::string>;
using Numbers = std::vector<std::optional<double>>;

TEST(Text, NumbersMustFillTheText) {
  EXPECT_EQ(parse_integer(" -42 "), -42);
  EXPECT_EQ(parse_number("+1.5e3"), 1500);
  for (const char* text : {"", "1x", "nan", "inf", "+-1", "1e999"}) EXPECT_FALSE(parse_number(text)) << text;
  EXPECT_FALSE(parse_integer("9223372036854775808"));
}

TEST(Text, PrintableKeepsLanguagesAndDropsControls) {
  EXPECT_EQ(printable("größe 速度"), "größe 速度");
  EXPECT_EQ(printable("a\x1b[2Jb\nc\x7f"), "a?[2Jb c?");
  EXPECT_EQ(printable("\xc2\x9b \xff \xc0\x9b \xe2\x80"), "? ? ?? ??");
  EXPECT_EQ(printable(std::string{'\xe2', '\x80', '\xae'}), "?");
}

TEST(Text, ShortensBetweenCharacters) {
  EXPECT_EQ(shortened("abc", 3), "abc");
  EXPECT_EQ(shortened("aööööö", 7), "aö...");
}

TEST(Text, ListsAndQuotes) {
  EXPECT_EQ(listed({"a", "b", "c"}), "a, b and c");
  EXPECT_EQ(listed({"a", "b", "c", "d"}, 2), "a, b and 2 more");
  EXPECT_EQ(counted(1200, "step"), "1,200 steps");
  EXPECT_EQ(shell_word("run/a.json"), "run/a.json");
  EXPECT_EQ(shell_word("it's $(x)"), R"('it'\''s $(x)')");
  EXPECT_EQ(closest("diagnos", {"explain", "diagnose"}), "diagnose");
  EXPECT_EQ(closest("--josn", {"--jobs", "--json"}), "--json");
  EXPECT_EQ(closest("--ref", {"--reference"}), "--reference");
  EXPECT_FALSE(closest("--fast", {"--list", "--force"}));
  EXPECT_FALSE(closest("--foo", {"-o", "--force"}));
  EXPECT_FALSE(closest("xyz", {"explain", "diagnose"}));
}

TEST(Units, DurationsNeedAUnit) {
  EXPECT_DOUBLE_EQ(value_of(parse_duration_ms("9.86s")), 9860);
  EXPECT_DOUBLE_EQ(value_of(parse_duration_ms("9,86s")), 9860);
  EXPECT_DOUBLE_EQ(value_of(parse_duration_ms("450 MS")), 450);
  EXPECT_DOUBLE_EQ(value_of(parse_duration_ms("1h30m")), 5'400'000);
  EXPECT_THAT(error_of(parse_duration_ms("9.86")), testing::HasSubstr("'9.86' has no unit: write 9.86 ms, 9.86 s"));
  for (const char* text : {"", "s", "-1s", "1 parsec", "1e308h"}) EXPECT_FALSE(parse_duration_ms(text)) << text;
}

TEST(Units, FractionsAndFormats) {
  for (const char* text : {"95%", "95 %", "0.95", "95"}) EXPECT_DOUBLE_EQ(value_of(parse_ratio(text)), 0.95) << text;
  EXPECT_EQ(format_bytes(256 * mib), "256 MiB");
  EXPECT_EQ(format_bytes(1536), "1.5 KiB");
  EXPECT_EQ(format_count(-123456), "-123,456");
  EXPECT_EQ(format_duration(5.44), "5.4 ms");
  EXPECT_EQ(format_duration(32064), "32.06 s");
  EXPECT_EQ(format_duration(0.0999), "100 us");
}

TEST(Table, CellsUndoQuoting) {
  EXPECT_EQ(table_cells(R"(a, "b,""c""" ,,d)", ','), (Strings{"a", R"(b,"c")", "", "d"}));
  EXPECT_EQ(table_cells("  1   2 ", ' '), (Strings{"1", "2"}));
}

TEST(Table, FullWidthDigitsAreDigits) {
  EXPECT_EQ(table_cells("１２,３．５ ,名前！", ','), (std::vector<std::string>{"12", "3.5", "名前！"}));
}

TEST(Text, IsAsWideAsATerminalShowsIt) {
  EXPECT_EQ(display_width("gpu"), 3);
  EXPECT_EQ(display_width("名前"), 4);
  EXPECT_EQ(display_width("e\u0301"), 1);
}

TEST(Table, KeepsQuotesThatArePartOfTheText) {
  EXPECT_EQ(table_cells(R"(a 5" nail,"b,c")", ','), (Strings{R"(a 5" nail)", "b,c"}));
  EXPECT_EQ(table_cells(R"("Hi" he said,42)", ','), (Strings{R"("Hi" he said)", "42"}));
}

TEST(Table, AMarkInACountGroupsThousands) {
  for (const char* cell : {"4808", "4,808", "4.808", "4 808", "4\u202F808", "4\u2019808", "4808,0", "4.808E+03"})
    EXPECT_EQ(cell_count(cell), 4808) << cell;
  for (const char* cell : {"", "4,8", "-4", "48 08", "many"}) EXPECT_FALSE(cell_count(cell)) << cell;
}

Result<Numbers> column_numbers(const Strings& cells) {
  NumberColumn column;
  for (const std::string& cell : cells) column.add(cell);
  return column.numbers();
}

TEST(Table, TheColumnDecidesTheDecimalMark) {
  EXPECT_EQ(value_of(column_numbers({"1,234", "1,5", "n/a"})), (Numbers{1.234, 1.5, std::nullopt}));
  EXPECT_EQ(value_of(column_numbers({"1,234", "1,234.5"})), (Numbers{1234, 1234.5}));
  EXPECT_EQ(value_of(column_numbers({"1.234", "1 234,5"})), (Numbers{1234, 1234.5}));
  EXPECT_EQ(value_of(column_numbers({"1.234"})), (Numbers{1.234}));
  EXPECT_TRUE(contains(error_of(column_numbers({"1,234"})), "could be 1.234 or 1234"));
  EXPECT_TRUE(contains(error_of(column_numbers({"1,5", "1.5"})), "decimal comma"));
}

TEST(Statistics, KnownValues) {
  const std::vector<double> values{4, 1, 100, 2, 3};
  EXPECT_DOUBLE_EQ(mean(values), 22);
  EXPECT_DOUBLE_EQ(median(values), 3);
  EXPECT_DOUBLE_EQ(quantile(values, 0.875), 52);
  EXPECT_DOUBLE_EQ(variance(values), 1902.5);
  EXPECT_DOUBLE_EQ(robust_deviation(values), 1.4826);
  EXPECT_NEAR(critical_t95(4), 2.7764, 1e-4);
  EXPECT_NEAR(critical_t95(1e9), 1.96, 1e-3);
}

}  // namespace
}  // namespace onpar::test
