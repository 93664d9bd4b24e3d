#include "tune/nccl/tuning.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/statistics.h"
#include "base/units.h"

namespace onpar::tune {
namespace {

using Times = std::map<Cell, double>;

constexpr double least_gain = 1.02;

struct VariableSet {
  bool applies;
  std::vector<Settings> values;
};

/// Within a set the values rise, and the first that does not help ends it.
std::vector<VariableSet> variable_sets(std::string_view network) {
  const bool on_sockets = network == "Socket";
  const bool on_verbs = network.starts_with("IB");
  const auto sockets = [](const char* threads, const char* each) {
    return Settings{{"NCCL_SOCKET_NTHREADS", threads}, {"NCCL_NSOCKS_PERTHREAD", each}};
  };
  const auto one_of = [](const char* name, std::initializer_list<const char*> values) {
    std::vector<Settings> all;
    for (const char* value : values) all.push_back({{name, value}});
    return all;
  };
  return {{on_sockets, {sockets("2", "2"), sockets("4", "2"), sockets("8", "4")}},
          {on_sockets, one_of("NCCL_MIN_NCHANNELS", {"4", "8", "16"})},
          // Threads and channels can each be held back by the other.
          {on_sockets,
           {Settings{{"NCCL_SOCKET_NTHREADS", "2"}, {"NCCL_NSOCKS_PERTHREAD", "2"}, {"NCCL_MIN_NCHANNELS", "4"}}}},
          {on_verbs, one_of("NCCL_IB_QPS_PER_CONNECTION", {"2", "4", "8"})},
          {on_verbs, {Settings{{"NCCL_IB_QPS_PER_CONNECTION", "4"}, {"NCCL_IB_SPLIT_DATA_ON_QPS", "1"}}}},
          {on_verbs, one_of("NCCL_CROSS_NIC", {"0"})},
          {on_verbs, one_of("NCCL_CROSS_NIC", {"1"})},
          {!on_sockets, one_of("NCCL_MIN_NCHANNELS", {"32"})},
          {true, one_of("NCCL_BUFFSIZE", {"8388608", "16777216"})}};
}

/// Alternating fresh runs of two rounds.
struct Duel {
  std::vector<Times> older;
  std::vector<Times> newer;

  static std::vector<double> at(const std::vector<Times>& runs, const Cell& cell) {
    std::vector<double> seconds(runs.size());
    std::ranges::transform(runs, seconds.begin(), [&](const Times& times) { return times.at(cell); });
    return seconds;
  }
  [[nodiscard]] Gain gain_at(const Cell& cell) const { return gain_between(at(older, cell), at(newer, cell)); }
  [[nodiscard]] Gain loss_at(const Cell& cell) const { return gain_between(at(newer, cell), at(older, cell)); }
};

bool is_real(const Gain& gain, double chance) { return gain.ratio() > least_gain && gain.is_beyond_noise(chance); }

class NcclTuner {
 public:
  NcclTuner(const Workload& workload, bool trusts_v1, const RoundRunner& runner)
      : workload_(workload), runner_(runner) {
    tuning_.trusts_v1 = trusts_v1;
    for (const auto& [cell, calls] : workload.calls) cells_.push_back(cell);
  }

  // The variables come first, so that the rules are measured under the channels and buffers that they will run with.
  NcclTuning run() && {
    const Result<void> done = [&]() -> Result<void> {
      const Settings variables = ONPAR_TRY(search_variables());
      if (!ONPAR_TRY(settle(variables)) && !variables.empty()) ONPAR_TRY(settle({}));
      return {};
    }();
    if (!done) tuning_.trouble = done.error().message;
    if (!done || !tuning_.gain) {
      tuning_.variables.clear();
      tuning_.rules.clear();
    }
    if (!done) tuning_.cells.clear();
    return std::move(tuning_);
  }

 private:
  Result<RoundReport> play(std::string_view phase, Round round) {
    if (!tuning_.wrong_data.empty()) return error("a collective gave wrong numbers");
    round.trusts_v1 = tuning_.trusts_v1;
    const RoundReport report = runner_(phase, round);
    tuning_.rounds.push_back({std::string(phase), std::move(round), report});
    tuning_.wrong_data = report.wrong_data;
    if (!report.wrong_data.empty()) return error("a collective gave wrong numbers");
    if (!report.trouble.empty()) return error("{}", report.trouble);
    return report;
  }

  Result<Times> time(std::string_view phase, const Round& round) {
    Times times;
    const RoundReport report = ONPAR_TRY(play(phase, round));
    for (const Timing& timing : report.timings) times[timing.cell] = timing.seconds;
    if (!std::ranges::all_of(round.cells, [&](const Cell& cell) { return times.contains(cell); }))
      return error("a size went unmeasured");
    return times;
  }

  /// A job's time in these collectives, or else the geometric mean of the cells.
  [[nodiscard]] double cost_of(const Times& times) const {
    double total = 0;
    for (const auto& [cell, seconds] : times)
      total += workload_.is_from_job ? workload_.calls.at(cell) * seconds
                                     : std::log(seconds) / static_cast<double>(times.size());
    return workload_.is_from_job ? total : std::exp(total);
  }

  /// These variables act on bandwidth, so they are chosen on the cells that move the most bytes.
  [[nodiscard]] std::vector<Cell> heaviest_cells() const {
    std::vector<Cell> cells(cells_.rbegin(), cells_.rend());
    std::ranges::stable_sort(cells, std::greater(), [&](const Cell& cell) {
      return workload_.calls.at(cell) * static_cast<double>(cell.bytes);
    });
    cells.resize(std::min<size_t>(cells.size(), workload_.is_from_job ? 3 : 1));
    return cells;
  }

  /// A variable must win twice in a row. That only nominates it: the final runs decide.
  Result<Settings> search_variables() {
    constexpr double margin = 1.05;
    Round best{.cells = heaviest_cells()};
    double best_cost = cost_of(ONPAR_TRY(time("baseline", best)));
    const std::string network = tuning_.rounds.back().report.network;
    for (const VariableSet& set : variable_sets(network)) {
      if (!set.applies) continue;
      for (Settings values : set.values) {
        values.insert(best.variables.begin(), best.variables.end());
        if (values == best.variables) continue;
        const Round round{.variables = values, .cells = best.cells};
        std::vector<double> costs;
        while (costs.size() < 2) {
          const Result<Times> times = time("variables", round);  // One that NCCL cannot run with has lost.
          if (!times || margin * cost_of(*times) > best_cost) break;
          costs.push_back(cost_of(*times));
        }
        if (costs.size() < 2) break;
        best = round;
        best_cost = mean(costs);
      }
    }
    return best.variables;
  }

  Result<void> extend(Duel& duel, std::string_view phase, const Round& older, const Round& newer) {
    for (int turn = 0; turn < 6; ++turn) {
      const bool is_newer = turn % 4 == 1 || turn % 4 == 2;
      (is_newer ? duel.newer : duel.older).push_back(ONPAR_TRY(time(phase, is_newer ? newer : older)));
    }
    return {};
  }

  Result<void> find_winners(const Settings& variables) {
    const RoundReport report =
        ONPAR_TRY(play("sweep", {.kind = Round::Kind::sweep, .variables = variables, .cells = cells_}));
    tuning_.shape = report.shape;
    tuning_.cells.clear();
    for (const Timing& timing : report.timings) {
      if (timing.is_winner)
        tuning_.cells.push_back({timing.cell, timing.choice, timing.natural, timing.seconds, timing.seconds});
    }
    if (tuning_.cells.size() != cells_.size()) return error("a size went unmeasured");
    if (report.shape.nccl_version == 0) {
      tuning_.notes.emplace_back(
          "This NCCL did not load the tuner plugin, or hides its version, so only variables were tuned.");
      for (CellResult& each : tuning_.cells) each.winner = {};
    }
    return {};
  }

  /// On fresh processes, with the plugin as it will be written, against whatever tuner the user has.
  Result<void> confirm_winners(const Settings& variables) {
    Round plain{.variables = variables};
    for (const CellResult& each : tuning_.cells) {
      if (!each.winner.is_default()) plain.cells.push_back(each.cell);
    }
    if (plain.cells.empty()) return {};
    Round ruled = plain;
    ruled.rules = rules_from(tuning_.cells, tuning_.shape);
    Duel duel;
    ONPAR_TRY(extend(duel, "confirm", plain, ruled));
    for (CellResult& each : tuning_.cells) {
      if (!each.winner.is_default() && !is_real(duel.gain_at(each.cell), 0.025)) each.winner = {};
    }
    return {};
  }

  [[nodiscard]] Gain overall_gain(const Duel& duel) const {
    std::vector<double> older;
    std::vector<double> newer;
    for (const Times& times : duel.older) older.push_back(cost_of(times));
    for (const Times& times : duel.newer) newer.push_back(cost_of(times));
    return gain_between(older, newer);
  }

  /// Whether the variables, and the rules that suit them, are faster somewhere and slower nowhere.
  Result<bool> settle(const Settings& variables) {
    ONPAR_TRY(find_winners(variables));
    ONPAR_TRY(confirm_winners(variables));
    tuning_.variables = variables;
    tuning_.rules = rules_from(tuning_.cells, tuning_.shape);
    if (variables.empty() && tuning_.rules.empty()) return false;

    const double chance = 0.025 / static_cast<double>(cells_.size());
    Duel duel;
    const auto is_faster = [&](const Cell& cell) { return is_real(duel.gain_at(cell), chance); };
    const auto is_slower = [&](const Cell& cell) { return is_real(duel.loss_at(cell), chance); };
    const auto helps = [&] { return is_real(overall_gain(duel), 0.0125) || std::ranges::any_of(cells_, is_faster); };
    const Round tuned{.variables = variables, .cells = cells_, .rules = tuning_.rules};
    for (int look = 0; look < 2 && (look == 0 || !helps()); ++look)
      ONPAR_TRY(extend(duel, "final", {.cells = cells_}, tuned));

    const auto slower = std::ranges::find_if(cells_, is_slower);
    if (slower != cells_.end()) {
      tuning_.notes.push_back(fmt::format("The best {} made {} of {} slower, and were dropped.",
                                          variables.empty() ? "rules" : "variables", name_of(slower->collective),
                                          format_bytes(slower->bytes)));
    }
    const bool is_kept = slower == cells_.end() && helps();
    for (CellResult& each : tuning_.cells) {
      each.default_s = mean(Duel::at(duel.older, each.cell));
      each.tuned_s = is_kept ? mean(Duel::at(duel.newer, each.cell)) : each.default_s;
      if (is_kept) each.gain = duel.gain_at(each.cell);
      if (!is_kept) each.winner = {};
    }
    if (is_kept) tuning_.gain = overall_gain(duel);
    return is_kept;
  }

  const Workload& workload_;
  const RoundRunner& runner_;
  std::vector<Cell> cells_;
  NcclTuning tuning_;
};

}  // namespace

std::vector<abi::Rule> rules_from(std::span<const CellResult> cells, const abi::Shape& shape) {
  std::vector<abi::Rule> rules;
  for (size_t index = 0; index < cells.size(); ++index) {
    const Cell& cell = cells[index].cell;
    if (cells[index].winner.is_default()) continue;
    const auto bytes = static_cast<double>(cell.bytes);
    const auto edge = [&](size_t other, double otherwise) {
      const bool exists = other < cells.size() && cells[other].cell.collective == cell.collective;
      const double middle = exists ? std::sqrt(bytes * static_cast<double>(cells[other].cell.bytes)) : otherwise;
      return static_cast<int64_t>(std::clamp(middle, bytes / 2, bytes * 2));
    };
    const abi::Rule rule{edge(index - 1, bytes / std::numbers::sqrt2) + 1, edge(index + 1, bytes * std::numbers::sqrt2),
                         cell.collective, shape, cells[index].winner};
    abi::Rule* last = rules.empty() ? nullptr : &rules.back();
    if (last != nullptr && last->collective == rule.collective && last->choice == rule.choice &&
        last->to_bytes + 1 == rule.from_bytes) {
      last->to_bytes = rule.to_bytes;
    } else {
      rules.push_back(rule);
    }
  }
  return rules;
}

NcclTuning tune_nccl(const Workload& workload, bool trusts_v1, const RoundRunner& run) {
  return NcclTuner(workload, trusts_v1, run).run();
}

}  // namespace onpar::tune
