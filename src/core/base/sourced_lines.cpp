#include "base/sourced_lines.h"

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <utility>

#include <simdjson.h>

#include "base/text.h"

namespace onpar {
namespace {

constexpr size_t longest_name = 253;

template <typename Holds>
size_t span_of(std::string_view text, size_t from, Holds holds) {
  while (from < text.size() && holds(text[from])) ++from;
  return from;
}

constexpr bool is_blank(char byte) { return byte == ' '; }
constexpr bool is_host_byte(char byte) {
  return is_letter(byte) || is_digit(byte) || byte == '-' || byte == '.' || byte == '_';
}

/// In a shape, 9 stands for a digit and ? for any byte.
bool starts_like(std::string_view text, std::string_view shape) {
  return has_shape(text.substr(0, shape.size()), shape);
}

/// Drops the mark that ends a prefix, and the one blank after it. An empty line may have lost that blank.
bool drop_mark(std::string_view& text, size_t at, std::string_view mark) {
  if (!text.substr(at).starts_with(mark)) return false;
  at += mark.size();
  if (at < text.size() && text[at] != ' ') return false;
  text.remove_prefix(std::min(at + 1, text.size()));
  return true;
}

std::optional<int64_t> take_label(std::string_view& text, size_t from, std::string_view mark) {
  const size_t end = span_of(text, from, is_digit);
  if (end == from || end > from + 7 || !text.substr(end).starts_with(mark)) return std::nullopt;
  int64_t number = 0;
  for (const char digit : text.substr(from, end - from)) number = 10 * number + (digit - '0');
  text.remove_prefix(end + mark.size());
  return number;
}

std::optional<int64_t> take_srun(std::string_view& text) {
  std::string_view rest = text;
  const std::optional<int64_t> task = take_label(rest, span_of(text, 0, is_blank), ":");
  if (!task || !drop_mark(rest, 0, "")) return std::nullopt;
  text = rest;
  return task;
}

std::string_view take_pdsh(std::string_view& text) {
  std::string_view rest = text;
  // pdsh's own complaint about a host: "pdsh@login1: gpu003: ssh exited with exit code 255".
  if (rest.starts_with("pdsh@") && !drop_mark(rest, span_of(rest, 5, is_host_byte), ":")) return {};
  const std::string_view host = rest.substr(0, span_of(rest, 0, is_host_byte));
  if (host.empty() || host.size() > longest_name || !drop_mark(rest, host.size(), ":")) return {};
  if (is_digit(host.front()) && std::ranges::count(host, '.') != 3) return {};
  text = rest;
  return host;
}

/// Whether "name: " is likelier a host than a level, a key, a device or a counter.
bool is_host_name(std::string_view name) {
  constexpr auto others = std::to_array<std::string_view>({"step", "iter", "epoch", "batch", "rank", "mlx", "eth", "ib",
                                                           "en", "cpu", "card", "loss", "layer", "run", "trial"});
  const std::string_view stem = name.substr(0, span_of(name, 0, is_letter));
  return std::ranges::any_of(name, is_digit) && stem != "GPU" && stem != "NIC" &&
         std::ranges::find(others, lower_case(stem)) == others.end();
}

std::string_view take_compose(std::string_view& text) {
  const std::string_view name = text.substr(0, span_of(text, 0, is_host_byte));
  const size_t bar = span_of(text, name.size(), is_blank);
  const size_t number = name.find_last_not_of("0123456789");
  const bool is_service = number != npos && number + 1 < name.size() && (name[number] == '-' || name[number] == '_');
  return is_service && bar > name.size() && is_letter(name.front()) && drop_mark(text, bar, "|") ? name : "";
}

/// "[rank3]:", "[default3]:", "[1,3]<stdout>:" or "[pod/name/container] ".
bool take_bracketed(SourcedLine& line) {
  std::string_view& text = line.text;
  if (text.starts_with("[pod/")) {
    const std::string_view pod = text.substr(5, span_of(text, 5, is_host_byte) - 5);
    const size_t end = text.find(']');
    if (end == npos || !drop_mark(text, end, "]")) return false;
    line.host = pod;
    return true;
  }
  std::optional<int64_t> rank;
  if (text.starts_with("[rank")) {
    rank = take_label(text, 5, "]:");
    if (!rank) return false;
    line.is_local_rank = false;
    drop_mark(text, 0, "");
  } else if (text.starts_with("[default")) {
    rank = take_label(text, 8, "]:");
    if (!rank) return false;
    line.is_local_rank = true;
  } else if (text.starts_with("[1,")) {
    rank = take_label(text, 3, "]<stdout>:");
    if (!rank) rank = take_label(text, 3, "]<stderr>:");
    if (!rank) return false;
    line.task = rank;
  }
  if (rank) line.rank = rank;
  return rank.has_value();
}

/// "(TaskRunner pid=100) " or "(Worker pid=7, ip=10.0.0.2) ".
bool take_ray(SourcedLine& line) {
  const std::string_view inside = line.text.substr(0, std::min(line.text.find(')'), line.text.size()));
  if (inside.size() > 100 || !contains(inside, "pid=") || !drop_mark(line.text, inside.size(), ")")) return false;
  if (const std::optional<std::string_view> address = after(inside, " ip=")) line.host = *address;
  return true;
}

/// What follows syslog's time: "gpu018 kernel: " or "gpu018 python[412]: ".
bool take_sender(SourcedLine& line, size_t time_end) {
  const std::string_view text = line.text;
  const size_t host_end = span_of(text, time_end + 1, is_host_byte);
  if (host_end >= text.size() || host_end == time_end + 1 || text[time_end] != ' ' || text[host_end] != ' ')
    return false;
  const std::string_view host = text.substr(time_end + 1, host_end - time_end - 1);
  const size_t name_end = span_of(text, host_end + 1, [](char byte) { return is_host_byte(byte) || byte == '/'; });
  const std::string_view program = text.substr(host_end + 1, name_end - host_end - 1);
  const bool has_pid = text.substr(name_end).starts_with('[');
  // A logger's own "2026-05-20T07:00:00 INFO train: " has the same shape.
  const bool is_level = std::ranges::all_of(host, [](char byte) { return byte >= 'A' && byte <= 'Z'; });
  if (program.empty() || (program != "kernel" && (is_level || (!has_pid && !is_host_name(host))))) return false;
  if (!drop_mark(line.text, has_pid ? span_of(text, name_end + 1, is_digit) : name_end, has_pid ? "]:" : ":"))
    return false;
  line.time = text.substr(0, time_end);
  line.program = program;
  if (!host.starts_with("localhost")) line.host = host;  // Any machine's name until it has its own.
  return true;
}

/// The time of containerd, `kubectl logs --timestamps`, `docker logs -t`, `onpar record` or a system log.
bool take_iso_time(SourcedLine& line) {
  if (!starts_like(line.text, "9999-99-99T99:99:99")) return false;
  const size_t end = std::min(line.text.find(' '), line.text.size());
  if (end < line.text.size() && take_sender(line, end)) return true;
  constexpr size_t with_nanoseconds = 30;
  constexpr size_t with_microseconds = 27;
  const std::string_view time = line.text.substr(0, end);
  const bool has_stream =
      starts_like(line.text.substr(end), " stdout ?") || starts_like(line.text.substr(end), " stderr ?");
  const bool is_collectors =
      time.ends_with('Z') && (time.size() == with_nanoseconds || time.size() == with_microseconds);
  if (!has_stream && !is_collectors) return false;
  if (!drop_mark(line.text, has_stream ? end + 9 : end, "")) return false;
  line.time = time;
  return true;
}

bool take_named_time(SourcedLine& line) {
  constexpr std::string_view shape = "??? ?9 99:99:99";
  if (line.text.size() < shape.size() || line.text[3] != ' ' || !starts_like(line.text, shape)) return false;
  return take_sender(line, span_of(line.text, shape.size(), [](char byte) { return byte == '.' || is_digit(byte); }));
}

bool take_prefix(SourcedLine& line, LoosePrefixes& loose) {
  if (line.text.empty()) return false;
  const char first = line.text.front();
  if (first == '[') return take_bracketed(line);
  if (first == '(') return take_ray(line);
  if (loose.srun) {
    if (const std::optional<int64_t> task = take_srun(line.text)) {
      line.rank = line.task = task;
      loose.srun = false;
      return true;
    }
  }
  std::string_view rest = line.text;
  const std::string_view host = loose.compose ? take_compose(rest) : loose.pdsh ? take_pdsh(rest) : "";
  if (!host.empty() && (loose.has_plain_names || is_host_name(host))) {
    line.text = rest;
    line.host = host;
    loose.compose = loose.pdsh = false;
    return true;
  }
  return is_digit(first) ? take_iso_time(line) : take_named_time(line);
}

/// Counts the lines that each loose prefix would fit.
class Votes {
 public:
  void take(std::string_view text) {
    if (trim(text).empty()) return;
    ++lines_;
    std::string_view rest = text;
    if (const std::optional<int64_t> task = take_srun(rest)) {
      // lspci's dump of the configuration space: "10: 00 00 00 ...".
      if (!starts_like(rest, "?? ?? ?? ?? ?? ")) ++tasks_[*task];
    } else if (const std::string_view service = take_compose(rest); !service.empty()) {
      if (is_host_name(service)) ++services_;
    } else if (const std::string_view name = take_pdsh(rest); !name.empty()) {
      take_name(name, rest);
    }
  }

  [[nodiscard]] LoosePrefixes result() const {
    size_t labelled = 0;
    for (const auto& [task, count] : tasks_) labelled += count;
    // A step's number comes once, and a task's label again and again. Hundreds of tasks say the same thing.
    const bool labels_repeat = 2 * tasks_.size() <= labelled;
    const bool plain_names = plain_ > 0 && plain_ + hosts_ == lines_ && 4 * echoes_ >= lines_;
    return {.pdsh = plain_names || (hosts_ > 0 && 2 * hosts_ >= lines_),
            .has_plain_names = plain_names,
            .compose = services_ > 0 && 2 * services_ >= lines_,
            .srun = labelled > 0 && 2 * labelled >= lines_ && labels_repeat};
  }

 private:
  // A name with no digit is a host's only if others like it print the same lines.
  void take_name(std::string_view name, std::string_view rest) {
    if (is_host_name(name)) {
      ++hosts_;
    } else if (name == lower_case(name)) {
      ++plain_;
      if (rest.size() > 8 && first_speaker_.try_emplace(std::string(rest), name).first->second != name) ++echoes_;
    }
  }

  size_t lines_ = 0;
  size_t hosts_ = 0;
  size_t plain_ = 0;
  size_t echoes_ = 0;
  size_t services_ = 0;
  std::map<int64_t, size_t> tasks_;
  std::map<std::string, std::string> first_speaker_;
};

/// Takes lines out of JSON records, and joins those that Docker cut at 16 KiB.
class RecordReader {
 public:
  using Visit = std::function<void(const SourcedLine&)>;

  /// False if the line is no such record. A training log of JSON lines has a message too, beside figures of its own.
  bool take(const Line& line, LoosePrefixes loose, const Visit& visit) {
    if (!may_be_record(line.text)) return false;
    simdjson::dom::object record;
    if (parser_.parse(line.text.data(), line.text.size()).get(record) != simdjson::SUCCESS) return false;
    std::optional<std::string_view> message;
    std::string_view host;
    std::string_view time;
    bool is_docker = false;
    for (const auto [key, value] : record) {
      std::string_view text;
      if (value.get(text) != simdjson::SUCCESS) {
        if (value.is_number() && contains_any(key, {"step", "iter", "loss"})) return false;
      } else if (!message && std::ranges::find(message_keys, key) != message_keys.end()) {
        message = text;
      } else if (key == "_HOSTNAME" || key == "host" || key == "hostname") {
        host = text;
      } else if (key == "time" || key == "timestamp" || key == "@timestamp") {
        time = text;
      }
      is_docker |= key == "stream";
    }
    if (!message) return false;
    held_ += *message;
    constexpr size_t docker_piece = 16 * kib;
    if (is_docker && message->size() >= docker_piece && !message->ends_with('\n') && held_.size() < max_line_bytes / 2)
      return true;
    for_each_line_in(held_, [&](const Line& inner) {
      SourcedLine sourced = without_prefixes({inner.text, line.number}, loose);
      if (sourced.host.empty()) sourced.host = host;
      if (sourced.time.empty()) sourced.time = time;
      visit(sourced);
    });
    held_.clear();
    return true;
  }

 private:
  static constexpr auto message_keys =
      std::to_array<std::string_view>({"log", "message", "MESSAGE", "msg", "textPayload", "line"});

  /// Once the first records have held no message, the file's JSON is its own.
  bool may_be_record(std::string_view text) {
    constexpr int most_misses = 100;
    if (misses_ > most_misses) return false;
    const bool has_key = contains_any(
        text, {R"("log":)", R"("message":)", R"("MESSAGE")", R"("msg":)", R"("textPayload":)", R"("line":)"});
    misses_ = has_key ? 0 : misses_ + 1;
    return has_key;
  }

  simdjson::dom::parser parser_;
  std::string held_;
  int misses_ = 0;
};

}  // namespace

LoosePrefixes loose_prefixes_in(std::string_view head) {
  Votes votes;
  RecordReader records;
  const RecordReader::Visit vote = [&](const SourcedLine& line) { votes.take(line.text); };
  int64_t last = 0;
  for_each_line_in(head, [&](const Line& line) {
    // Only the first drawing of a progress bar has a prefix.
    if (std::exchange(last, line.number) == line.number) return;
    if (line.text.starts_with("{\"") && records.take(line, {}, vote)) return;
    votes.take(line.text.starts_with("[pod/") ? without_prefixes(line).text : line.text);
  });
  return votes.result();
}

SourcedLine without_prefixes(const Line& line, LoosePrefixes loose) {
  constexpr int most_prefixes = 6;
  SourcedLine sourced{line, line.text};
  for (int count = 0; count < most_prefixes && take_prefix(sourced, loose);) ++count;
  return sourced;
}

Result<void> for_each_sourced_line(Content& content, const std::function<void(const SourcedLine&)>& visit) {
  const LoosePrefixes loose = loose_prefixes_in(content.head());
  RecordReader records;
  return for_each_line(content, [&](const Line& line) {
    if (!line.text.starts_with("{\"") || !records.take(line, loose, visit)) visit(without_prefixes(line, loose));
  });
}

}  // namespace onpar
