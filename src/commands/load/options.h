#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "load/client/address.h"
#include "load/figures.h"
#include "load/judge/gate.h"
#include "load/traffic/shape.h"
#include "load/traffic/trace.h"

namespace onpar::load {

/// Everything that the user chose. What they left open is empty.
struct Options {
  Endpoint endpoint;
  std::string model;  ///< Empty until find_model() has asked the server.
  std::string key;
  std::string ca_file;

  Level level;               ///< Of a sweep, the highest.
  std::vector<Level> sweep;  ///< Empty, or two or more in rising order.
  Arrivals arrivals = Arrivals::poisson;
  double burstiness = 0.25;
  std::optional<int64_t> requests;
  std::optional<double> duration_ms;
  std::optional<int64_t> warmup;
  bool finds_capacity = false;

  std::optional<Lengths> input;
  std::optional<Lengths> output;
  int32_t prefix_tokens = 0;
  int64_t prefixes = 1;
  std::optional<Trace> trace;
  double speed = 1;
  uint64_t seed = 0;
  std::optional<double> temperature = 0;  ///< Empty leaves it to the server.
  std::string extra_body = "{}";

  double timeout_ms = 600'000;
  double stall_ms = 60'000;
  std::optional<int64_t> threads;

  std::vector<Gate> gates;
  std::vector<Address> metrics;
  std::vector<Address> dcgm;
  std::optional<double> price;
  std::string currency;
  std::optional<double> gpus;
  std::map<std::string, std::string> labels;
  std::string served_model;  ///< Another name that the user accepts for the model.

  [[nodiscard]] bool has_own_prompts() const { return trace && trace->entries.front().prompt; }
  [[nodiscard]] bool has_expected_answers() const {
    const auto expects = [](const TraceEntry& entry) { return entry.prompt && !entry.prompt->expected.value.empty(); };
    return trace && std::ranges::any_of(trace->entries, expects);
  }
  [[nodiscard]] bool replays_times() const { return trace && trace->is_timed && !level.concurrency && !level.rate; }
};

}  // namespace onpar::load
