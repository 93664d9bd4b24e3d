#include "load/quality.h"

#include <algorithm>

#include "base/json.h"
#include "base/text.h"

namespace onpar::load {
namespace {

std::string plain(std::string_view text) {
  std::string joined;
  for (const std::string_view word : words(text)) joined += (joined.empty() ? "" : " ") + lower_case(word);
  return joined;
}

/// Whether a word or a number runs on across this position, as "4" does in "42", "4.5" and "-4".
bool runs_on(std::string_view text, size_t at) {
  const auto byte = [&](size_t place) { return place < text.size() ? text[place] : ' '; };
  const auto is_word = [](char each) { return is_digit(each) || (each >= 'a' && each <= 'z'); };
  const auto is_mark = [&](size_t place) {
    return (byte(place) == '.' || byte(place) == ',') && is_digit(byte(place - 1)) && is_digit(byte(place + 1));
  };
  const bool is_signed = byte(at - 1) == '-' && is_digit(byte(at)) && !is_word(byte(at - 2));
  return (is_word(byte(at - 1)) && is_word(byte(at))) || is_mark(at) || is_mark(at - 1) || is_signed;
}

bool holds_text(std::string_view answer, std::string_view wanted) {
  for (size_t at = answer.find(wanted); at != std::string_view::npos; at = answer.find(wanted, at + 1)) {
    if (!runs_on(answer, at) && !runs_on(answer, at + wanted.size())) return true;
  }
  return false;
}

bool holds_json(const Json& answer, const Json& wanted) {
  if (wanted.is_array()) return answer.is_array() && std::ranges::equal(answer, wanted, holds_json);
  if (!wanted.is_object()) return answer == wanted;
  if (!answer.is_object()) return false;
  for (const auto& item : wanted.items()) {
    if (!answer.contains(item.key()) || !holds_json(answer[item.key()], item.value())) return false;
  }
  return true;
}

std::string_view without_fence(std::string_view text) {
  constexpr std::string_view fence = "```";
  text = trim(text);
  if (!text.starts_with(fence) || !text.ends_with(fence)) return text;
  text.remove_suffix(fence.size());
  return after(text, "\n").value_or("");
}

}  // namespace

bool meets(const Expectation& expected, std::string_view answer) {
  if (trim(answer).starts_with("<think>") || contains(answer, "</think>")) {
    answer = after(answer, "</think>").value_or("");
  }
  if (expected.kind != Expectation::Kind::json) return holds_text(plain(answer), plain(expected.value));
  const Result<Json> given = parse_json(without_fence(answer));
  const Result<Json> wanted = parse_json(expected.value);
  return given && wanted && holds_json(*given, *wanted);
}

}  // namespace onpar::load
