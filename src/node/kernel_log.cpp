#include "node/kernel_log.h"

#include <fmt/core.h>

#include "base/text.h"
#include "node/parsing.h"

namespace onpar::node {
namespace {

constexpr size_t most_events = 10'000;

/// When a line was logged, in the log's own notation.
std::string time_of(std::string_view line) {
  line = trim(line);
  if (line.starts_with('[')) return shortened(trim(before_any(line.substr(1), "]")), 40);
  const std::vector<std::string_view> record = split(before_any(line, ";"), ',');
  if (const auto microseconds = record.size() >= 4 ? parse_integer(record[2]) : std::nullopt) {
    return fmt::format("{} s after boot", *microseconds / 1'000'000);
  }
  const std::vector<std::string_view> parts = words(line.substr(0, 40));
  if (!parts.empty() && is_digit(parts[0].front()) && contains(parts[0], "T")) return std::string(parts[0]);
  if (parts.size() > 2 && is_digit(parts[1].front()) && contains(parts[2], ":")) {
    return fmt::format("{} {} {}", parts[0], parts[1], parts[2]);
  }
  return "";
}

std::string_view word_after(std::string_view line, std::string_view marker) {
  return before_any(trim(after(line, marker).value_or("")), " ,;)");
}

struct Fault {
  std::string address;
  int64_t code = 0;
};

/// From what follows "Xid (", as in "PCI:0000:9b:00): 119, ...".
std::optional<Fault> fault_of(std::string_view rest) {
  const std::string_view device = before_any(rest, ") ");  // Under MIG, the instance follows.
  const std::string_view code_onwards = trim(after(rest, "):").value_or(""));
  const auto code = parse_integer(before_any(code_onwards, ","));
  if (!code || !contains(code_onwards, ",")) return std::nullopt;  // Without the comma, the code may be cut short.
  return Fault{pci_address(after(device, "PCI:").value_or(device)).value_or("unknown"), *code};
}

}  // namespace

void LogEvents::add(const std::string& key, std::string_view line, std::string_view what) {
  if (events_.size() >= most_events && !events_.contains(key)) return;
  Event& event = events_[key];
  const std::string time = time_of(line);
  event = {event.count + 1, number_, fmt::format("{}{}{}", what, time.empty() ? "" : ", last at ", time)};
}

void LogEvents::set(const std::string& key, std::string_view text) {
  events_[key] = {.line = number_, .text = shortened(text, 60), .is_counted = false};
}

void LogEvents::take_xid(std::string_view line, std::string_view rest) {
  const std::optional<Fault> fault = fault_of(rest);
  if (!fault) {
    add("log/garbled_xid", line, "an Xid whose number cannot be read");
    return;
  }
  std::string detail;
  if (fault->code == 154) {  // "GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)"
    detail = shortened(before_any(after(after(rest, " to 0x").value_or(""), "(").value_or(""), ")"), 40);
  } else if (contains(rest, " Nonfatal")) {
    detail = "Nonfatal";
  }
  const std::string name = fmt::format("{}{}{}", fault->code, detail.empty() ? "" : " ", detail);
  if (detail != "None" && !contains(detail, "/"))
    add(fmt::format("log/xid/{}/{}", fault->address, name), line, "Xid " + name);
}

void LogEvents::take_sxid(std::string_view line, std::string_view rest) {
  const std::optional<Fault> fault = fault_of(rest);
  // One error is printed over several lines, and only the first says how bad it is.
  if (!fault || !contains_any(rest, {", Fatal", ", Non-fatal"})) return;
  const std::string_view severity = contains(rest, ", Fatal") ? "fatal" : "non-fatal";
  const int64_t port = parse_integer(word_after(rest, "Link ")).value_or(-1);
  add(fmt::format("log/sxid/{}/{} {}", fault->address, severity, port), line, fmt::format("SXid {}", fault->code));
}

// The message can span three lines, of which the first names the GPU.
void LogEvents::take_lost_gpu(std::string_view line) {
  for (const std::string_view marker : {"NVIDIA GPU ", "NVRM: GPU at ", "NVRM: GPU "}) {
    std::string_view address = word_after(line, marker);
    address = after(address, "PCI:").value_or(address);
    if (address.ends_with(':')) address.remove_suffix(1);
    named_gpu_ = pci_address(address).value_or(named_gpu_);
  }
  if (contains(line, "fallen off the bus")) {
    add("log/lost/" + (named_gpu_.empty() ? "unknown" : named_gpu_), line, "fallen off the bus");
  }
}

void LogEvents::take_fabric_manager(std::string_view line) {
  if (const auto rest = after(line, "detected NVSwitch ")) {
    const std::string address = pci_address(word_after(*rest, "pci bus id ")).value_or("unknown");
    const std::string_view severity = rest->starts_with("fatal") ? "fatal" : "non-fatal";
    add(fmt::format("log/sxid/{}/{} {}", address, severity, parse_integer(word_after(*rest, " port ")).value_or(-1)),
        line, fmt::format("SXid {}", parse_integer(word_after(*rest, "error ")).value_or(0)));
  } else if (contains(line, "Fabric Manager version ")) {
    set("log/fabric_manager/version", word_after(line, "Fabric Manager version "));
    events_.erase("log/fabric_manager/mismatch");
  } else if (contains(line, "match with driver version")) {
    set("log/fabric_manager/mismatch", word_after(line, "match with driver version"));
  }
}

void LogEvents::take(std::string_view line, int64_t number) {
  number_ = number;
  if (const auto switch_fault = after(line, "SXid (")) {
    take_sxid(line, *switch_fault);
  } else if (const auto gpu_fault = after(line, "NVRM: Xid (")) {
    take_xid(line, *gpu_fault);
  } else if (contains(line, "NVRM: API mismatch")) {
    add("log/driver_mismatch", line, "API mismatch");
  } else if (contains(line, "NVRM: ")) {
    take_lost_gpu(line);
  } else if (contains(line, "Default domain type:")) {
    set("log/iommu_default", word_after(line, "Default domain type:"));
  } else if (contains(line, "heap alloc:")) {
    set("log/init_on_alloc", word_after(line, "heap alloc:") == "on" ? "1" : "0");
  } else {
    take_fabric_manager(line);
  }
}

void LogEvents::for_each(const std::function<void(const std::string&, const std::string&, int64_t)>& visit) const {
  for (const auto& [key, event] : events_) {
    visit(key, event.is_counted ? fmt::format("{} x {}", event.count, event.text) : event.text, event.line);
  }
}

}  // namespace onpar::node
