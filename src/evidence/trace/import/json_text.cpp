#include "trace/import/json_text.h"

#include <array>
#include <bit>
#include <cstring>

#include "base/text.h"

namespace onpar::trace {
namespace {

size_t skip_space(std::string_view text, size_t at) {
  while (at < text.size() && is_space(text[at])) ++at;
  return at;
}

size_t last_non_space_before(std::string_view text, size_t at) {
  while (at > 0 && is_space(text[at - 1])) --at;
  return at == 0 ? npos : at - 1;
}

bool holds(std::string_view text, size_t at, char byte) { return at < text.size() && text[at] == byte; }

/// Whether `"word":` follows, after any space.
bool key_follows(std::string_view text, size_t at) {
  at = skip_space(text, at);
  if (!holds(text, at, '"')) return false;
  const size_t first = ++at;
  while (at < text.size() && (is_letter(text[at]) || text[at] == '_')) ++at;
  return at > first && holds(text, at, '"') && holds(text, skip_space(text, at + 1), ':');
}

bool starts_event(std::string_view text, size_t brace) {
  const size_t comma = last_non_space_before(text, brace);
  return holds(text, comma, ',') && holds(text, last_non_space_before(text, comma), '}') &&
         key_follows(text, brace + 1);
}

/// The closing quote of a string whose own quotes may be bare: the one before the next key or the end of the object.
size_t true_end_of_string(std::string_view text, size_t first) {
  for (size_t quote = text.find('"', first); quote != npos; quote = text.find('"', quote + 1)) {
    const size_t next = skip_space(text, quote + 1);
    if (holds(text, next, ',') && key_follows(text, next + 1)) return quote;
    if (!holds(text, next, '}') || text[quote - 1] == '\\') continue;
    const size_t beyond = skip_space(text, next + 1);
    if (beyond == text.size() || contains(",}]", text.substr(beyond, 1))) return quote;
  }
  return npos;
}

void repair_names(std::span<char> text) {
  constexpr std::string_view key = R"("name":)";
  constexpr size_t longest_name = 16384;
  const std::string_view view(text.data(), text.size());
  size_t at = 0;
  while (const void* found = memmem(view.data() + at, view.size() - at, key.data(), key.size())) {
    at = skip_space(view, static_cast<size_t>(static_cast<const char*>(found) - view.data()) + key.size());
    if (!holds(view, at, '"')) continue;
    const size_t first = at + 1;
    const size_t end = true_end_of_string(view.substr(0, first + longest_name), first);
    at = std::min(end == npos ? first + longest_name : end, view.size());
    if (end == npos || next_quote(view, first) == end) continue;
    // A well-formed name that is followed by a key with digits or spaces must be left as it is.
    if (contains(view.substr(first, end - first), R"(":)")) continue;
    std::replace(text.data() + first, text.data() + end, '"', '\'');
    if (text[end - 1] == '\\') text[end - 1] = '/';
  }
}

void repair_commas(std::span<char> text) {
  const std::string_view view(text.data(), text.size());
  for (size_t brace = view.find('}'); brace != npos; brace = view.find('}', brace + 1)) {
    const size_t before = last_non_space_before(view, brace);
    if (holds(view, before, ',')) text[before] = ' ';
  }
}

/// Scales by a power of ten and rounds to the nearest.
std::optional<Nanos> scaled(uint64_t digits, int64_t exponent) {
  if (exponent == 3 && digits <= INT64_MAX / 1000) return static_cast<Nanos>(digits * 1000);
  for (; exponent > 0 && digits != 0; --exponent) {
    if (__builtin_mul_overflow(digits, 10, &digits)) return std::nullopt;
  }
  for (; exponent < 0 && digits != 0; ++exponent) digits = digits / 10 + (exponent == -1 && digits % 10 >= 5 ? 1 : 0);
  return digits <= INT64_MAX ? std::optional(static_cast<Nanos>(digits)) : std::nullopt;
}

/// The value of eight bytes, if all are digits. Each multiplication joins neighbouring groups of digits.
std::optional<uint64_t> eight_digits(const char* text) {
  static_assert(std::endian::native == std::endian::little);
  constexpr uint64_t each_byte = 0x0101010101010101;
  uint64_t bytes = 0;
  std::memcpy(&bytes, text, sizeof bytes);
  bytes ^= '0' * each_byte;
  if (((bytes | (bytes + (0x80 - 10) * each_byte)) & 0x80 * each_byte) != 0) return std::nullopt;
  const uint64_t pairs = (bytes * 10 + (bytes >> 8)) & 0x00ff00ff00ff00ff;
  const uint64_t fours = (pairs * 100 + (pairs >> 16)) & 0x0000ffff0000ffff;
  return (fours * 10'000 + (fours >> 32)) & 0xffffffff;
}

}  // namespace

size_t first_event_start(std::string_view text) {
  size_t brace = text.find('{');
  while (brace != npos && !starts_event(text, brace)) brace = text.find('{', brace + 1);
  return brace;
}

size_t last_event_start(std::string_view text) {
  size_t brace = text.rfind('{');
  while (brace != npos && !starts_event(text, brace)) brace = text.substr(0, brace).rfind('{');
  return brace;
}

void repair_bytes(std::span<char> text) {
  // Blocks of a fixed size let the compiler use vector instructions.
  constexpr size_t block = 64;
  unsigned char seen = 0;
  const auto mend = [&seen](char& byte) {
    const auto code = static_cast<unsigned char>(byte);
    seen |= code;
    byte = static_cast<char>(std::max<unsigned char>(code, ' '));
  };
  size_t at = 0;
  for (; at + block <= text.size(); at += block) {
    std::array<char, block> bytes{};
    std::memcpy(bytes.data(), text.data() + at, block);
    for (char& byte : bytes) mend(byte);
    std::memcpy(text.data() + at, bytes.data(), block);
  }
  for (; at < text.size(); ++at) mend(text[at]);
  if (seen >= 0x80) replace_broken_utf8(text);
}

void repair_kineto_text(std::span<char> text) {
  repair_bytes(text);
  repair_commas(text);
  repair_names(text);
}

std::string unescaped(std::string_view raw) {
  std::string text;
  for (size_t at = raw.find('\\'); at != npos && at + 1 < raw.size(); at = raw.find('\\')) {
    text += raw.substr(0, at);
    const std::string_view digits = raw.substr(at + 2, 4);
    const int64_t code = raw[at + 1] == 'u' && digits.size() == 4 ? parse_integer(digits, 16).value_or(-1) : -1;
    if (code >= 0) {
      append_utf8(text, code >= 0xD800 && code < 0xE000 ? U'?' : static_cast<char32_t>(code));
      raw.remove_prefix(at + 6);
      continue;
    }
    // "\t" and "\n" in a name are far likelier to be "torch\nn\..." than a tab or a line break.
    if (!contains("\"\\/", raw.substr(at + 1, 1))) text += '\\';
    text += raw[at + 1];
    raw.remove_prefix(at + 2);
  }
  return text += raw;
}

std::optional<Nanos> parse_microseconds(std::string_view number) {
  const bool negative = number.starts_with('-');
  size_t at = negative ? 1 : 0;
  if (at == number.size() || !is_digit(number[at])) return std::nullopt;

  uint64_t digits = 0;
  int64_t exponent = 3;
  const auto read_digits = [&](int64_t if_kept, int64_t if_dropped) {
    for (; at < number.size() && is_digit(number[at]); ++at) {
      const bool fits = digits < UINT64_MAX / 10;
      if (fits) digits = digits * 10 + static_cast<uint64_t>(number[at] - '0');
      exponent += fits ? if_kept : if_dropped;
    }
  };
  while (at < 16 && number.size() - at >= 8) {
    const std::optional<uint64_t> eight = eight_digits(number.data() + at);
    if (!eight) break;
    digits = digits * 100'000'000 + *eight;
    at += 8;
  }
  read_digits(0, 1);
  if (holds(number, at, '.')) {
    ++at;
    read_digits(-1, 0);
  }
  if (holds(number, at, 'e') || holds(number, at, 'E')) {
    const std::optional<int64_t> power = parse_integer(number.substr(at + 1));
    if (!power || *power > 400 || *power < -400) return std::nullopt;
    exponent += *power;
  } else if (skip_space(number, at) != number.size()) {
    return std::nullopt;
  }
  const std::optional<Nanos> time = scaled(digits, exponent);
  if (!time) return std::nullopt;
  return negative ? -*time : *time;
}

}  // namespace onpar::trace
