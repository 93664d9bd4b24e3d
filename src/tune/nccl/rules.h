#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/result.h"
#include "tune/nccl/plugin_abi.h"

namespace onpar::tune {

/// One size of one collective.
struct Cell {
  abi::Collective collective = abi::all_reduce;
  int64_t bytes = 0;

  auto operator<=>(const Cell&) const = default;
};

std::string_view name_of(abi::Collective collective);
std::optional<abi::Collective> tunable_named(std::string_view name);

/// "Tree/Simple", "Ring/LL, 4 channels" or "default".
std::string choice_text(const abi::Choice& choice);

/// The plugin's file, with the rules inside it.
Result<std::string> plugin_with(std::span<const abi::Rule> rules, bool trusts_v1);

}  // namespace onpar::tune
