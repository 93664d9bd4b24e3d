#include "record/secrets.h"

#include <algorithm>
#include <array>
#include <utility>

#include <re2/re2.h>

#include "base/text.h"

namespace onpar::record {
namespace {

constexpr std::string_view mask_text = "[secret]";
constexpr size_t shortest_secret = 6;

// Each group is what precedes a secret, and stays.
constexpr const char* known_forms =
    R"((^|[^\w]))"
    R"((?:hf_|gh[pousr]_|github_pat_|glpat-|nvapi-|sk-|xox[abprs]-|AKIA|ASIA|eyJ)[\w.-]{16,})"
    R"(|(://[^/\s:@]+:)[^/\s@]+@)"
    R"(|((?i:bearer|(?:password|passwd|secret|api[_-]?key|access[_-]?key|(?:hf|hub|auth|access|api)[_-]token)["']?[ .]*[:=]?|\btoken["']? *[:=]) *["']?)[\w+/=.~-]{12,})";

bool names_a_secret(std::string_view name, std::string_view value) {
  std::string lower = lower_case(name);
  const auto is_no_letter = [](char byte) { return byte < 'a' || byte > 'z'; };
  std::ranges::replace_if(lower, is_no_letter, ' ');
  // SORT_KEY=throughput and the shell's PWD would mask a log's own words.
  const bool is_a_word = value.size() < 16 && std::ranges::none_of(value, is_no_letter);
  return std::ranges::any_of(words(lower), [&](std::string_view word) {
    constexpr std::array endings{"token",  "secret",     "password",    "passwd", "passphrase",
                                 "apikey", "credential", "credentials", "cookie"};
    if (std::ranges::any_of(endings, [&](std::string_view ending) { return word.ends_with(ending); })) return true;
    if (word.ends_with("key") || word.ends_with("auth")) return !is_a_word;
    return word == "pass" || word == "pat" || word == "pw" || (word == "pwd" && !value.starts_with('/'));
  });
}

/// A long run of mixed letters and digits, which no name or number has.
bool looks_random(std::string_view value) {
  size_t length = 0;
  size_t digits = 0;
  for (const char byte : lower_case(value)) {
    const bool continues = is_digit(byte) || (byte >= 'a' && byte <= 'z');
    length = continues ? length + 1 : 0;
    digits = continues ? digits + (is_digit(byte) ? 1 : 0) : 0;
    if (length >= 20 && digits > 0 && digits < length) return true;
  }
  return false;
}

}  // namespace

Secrets::Secrets(std::span<const std::string> environment, std::span<const std::string> command)
    : forms_(std::make_shared<const RE2>(known_forms, RE2::Latin1)) {
  const auto consider_word = [&](std::string_view before, std::string_view word) {
    if (const std::optional<std::string_view> value = after(word, "="))
      consider(word.substr(0, word.find('=')), *value);
    if (!word.starts_with('-')) consider(before.starts_with('-') && !contains(before, "=") ? before : "", word);
  };
  for (const std::string& entry : environment)
    consider(entry.substr(0, entry.find('=')), after(entry, "=").value_or(""));
  std::string_view before;
  for (const std::string& argument : command) {
    consider_word(before, argument);
    // `sh -c` holds a whole command in one argument.
    for (const std::string_view word : words(argument)) consider_word(std::exchange(before, word), word);
  }
  // The longest first, since one may hold another.
  std::ranges::sort(values_, std::greater(), [](const std::string& value) { return std::pair(value.size(), value); });
  values_.erase(std::unique(values_.begin(), values_.end()), values_.end());
}

void Secrets::consider(std::string_view name, std::string_view value) {
  const bool is_named = names_a_secret(name, value);
  for (std::string_view part : split(value, '\n')) {
    part = trim(part);
    while (part.starts_with('"') || part.starts_with('\'')) part.remove_prefix(1);
    while (part.ends_with('"') || part.ends_with('\'') || part.ends_with(';')) part.remove_suffix(1);
    // A short number, as in MAX_TOKEN=131072, would mask the log's own figures.
    const bool is_plain = part.size() < shortest_secret || (parse_number(part) && part.size() < 12);
    if (!is_plain && (is_named || (looks_random(part) && !contains(part, " ")))) values_.emplace_back(part);
  }
}

void Secrets::mask(std::string& line) const {
  for (const std::string& value : values_) {
    for (size_t at = line.find(value); at != std::string::npos; at = line.find(value, at + mask_text.size()))
      line.replace(at, value.size(), mask_text);
  }
  RE2::GlobalReplace(&line, *forms_, R"(\1\2\3[secret])");
}

}  // namespace onpar::record
