#include "base/quantity.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "base/cell_numbers.h"
#include "base/text.h"
#include "base/units.h"

namespace onpar {
namespace {

constexpr double largest = 1e21;

struct Unit {
  std::string_view names;
  double factor;
};

constexpr auto multiples =
    std::to_array<Unit>({{"k thousand", 1e3}, {"m million", 1e6}, {"b bn g billion", 1e9}, {"t trillion", 1e12}});

constexpr auto ms_by_unit = std::to_array<Unit>({{"ms millisecond milliseconds", 1},
                                                 {"s sec secs second seconds", 1e3},
                                                 {"m min mins minute minutes", 60e3},
                                                 {"h hr hrs hour hours", 1e3 * seconds_an_hour},
                                                 {"us \u00B5s \u03BCs", 1e-3},
                                                 {"ns", 1e-6},
                                                 {"d day days", 1e3 * seconds_a_day},
                                                 {"w wk wks week weeks", 7e3 * seconds_a_day},
                                                 {"mo month months", 1e3 * seconds_a_month},
                                                 {"y yr year years", 365e3 * seconds_a_day}});

constexpr auto periods =
    std::to_array<Unit>({{"hourly", seconds_an_hour}, {"daily", seconds_a_day}, {"weekly", 7 * seconds_a_day}});

constexpr auto prefixes = std::to_array<Unit>({{"k kilo", 1e3},
                                               {"m mega", 1e6},
                                               {"g giga", 1e9},
                                               {"t tera", 1e12},
                                               {"p peta", 1e15},
                                               {"ki kibi", 0x1p10},
                                               {"mi mebi", 0x1p20},
                                               {"gi gibi", 0x1p30},
                                               {"ti tebi", 0x1p40},
                                               {"pi pebi", 0x1p50}});

std::optional<double> factor_of(std::span<const Unit> units, std::string_view name) {
  const std::string wanted = lower_case(name);
  for (const Unit& unit : units) {
    if (std::ranges::count(words(unit.names), wanted) > 0) return unit.factor;
  }
  return std::nullopt;
}

std::optional<double> seconds_in(std::string_view unit) {
  const std::optional<double> ms = factor_of(ms_by_unit, unit);
  return ms ? std::optional(*ms / 1e3) : std::nullopt;
}

std::string shown(std::string_view text) { return shortened(printable(trim(text)), 40); }

/// With the spaces that word processors and spreadsheets put in numbers made plain.
std::string plain(std::string_view text) {
  std::string result(text);
  for (const std::string_view space : {"\u00A0", "\u202F", "\u2009"}) {
    for (size_t at = 0; (at = result.find(space, at)) != std::string::npos;) result.replace(at, space.size(), " ");
  }
  return std::string(trim(result));
}

bool drop_suffix(std::string_view& text, std::string_view lower_suffix) {
  if (!lower_case(text).ends_with(lower_suffix)) return false;
  text = trim(text.substr(0, text.size() - lower_suffix.size()));
  return true;
}

struct Measure {
  double amount;
  std::string_view unit;
};

std::optional<Measure> measure_of(std::string_view text) {
  const auto digit_at = [&](size_t at) { return at < text.size() && is_digit(text[at]); };
  size_t end = 0;
  while (digit_at(end) || (digit_at(end + 1) && contains(".,_' ", text.substr(end, 1)))) ++end;
  if (end < text.size() && (text[end] == 'e' || text[end] == 'E')) {
    size_t past = end + 1;
    if (digit_at(past + 1) && (text[past] == '+' || text[past] == '-')) ++past;
    if (!digit_at(past)) past = end;
    while (digit_at(past)) ++past;
    end = past;
  }
  const std::optional<double> amount = lone_number(text.substr(0, end));
  if (!amount || *amount > largest) return std::nullopt;
  return Measure{*amount, trim(text.substr(end))};
}

std::optional<double> amount_of(std::string_view text) {
  const std::optional<Measure> measure = measure_of(text);
  if (!measure) return std::nullopt;
  const std::optional<double> factor = measure->unit.empty() ? 1 : factor_of(multiples, measure->unit);
  return factor ? std::optional(measure->amount * *factor) : std::nullopt;
}

/// The seconds in a closing "/h" or "per day", which it takes off. A lone "m" could be a minute or a month.
std::optional<double> drop_period(std::string_view& text) {
  for (const std::string_view per : {"/", " per ", " a ", " an "}) {
    const size_t at = text.rfind(per);
    if (at == std::string_view::npos) continue;
    const std::string unit = lower_case(trim(text.substr(at + per.size())));
    const std::optional<double> period = unit == "m" ? std::nullopt : seconds_in(unit);
    if (period) text = trim(text.substr(0, at));
    return period;
  }
  return std::nullopt;
}

/// As Slurm writes a time: 01:30:00 or 2-12:00:00. With one colon it could be hours or minutes, and is not read.
std::optional<double> clock_seconds(std::string_view text) {
  const size_t dash = text.find('-');
  std::vector<std::string_view> fields = split(text.substr(dash + 1), ':');
  fields.insert(fields.begin(), dash == std::string_view::npos ? "0" : text.substr(0, dash));
  constexpr std::array<double, 4> factors{seconds_a_day, seconds_an_hour, 60, 1};
  if (fields.size() != factors.size()) return std::nullopt;
  double seconds = 0;
  for (size_t index = 0; index < factors.size(); ++index) {
    const std::optional<int64_t> count = parse_integer(fields[index]);
    if (!count || *count < 0 || (index > 1 && *count > 59)) return std::nullopt;
    seconds += static_cast<double>(*count) * factors[index];
  }
  return seconds;
}

/// Much of Europe groups thousands with a point, so "8.000" has two readings.
Result<void> refuse_point_group(std::string_view text) {
  text = trim(text);
  const size_t start = std::min(text.find_first_of("0123456789"), text.size());
  const size_t end = std::min(text.find_first_not_of("0123456789.,", start), text.size());
  const std::string_view number = text.substr(start, end - start);
  const size_t point = number.find_first_of(".,");
  if (point > 3 || number.front() == '0' || number.substr(point) != ".000") return {};
  return error("'{0}' could be {1}{2} or {1},000{2}: write one of them", shown(text),
               shown(text.substr(0, start + point)), shortened(printable(text.substr(end)), 20));
}

enum class Base { bit, byte, small_b, capital_b, none };

struct DataUnit {
  Base base = Base::none;
  std::string prefix;  ///< As it would be printed: "G", "Gi".
  double factor = 1;
  bool is_lower_case = false;
};

std::optional<DataUnit> data_unit_of(std::string_view text) {
  DataUnit unit{.is_lower_case = text == lower_case(text)};
  const bool ends_in_capital = text.ends_with('B');
  if (drop_suffix(text, "bits") || drop_suffix(text, "bit")) {
    unit.base = Base::bit;
  } else if (drop_suffix(text, "bytes") || drop_suffix(text, "byte")) {
    unit.base = Base::byte;
  } else if (drop_suffix(text, "b")) {
    unit.base = ends_in_capital ? Base::capital_b : Base::small_b;
  }
  if (text.empty()) return unit;
  const std::optional<double> factor = factor_of(prefixes, text);
  if (!factor) return std::nullopt;
  unit.factor = *factor;
  unit.prefix = {static_cast<char>(lower_case(text).front() - 'a' + 'A')};
  if (std::fmod(std::log2(*factor), 10) == 0) unit.prefix += 'i';
  return unit;
}

}  // namespace

Result<double> parse_amount(std::string_view text) {
  ONPAR_TRY(refuse_point_group(text));
  if (const std::optional<double> amount = amount_of(plain(text))) return *amount;
  return error("'{}' is not a number such as 16,384 or 70B", shown(text));
}

Result<double> parse_token_length(std::string_view text) {
  ONPAR_TRY(refuse_point_group(text));
  const std::string typed = plain(text);
  std::string_view number = typed;
  drop_suffix(number, "tokens");
  if (const std::optional<Measure> measure = measure_of(number)) {
    if (measure->unit.empty()) return measure->amount;
    if (const auto factor = factor_of(prefixes, std::string(measure->unit) + "i")) return measure->amount * *factor;
  }
  return error("'{}' is not a length such as 8192 or 32k", shown(text));
}

Result<double> parse_size(std::string_view text) {
  const std::string typed = plain(text);
  const std::optional<Measure> measure = measure_of(typed);
  const std::optional<DataUnit> unit = measure ? data_unit_of(measure->unit) : std::nullopt;
  if (!unit) return error("'{}' is not a size such as 300TB or 1.2 TiB", shown(text));
  const double amount = measure->amount;
  if (measure->unit.empty() && amount > 0) return error("'{0}' has no unit: write {0} GB or {0} TB", shown(text));
  if (unit->base == Base::none && unit->prefix.size() == 1) {
    return error("'{0}' could be {1:g} {2}B or {1:g} {2}iB: write one of them", shown(text), amount, unit->prefix);
  }
  ONPAR_TRY(refuse_point_group(text));
  // Nobody sizes a file in bits, so "300tb" is bytes. "300Tb" says bits, and probably means bytes.
  if (unit->base == Base::small_b && !unit->is_lower_case) {
    return error("'{0}' could be bytes ({1:g} {2}B) or bits ({1:g} {2}bit, which is {3:g} {2}B): write one of them",
                 shown(text), amount, unit->prefix, amount / 8);
  }
  return amount * unit->factor / (unit->base == Base::bit ? 8 : 1);
}

Result<int64_t> parse_bytes(std::string_view text) {
  std::string spelt = plain(text);
  if (!spelt.empty() && is_digit(spelt.back())) spelt += "B";
  if (!spelt.empty() && contains("kmgtKMGT", spelt.substr(spelt.size() - 1))) spelt += "iB";
  const double bytes = parse_size(spelt).value_or(0);
  if (bytes >= 1 && bytes <= 1e15 && !contains(lower_case(spelt), "bit")) return std::llround(bytes);
  return error("'{}' is not a size such as 64M, 8GiB or 8GB", shown(text));
}

Result<double> parse_bandwidth(std::string_view text) {
  ONPAR_TRY(refuse_point_group(text));
  const std::string typed = plain(text);
  std::optional<Measure> measure = measure_of(typed);
  double lanes = 1;
  for (const std::string_view times : {"x", "*", "\u00D7"}) {
    if (!measure || !measure->unit.starts_with(times)) continue;
    lanes *= measure->amount;
    measure = measure_of(trim(measure->unit.substr(times.size())));
  }
  std::string_view name = measure ? measure->unit : "";
  const bool is_all_capitals = name.ends_with('S');
  const bool says_bps = drop_suffix(name, "ps");
  const bool says_gige = lower_case(name) == "gige" || lower_case(name) == "ge";
  if (says_gige) name = "GbE";
  const bool is_ethernet = lower_case(name).ends_with("be") && drop_suffix(name, "e");
  const std::optional<double> period = says_bps ? 1 : drop_period(name);
  const std::optional<DataUnit> unit = measure ? data_unit_of(name) : std::nullopt;
  if (!unit) return error("'{}' is not a rate such as 10 Gb/s or 2 GB/s", shown(text));

  const double rate = lanes * measure->amount / period.value_or(1);
  const bool is_small_b = unit->base == Base::small_b && (says_bps || !unit->is_lower_case);
  const bool is_capital_b = unit->base == Base::capital_b && !is_all_capitals;
  if (unit->base == Base::bit || is_ethernet || is_small_b) return rate * unit->factor / 8;
  if (period && (unit->base == Base::byte || is_capital_b)) return rate * unit->factor;
  return error("'{0}' could be bits ({1:g} {2}b/s) or bytes ({1:g} {2}B/s, eight times as fast): write one of them",
               shown(text), rate, unit->prefix.empty() ? "G" : unit->prefix);
}

Result<double> parse_duration_ms(std::string_view text) {
  const std::string typed = plain(text);
  if (const std::optional<double> seconds = clock_seconds(typed)) return *seconds * 1e3;
  if (const std::optional<double> seconds = factor_of(periods, typed)) return *seconds * 1e3;
  std::string_view rest = typed;
  double ms = 0;
  do {
    const std::optional<Measure> measure = measure_of(rest);
    if (measure && measure->unit.empty() && rest == typed) {
      if (measure->amount == 0) return 0;
      return error("'{0}' has no unit: write {0} ms, {0} s, {0} min, {0} h or {0} days", shown(text));
    }
    rest = measure ? measure->unit : "";
    const size_t next = std::min(rest.find_first_of("0123456789"), rest.size());
    std::string_view unit = trim(rest.substr(0, next));
    for (const std::string_view joint : {" and", ","}) drop_suffix(unit, joint);
    if (next == rest.size()) drop_suffix(unit, ".");
    const std::optional<double> factor = factor_of(ms_by_unit, unit);
    if (!factor) return error("'{}' is not a time such as 450ms, 9.86s, 1h30m or 3 weeks", shown(text));
    ms += measure->amount * *factor;
    rest.remove_prefix(next);
  } while (!rest.empty());
  return ms;
}

Result<double> parse_time_span(std::string_view text) { return ONPAR_TRY(parse_duration_ms(text)) / 1e3; }

Result<double> parse_step_time(std::string_view text) {
  const double seconds = ONPAR_TRY(parse_time_span(text));
  if (seconds <= 0) return error("it must be above zero");
  const std::string typed = plain(text);
  const std::optional<Measure> measure = measure_of(typed);
  if (measure && seconds_in(measure->unit) == 1 && seconds >= 1000 && contains(typed, ",") && !contains(typed, "."))
    return error("'{}' could be {:g} s or {:g} s: write one of them", shown(text), seconds / 1000, seconds);
  return seconds;
}

Result<double> parse_days(std::string_view text) {
  const std::string typed = plain(text);
  const std::optional<Measure> measure = measure_of(typed);
  if (measure && measure->unit.empty()) return measure->amount * seconds_a_day;
  if (measure && lower_case(measure->unit) == "m") {
    return error("'{0}' could be {1:g} minutes or {1:g} months: write one of them", shown(text), measure->amount);
  }
  return parse_time_span(text);
}

Result<double> parse_frequency(std::string_view text) {
  ONPAR_TRY(refuse_point_group(text));
  const std::string typed = lower_case(plain(text));
  std::string_view events = typed;
  std::optional<double> period = 1;
  if (drop_suffix(events, "rpm")) period = 60;
  if (!drop_suffix(events, "rps")) drop_suffix(events, "qps");
  for (const std::string_view per : {"/", " per ", " a ", " an "}) {
    const size_t at = events.find(per);
    if (at == std::string_view::npos) continue;
    const std::string_view unit = trim(events.substr(at + per.size()));
    if (unit == "m") return error("'{}' could be for a minute or a month: write /min or /month", shown(text));
    period = seconds_in(unit);
    events = trim(events.substr(0, at));
  }
  for (const std::string_view noun : {"requests", "req", "results", "steps"}) drop_suffix(events, noun);
  const std::optional<double> count = amount_of(events);
  if (!count || !period) return error("'{}' is not a rate such as 50/s or 2M a day", shown(text));
  return *count / *period;
}

/// The last two stand for the currencies of several countries.
constexpr auto currency_signs = std::to_array<std::pair<std::string_view, std::string_view>>({{"usd", "USD"},
                                                                                              {"eur", "EUR"},
                                                                                              {"gbp", "GBP"},
                                                                                              {"\u20AC", "EUR"},
                                                                                              {"\u00A3", "GBP"},
                                                                                              {"$", "$"},
                                                                                              {"\u00A5", "\u00A5"}});

Result<std::string> currency_of(const std::optional<std::string>& stated, const std::vector<std::string>& amounts) {
  std::string currency(trim(stated.value_or("")));
  if (stated && (currency.size() != 3 || !std::ranges::all_of(currency, is_letter)))
    return error("--currency: '{}' is not a code of three letters, such as USD or EUR", shown(*stated));
  for (char& letter : currency) letter = static_cast<char>(std::toupper(letter));
  for (const auto& [sign, code] : currency_signs) {
    const auto typed =
        std::ranges::find_if(amounts, [&](const std::string& it) { return contains(lower_case(it), sign); });
    if (typed == amounts.end() || currency == code) continue;
    const bool may_be_its_sign = sign == code && currency != "EUR" && currency != "GBP" && currency != "$";
    if (currency.empty()) {
      currency = code;
    } else if (!may_be_its_sign) {
      return error("'{}' is not in {}, and onpar converts no currency", shown(*typed), currency);
    }
  }
  return currency;
}

Result<double> parse_money(std::string_view text) {
  ONPAR_TRY(refuse_point_group(text));
  const std::string typed = lower_case(plain(text));
  std::string_view number = typed;
  for (const auto& [sign, code] : currency_signs) {
    if (number.starts_with(sign)) number = trim(number.substr(sign.size()));
    drop_suffix(number, sign);
  }
  if (const std::optional<double> amount = amount_of(number)) return *amount;
  return error("'{}' is not an amount of money such as 2.50 or $400k", shown(text));
}

Result<double> parse_ratio(std::string_view text) {
  const std::string typed = plain(text);
  const std::optional<Measure> measure = measure_of(typed);
  const bool is_bare = measure && measure->unit.empty();
  if (!measure || !(is_bare || measure->unit == "%"))
    return error("'{}' is not a share such as 90% or 0.9", shown(text));
  const double amount = measure->amount;
  if (is_bare && amount > 1 && amount < 5) {
    return error("'{}' could be {:g}% or {:g}%: write one of them", shown(text), amount, amount * 100);
  }
  return is_bare && amount <= 1 ? amount : amount / 100;
}

Result<double> parse_share(std::string_view text) {
  const double share = ONPAR_TRY(parse_ratio(text));
  if (share > 1) return error("'{}' is not a share from 0 to 100%, such as 90% or 0.9", shown(text));
  return share;
}

Result<double> parse_bar(std::string_view text) {
  const double bar = ONPAR_TRY(parse_ratio(text));
  if (bar <= 0) return error("it must be above zero");
  return bar;
}

Result<int64_t> parse_count_within(std::string_view text, int64_t least, int64_t most) {
  const double count = parse_amount(text).value_or(-1);
  if (count >= static_cast<double>(least) && count <= static_cast<double>(most) && count == std::floor(count))
    return std::llround(count);
  return error("'{}' is not a whole number from {} to {}", shown(text), least, format_count(most));
}

}  // namespace onpar
