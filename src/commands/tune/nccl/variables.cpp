#include "tune/nccl/variables.h"

#include <algorithm>

#include "base/text.h"

namespace onpar::tune {
namespace {

Alternatives rising(const char* name, std::initializer_list<const char*> values) {
  Alternatives ladder;
  for (const char* value : values) ladder.push_back({{name, value}});
  return ladder;
}

Settings sockets(const char* threads, const char* each) {
  return {{"NCCL_SOCKET_NTHREADS", threads}, {"NCCL_NSOCKS_PERTHREAD", each}};
}

bool is_on_a_ladder(const Change& change, std::string_view network) {
  for (const Alternatives& ladder : ladders_for(network)) {
    for (const Settings& rung : ladder) {
      if (rung.contains(change.name) && rung.at(change.name) == change.value) return true;
    }
  }
  return false;
}

}  // namespace

std::vector<Alternatives> ladders_for(std::string_view network) {
  const Alternatives buffers = rising("NCCL_BUFFSIZE", {"8388608", "16777216"});
  const Alternatives channels = rising("NCCL_MIN_NCHANNELS", {"32"});
  if (network == "Socket") {
    Settings both = sockets("2", "2");  // Threads and channels can each be held back by the other.
    both["NCCL_MIN_NCHANNELS"] = "4";
    return {{sockets("2", "2"), sockets("4", "2"), sockets("8", "4")},
            rising("NCCL_MIN_NCHANNELS", {"4", "8", "16"}),
            {both},
            buffers};
  }
  if (!network.starts_with("IB")) return {channels, buffers};
  return {rising("NCCL_IB_QPS_PER_CONNECTION", {"2", "4", "8"}),
          {Settings{{"NCCL_IB_QPS_PER_CONNECTION", "4"}, {"NCCL_IB_SPLIT_DATA_ON_QPS", "1"}}},
          rising("NCCL_CROSS_NIC", {"0"}),
          rising("NCCL_CROSS_NIC", {"1"}),
          channels,
          buffers};
}

std::vector<Settings> each_left_out(const Settings& variables) {
  std::vector<Settings> parts;
  for (const auto& [name, value] : variables) {
    if (name == "NCCL_NSOCKS_PERTHREAD") continue;
    Settings rest = variables;
    rest.erase(name);
    if (name == "NCCL_SOCKET_NTHREADS") rest.erase("NCCL_NSOCKS_PERTHREAD");
    if (name == "NCCL_IB_QPS_PER_CONNECTION") rest.erase("NCCL_IB_SPLIT_DATA_ON_QPS");
    if (!rest.empty()) parts.push_back(std::move(rest));
  }
  return parts;
}

std::string network_symptom(std::string_view network) {
  std::string name = network.empty() ? "none" : lower_case(network);
  std::ranges::replace(name, ' ', '-');
  return "network." + name;
}

Settings remembered_variables(std::span<const Attempt> attempts, const TrialContext& here, std::string_view network) {
  std::map<std::string, Settings> by_search;
  std::string best;
  double best_likeness = 0;
  for (const Attempt& attempt : attempts) {
    if (attempt.outcome != name_of(ChangeOutcome::kept) || !is_on_a_ladder(attempt.change, network) ||
        std::ranges::count(attempt.trial_context.symptoms, network_symptom(network)) == 0)
      continue;
    const std::string search = attempt.id.substr(0, attempt.id.find('/'));
    by_search[search][attempt.change.name] = attempt.change.value;
    if (likeness(attempt.trial_context, here) < best_likeness) continue;
    best_likeness = likeness(attempt.trial_context, here);
    best = search;
  }
  return by_search[best];
}

}  // namespace onpar::tune
