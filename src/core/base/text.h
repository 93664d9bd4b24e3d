#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace onpar {

inline constexpr size_t npos = std::string_view::npos;

constexpr bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }
constexpr bool is_letter(char byte) { return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z'); }
constexpr bool is_space(char byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }
constexpr bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}
/// In the shape, 9 stands for any digit and ? for any byte.
constexpr bool has_shape(std::string_view text, std::string_view shape) {
  for (size_t at = 0; at < shape.size() && at < text.size(); ++at) {
    if (shape[at] == '9' ? !is_digit(text[at]) : shape[at] != '?' && shape[at] != text[at]) return false;
  }
  return text.size() == shape.size();
}

bool contains_any(std::string_view text, std::initializer_list<std::string_view> parts);

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);

/// What follows the first occurrence of the marker.
std::optional<std::string_view> after(std::string_view text, std::string_view marker);

/// Every field, empty ones too.
std::vector<std::string_view> split(std::string_view text, char separator);

/// The runs of text between white space.
std::vector<std::string_view> words(std::string_view text);

std::string join(const std::vector<std::string>& parts, std::string_view separator);

/// "a", "a and b", "a, b and c"; past `most` items, "a, b and 5 more".
std::string listed(const std::vector<std::string>& items, size_t most = 8);

/// "1 step", "1,200 steps".
std::string counted(int64_t count, std::string_view noun);

/// The whole text, less surrounding space, as a number. Infinities and NaN are not numbers.
std::optional<int64_t> parse_integer(std::string_view text, int base = 10);
std::optional<double> parse_number(std::string_view text);

/// Replaces what a terminal would obey or could not show: control characters, direction overrides, broken UTF-8.
std::string printable(std::string_view text);

void append_utf8(std::string& text, char32_t code);

/// Turns each byte that is not part of a UTF-8 character into '?'.
void replace_broken_utf8(std::span<char> text);

/// At most `limit` bytes, cut between characters and ending in "..." if anything was dropped.
std::string shortened(std::string_view text, size_t limit);

/// Quoted, if need be, so that a shell reads it as one word.
std::string shell_word(std::string_view text);

/// The candidate that the text is most likely a misspelling of.
std::optional<std::string_view> closest(std::string_view text, const std::vector<std::string_view>& candidates);

/// For text that is used as it stands, where a letter in another encoding cannot be mended or dropped.
Result<void> require_utf8(std::string_view text);

}  // namespace onpar
