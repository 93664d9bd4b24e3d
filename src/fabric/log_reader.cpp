#include "fabric/log_reader.h"

#include <array>

#include "fabric/log_messages.h"
#include "fabric/scanner.h"

namespace onpar::fabric {
namespace {

constexpr size_t none = std::string_view::npos;
constexpr size_t most_hosts = 16384;
constexpr size_t most_transports = 64;
constexpr int most_devices = 64;

// The only collectives that NCCL has a cost model for.
constexpr std::array<std::pair<std::string_view, Collective>, 5> tuned_collectives{{
    {"AllReduce: ", Collective::all_reduce},
    {"AllGather: ", Collective::all_gather},
    {"ReduceScatter: ", Collective::reduce_scatter},
    {"Broadcast: ", Collective::broadcast},
    {"Reduce: ", Collective::reduce},
}};

template <typename Predicate>
std::string_view take_last(std::string_view& text, Predicate holds) {
  size_t start = text.size();
  while (start > 0 && holds(text[start - 1])) --start;
  const std::string_view taken = text.substr(start);
  text.remove_suffix(taken.size());
  return taken;
}

bool drop_last(std::string_view& text, char byte) {
  if (!text.ends_with(byte)) return false;
  text.remove_suffix(1);
  return true;
}

struct NetChannel {
  std::string_view network;
  bool is_direct = false;
};

// "IB/0(3)/GDRDMA(PCI)/Shared". Anything left over means that the line was torn, and then it proves nothing.
std::optional<NetChannel> parse_net_channel(Scanner text) {
  NetChannel channel{text.take_while([](char byte) { return is_name_byte(byte) || byte == ' '; })};
  if (channel.network.size() > 32 || !text.skip("/") || text.take_while(is_digit).empty()) return std::nullopt;
  if (text.skip("(") && (text.take_while(is_digit).empty() || !text.skip(")"))) return std::nullopt;
  channel.is_direct = text.skip("/GDRDMA");
  text.skip("(PCI)");
  text.skip("/Shared");
  const std::string_view rest = text.skip_blanks().rest();
  const bool is_whole = rest.empty() || rest.starts_with("comm 0x") || rest.starts_with("/flush=");
  return is_whole || channel.is_direct ? std::optional(channel) : std::nullopt;
}

// A line that tore into other text seems to come from a host whose name has that text in front.
void fold_torn_hosts(DebugLog& log) {
  constexpr int64_t few_lines = 2;
  std::erase_if(log.hosts, [&](auto& entry) {
    const std::string_view name = entry.first;
    for (size_t start = 1; entry.second.lines <= few_lines && start < name.size(); ++start) {
      const auto real = log.hosts.find(name.substr(start));
      if (real == log.hosts.end() || real->second.lines <= 4 * few_lines) continue;
      real->second.signs.insert(entry.second.signs.begin(), entry.second.signs.end());
      real->second.nics.insert(entry.second.nics.begin(), entry.second.nics.end());
      real->second.versions.insert(entry.second.versions.begin(), entry.second.versions.end());
      return true;
    }
    return false;
  });
}

}  // namespace

Origin origin_of(std::string_view before) {
  const Origin nowhere{.start = before.size()};
  const size_t bracket = before.rfind('[');
  if (bracket == none) return nowhere;
  std::string_view text = before.substr(0, bracket);
  const bool has_ids = drop_last(text, ' ') && !take_last(text, is_digit).empty() && drop_last(text, ':') &&
                       !take_last(text, is_digit).empty() && drop_last(text, ':');
  if (!has_ids) return nowhere;
  const std::string_view host = take_last(text, is_name_byte);
  int device = 0;
  for (const char digit : Scanner(before.substr(bracket + 1, 3)).take_while(is_digit))
    device = device * 10 + digit - '0';
  return {host, device, text.size()};
}

void LogReader::take(const LogLine& line) {
  if (line.message.empty()) return;
  if (!saw_prefix_) saw_prefix_ = !origin_of(line.before).host.empty();

  // The lines that fill a long log come first.
  Scanner text(line.message);
  for (const auto& [start, collective] : tuned_collectives) {
    if (start[0] != line.message[0] || !text.skip(start)) continue;
    if (!text.skip("opCount")) read_choice(collective, text, log_);
    return;
  }
  if (text.skip("Channel ") || text.skip("Ring ") || text.skip("CollNet ")) return take_channel(line);
  if (is_digit(line.message[0])) {
    Scanner channels = text;
    const std::optional<int> count = channels.count();
    if (count && channels.skip(" coll channels")) log_.channels = std::max(log_.channels, *count);
    return read_choice(Collective::unknown, text, log_);
  }
  const MessageKind* kind = kind_of_message(line.message);
  if (kind == nullptr) return;
  text.skip(kind->start);
  Message message{text, line.number, log_, host_named(origin_of(line.before).host)};
  if (kind->read != nullptr) return kind->read(message);
  message.note(kind->sign, kind->start);
}

void LogReader::take_channel(const LogLine& line) {
  Scanner text(line.message);
  if (!text.skip_past("via ")) return;
  const Origin origin = origin_of(line.before);
  const Message message{text, line.number, log_, host_named(origin.host)};
  if (text.skip("P2P/")) {
    transport_ = "P2P";
  } else if (text.skip("SHM") || text.skip("direct shared memory")) {
    transport_ = "SHM";
    message.note(Sign::shm_channel, "a channel goes via shared memory");
  } else if (text.skip("COLLNET/")) {
    transport_ = "COLLNET";
  } else if (const auto channel = text.skip("NET/") ? parse_net_channel(text) : std::nullopt) {
    transport_.assign("NET/").append(channel->network).append(channel->is_direct ? "/GDRDMA" : "");
    if (channel->network == "Socket") message.note(Sign::socket_channel, "a channel goes via NET/Socket");
    if (!channel->network.ends_with("Socket")) {
      GpuChannels& gpu = message.host.gpus[std::min(origin.device, most_devices)];
      ++(channel->is_direct ? gpu.direct : gpu.staged);
      if (!channel->is_direct) message.note(Sign::staged_channel, "no /GDRDMA on a channel via ", transport_);
    }
  } else {
    return;
  }
  if (const auto known = log_.transports.find(transport_); known != log_.transports.end()) {
    ++known->second;
  } else if (log_.transports.size() < most_transports) {
    log_.transports.emplace(transport_, 1);
  }
}

HostLog& LogReader::host_named(std::string_view name) {
  constexpr size_t longest_name = 80;
  auto found = hosts_.find(name);
  if (found == hosts_.end()) {
    const bool is_kept = hosts_.size() < most_hosts && name.size() <= longest_name;
    auto& [key, host] = *log_.hosts.try_emplace(std::string(is_kept ? name : "")).first;
    found = hosts_.emplace(key, &host).first;
  }
  ++found->second->lines;
  return *found->second;
}

std::optional<DebugLog> LogReader::finish() {
  const auto says_something = [](const auto& host) {
    return !host.second.signs.empty() || !host.second.versions.empty() || !host.second.nics.empty();
  };
  if (!saw_prefix_ && log_.transports.empty() && std::ranges::none_of(log_.hosts, says_something)) return std::nullopt;
  hosts_.clear();
  fold_torn_hosts(log_);
  return std::move(log_);
}

}  // namespace onpar::fabric
