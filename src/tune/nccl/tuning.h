#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "result/document.h"
#include "tune/nccl/round.h"

namespace onpar::tune {

/// The cells to tune, each with how many calls of it a job makes. Without a job, each counts for the same.
struct Workload {
  std::map<Cell, double> calls;
  bool is_from_job = false;
};

/// One cell on the final runs: as the user has NCCL today, and with the written files.
struct CellResult {
  Cell cell;
  abi::Choice winner;
  abi::Choice natural;
  double default_s = 0;
  double tuned_s = 0;
  std::optional<Gain> gain;
};

struct RoundRecord {
  std::string phase;
  Round round;
  RoundReport report;
};

struct NcclTuning {
  abi::Shape shape;
  Settings variables;
  std::vector<abi::Rule> rules;
  std::vector<CellResult> cells;
  std::optional<Gain> gain;  ///< Over the whole workload. Nothing if nothing was kept.
  std::vector<RoundRecord> rounds;
  std::vector<std::string> notes;
  std::string wrong_data;
  std::string trouble;
  bool trusts_v1 = false;
};

using RoundRunner = std::function<RoundReport(std::string_view phase, const Round&)>;

/// Decides from what the rounds report, and touches nothing itself.
NcclTuning tune_nccl(const Workload& workload, bool trusts_v1, const RoundRunner& run);

/// Each winner holds up to halfway to the next size on a logarithmic scale, and never far from where it was measured.
std::vector<abi::Rule> rules_from(std::span<const CellResult> cells, const abi::Shape& shape);

inline constexpr std::string_view plugin_file = "libnccl-tuner-onpar.so";

/// Writes the plugin, nccl.conf, rules.txt and env.sh. `folder` is absolute.
Result<void> write_tuning(const NcclTuning& tuning, const std::string& folder);

/// What the ranks ran on.
struct Site {
  std::string chip;
  std::map<std::string, std::string> versions;
  bool shares_gpu = false;
  std::vector<Input> inputs;
};

Json document_of(const NcclTuning& tuning, const Site& site, const std::string& folder);

/// `expected` is the digest of task 0's copy.
Json check_document(const RoundReport& report, const std::string& expected, const Site& site);

}  // namespace onpar::tune
