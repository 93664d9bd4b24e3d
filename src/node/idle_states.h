#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "node/facts.h"

namespace onpar::node {

/// The 6 of "C6", "C6P" or "C6-SKX". POLL is 0.
inline int64_t idle_depth(std::string_view name) {
  const std::vector<int64_t> number = name.starts_with('C') ? version_numbers(name.substr(1)) : std::vector<int64_t>();
  return number.empty() ? 0 : number.front();
}

/// The states of one CPU that power a core down: C6 and beyond where those names are used, or else whatever is past C1.
inline std::vector<Facts> deep_idle_states(std::vector<Facts> states) {
  const auto depth = [](const Facts& state) { return idle_depth(*state.text("name")); };
  const int64_t least = std::ranges::any_of(states, [&](const Facts& state) { return depth(state) >= 6; }) ? 6 : 2;
  std::erase_if(states, [&](const Facts& state) { return depth(state) < least; });
  return states;
}

}  // namespace onpar::node
