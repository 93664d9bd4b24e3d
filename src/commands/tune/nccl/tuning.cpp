#include "tune/nccl/tuning.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/statistics.h"
#include "base/text.h"
#include "base/units.h"
#include "tune/nccl/duel.h"
#include "tune/nccl/variables.h"

namespace onpar::tune {
namespace {

/// Whether the climb is already at this rung, or above it.
bool is_reached(const Settings& rung, const Settings& best) {
  return std::ranges::all_of(rung, [&](const auto& each) {
    return best.contains(each.first) && parse_integer(best.at(each.first)) >= parse_integer(each.second);
  });
}

class NcclTuner {
 public:
  NcclTuner(const Workload& workload, bool trusts_v1, const RoundRunner& runner, const Recollection& recall)
      : workload_(workload), runner_(runner), recall_(recall) {
    tuning_.workload = workload;
    tuning_.trusts_v1 = trusts_v1;
    for (const auto& [cell, calls] : workload.calls) cells_.push_back(cell);
  }

  // The variables come first, so that the rules are measured under the channels and buffers that they will run with.
  NcclTuning run() && {
    const Result<void> done = [&]() -> Result<void> {
      Settings variables = ONPAR_TRY(search_variables());
      while (!ONPAR_TRY(settle(variables)) && !variables.empty()) variables = ONPAR_TRY(harmless_part_of(variables));
      return {};
    }();
    if (!done) tuning_.error_text = done.error().message;
    if (!done || !tuning_.gain) {
      tuning_.variables.clear();
      tuning_.rules.clear();
    }
    if (!done) tuning_.cells.clear();
    return std::move(tuning_);
  }

 private:
  /// A process has one communicator, so each group of the round is played apart.
  Result<std::vector<Timing>> play(std::string_view phase, const Round& round) {
    std::map<Group, Round> parts;
    for (const Cell& cell : round.cells) {
      const Round empty{round.kind, round.variables, {}, round.rules, tuning_.trusts_v1};
      parts.try_emplace(cell.group, empty).first->second.cells.push_back(cell);
    }
    std::vector<Timing> timings;
    for (const auto& [group, part] : parts) {
      if (!tuning_.wrong_data.empty()) return error("a collective gave wrong numbers");
      const RoundReport report = runner_(phase, part);
      tuning_.rounds.push_back({std::string(phase), part, report});
      tuning_.wrong_data = report.wrong_data;
      if (!report.wrong_data.empty()) return error("a collective gave wrong numbers");
      if (!report.error_text.empty()) return error("{}", report.error_text);
      if (!report.network.empty()) tuning_.network = report.network;
      if (round.kind == Round::Kind::sweep) shapes_[group] = report.shape;
      timings.insert(timings.end(), report.timings.begin(), report.timings.end());
    }
    return timings;
  }

  Result<CellTimes> time(std::string_view phase, const Round& round) {
    CellTimes times;
    for (const Timing& timing : ONPAR_TRY(play(phase, round))) times[timing.cell] = timing.seconds;
    if (!std::ranges::all_of(round.cells, [&](const Cell& cell) { return times.contains(cell); }))
      return error("a size went unmeasured");
    return times;
  }

  /// A job's time in these collectives, or else the geometric mean of the cells.
  [[nodiscard]] double cost_of(const CellTimes& times) const {
    double total = 0;
    for (const auto& [cell, seconds] : times)
      total += workload_.is_from_job ? workload_.calls.at(cell) * seconds
                                     : std::log(seconds) / static_cast<double>(times.size());
    return workload_.is_from_job ? total : std::exp(total);
  }

  /// These variables act on bandwidth, so they are chosen on the cells that move the most bytes: three of a job's, and
  /// one of any other group, which may be the only one that uses the network.
  [[nodiscard]] std::vector<Cell> heaviest_cells() const {
    std::vector<Cell> cells(cells_.rbegin(), cells_.rend());
    std::ranges::stable_sort(cells, std::greater(), [&](const Cell& cell) {
      return workload_.calls.at(cell) * static_cast<double>(cell.bytes);
    });
    std::vector<Cell> chosen;
    for (const Cell& cell : cells) {
      if ((workload_.is_from_job && chosen.size() < 3) || std::ranges::count(chosen, cell.group, &Cell::group) == 0)
        chosen.push_back(cell);
    }
    return chosen;
  }

  /// The smallest and the middle size beside the heaviest cell, which a variable must not slow by much.
  [[nodiscard]] std::vector<Cell> light_cells(const std::vector<Cell>& heavy) const {
    std::vector<Cell> cells = cells_;
    std::erase_if(cells, [&](const Cell& cell) {
      return cell.group != heavy[0].group || cell.collective != heavy[0].collective ||
             std::ranges::count(heavy, cell) > 0;
    });
    return cells.size() <= 2 ? cells : std::vector{cells.front(), cells[cells.size() / 2]};
  }

  struct Climb {
    std::vector<Cell> heavy;
    std::vector<Cell> light;
    Round best;
    CellTimes baseline;
    double best_cost = 0;
  };

  [[nodiscard]] double heavy_cost(const Climb& climb, CellTimes times) const {
    for (const Cell& cell : climb.light) times.erase(cell);
    return cost_of(times);
  }

  /// A variable must win twice in a row. That only nominates it: the final runs decide.
  bool step_up(Climb& climb, const Settings& variables) {
    constexpr double margin = 1.05;
    constexpr double harm = 1.5;  // A lesser loss may be chance, or a rule may shield it.
    const Round round{.variables = variables, .cells = climb.best.cells};
    std::vector<CellTimes> runs;
    while (runs.size() < 2) {
      const Result<CellTimes> times = time("variables", round);  // One that NCCL cannot run with has lost.
      if (!times || margin * heavy_cost(climb, *times) > climb.best_cost) return false;
      runs.push_back(*times);
    }
    for (const Cell& cell : climb.light) {
      if (std::min(runs[0].at(cell), runs[1].at(cell)) > harm * climb.baseline.at(cell)) return false;
    }
    climb.best = round;
    climb.best_cost = (heavy_cost(climb, runs[0]) + heavy_cost(climb, runs[1])) / 2;
    return true;
  }

  Result<Settings> search_variables() {
    Climb climb{.heavy = heaviest_cells()};
    climb.best.cells = climb.light = light_cells(climb.heavy);
    climb.best.cells.insert(climb.best.cells.end(), climb.heavy.begin(), climb.heavy.end());
    climb.baseline = ONPAR_TRY(time("baseline", climb.best));
    climb.best_cost = heavy_cost(climb, climb.baseline);
    std::vector<Alternatives> ladders = ladders_for(tuning_.network);
    ladders.insert(ladders.begin(), {recall_(tuning_.network)});
    for (const Alternatives& ladder : ladders) {
      for (Settings values : ladder) {
        if (is_reached(values, climb.best.variables)) continue;
        for (const auto& [name, value] : values) tuning_.tried.push_back({name, value});
        values.insert(climb.best.variables.begin(), climb.best.variables.end());
        if (!step_up(climb, values)) break;
      }
    }
    return climb.best.variables;
  }

  Result<void> extend(Duel& duel, std::string_view phase, const Round& older, const Round& newer) {
    for (int turn = 0; turn < 6; ++turn) {
      const bool is_newer = turn % 4 == 1 || turn % 4 == 2;
      duel.add(is_newer, ONPAR_TRY(time(phase, is_newer ? newer : older)));
    }
    return {};
  }

  Result<void> find_winners(const Settings& variables) {
    tuning_.cells.clear();
    for (const Timing& timing :
         ONPAR_TRY(play("sweep", {.kind = Round::Kind::sweep, .variables = variables, .cells = cells_}))) {
      if (!timing.is_winner) continue;
      challengers_[timing.cell] = timing.challenger;
      tuning_.cells.push_back({timing.cell, timing.choice, timing.natural, timing.seconds, timing.seconds, std::nullopt,
                               shapes_[timing.cell.group]});
    }
    if (!std::ranges::equal(tuning_.cells, cells_, {}, &CellResult::cell)) return error("a size went unmeasured");
    if (tuning_.cells[0].shape.nccl_version == 0) {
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
    ruled.rules = rules_from(tuning_.cells);
    Duel duel;
    ONPAR_TRY(extend(duel, "confirm", plain, ruled));
    for (CellResult& each : tuning_.cells) {
      if (!each.winner.is_default() && !is_real_change(duel.gain_at(each.cell), 0.025)) each.winner = {};
    }
    return {};
  }

  [[nodiscard]] Gain overall_gain(const Duel& duel) const {
    return duel.overall_gain([&](const CellTimes& times) { return cost_of(times); });
  }

  [[nodiscard]] double chance_a_cell() const { return 0.025 / static_cast<double>(cells_.size()); }

  [[nodiscard]] bool helps(const Duel& duel) const {
    const auto is_faster = [&](const Cell& cell) { return is_real_change(duel.gain_at(cell), chance_a_cell()); };
    return is_real_change(overall_gain(duel), 0.0125) || std::ranges::any_of(cells_, is_faster);
  }

  [[nodiscard]] bool is_harmed(const Duel& duel, const Cell& cell) const {
    const Harm harm = duel.harm_at(cell, chance_a_cell());
    return harm == Harm::slower || harm == Harm::undecided;
  }

  /// More runs, against the user's environment, of the cells that are still open. False if there are none.
  Result<bool> measure_open(Duel& duel, std::string_view phase, Round tuned) {
    std::erase_if(tuned.cells, [&](const Cell& cell) { return duel.harm_at(cell, chance_a_cell()) != Harm::open; });
    if (tuned.cells.empty()) return false;
    ONPAR_TRY(extend(duel, phase, {.cells = tuned.cells}, tuned));
    return true;
  }

  /// Variables hold for every size, and rules for one. So a size that the tuning slows can go without its rule, take
  /// the choice that tied there in the sweep, or have its channels narrowed again.
  [[nodiscard]] std::vector<abi::Choice> shields_for(const CellResult& each) const {
    std::vector<abi::Choice> shields;
    if (!each.winner.is_default()) shields.emplace_back();
    if (tuning_.variables.empty() || each.shape.nccl_version == 0) return shields;
    const auto offer = [&](const abi::Choice& choice) {
      if (!choice.is_default() && choice != each.natural && choice != each.winner &&
          std::ranges::count(shields, choice) == 0)
        shields.push_back(choice);
    };
    offer(challengers_.at(each.cell));
    if (tuning_.variables.contains("NCCL_MIN_NCHANNELS")) {
      for (const int channels : {1, 2}) offer({each.natural.algorithm, each.natural.protocol, channels});
    }
    return shields;
  }

  /// The whole tuning against the user's environment. It ends when every size is cleared, or with one in `harmed_` that
  /// no shield clears.
  Result<Duel> run_final() {
    std::map<Cell, std::vector<abi::Choice>> shields;
    for (const CellResult& each : tuning_.cells) shields[each.cell] = shields_for(each);
    Duel duel;
    while (ONPAR_TRY(
        measure_open(duel, "final", {.variables = tuning_.variables, .cells = cells_, .rules = tuning_.rules}))) {
      for (CellResult& each : tuning_.cells) {
        if (!is_harmed(duel, each.cell)) continue;
        std::vector<abi::Choice>& left = shields.at(each.cell);
        if (left.empty()) {
          harmed_ = each.cell;
          return duel;
        }
        each.winner = left.front();
        each.is_shielded = !each.winner.is_default();
        left.erase(left.begin());
        duel.restart(each.cell);
      }
      const bool had_plugin = !tuning_.rules.empty();
      tuning_.rules = rules_from(tuning_.cells);
      // Loading a plugin displaces a vendor's tuner at every size.
      if (had_plugin == tuning_.rules.empty()) duel.restart_all();
    }
    return duel;
  }

  /// The variables less the one that did the harm. None, if no single one did or they gained nothing.
  Result<Settings> harmless_part_of(const Settings& variables) {
    if (!harmed_) return Settings();
    for (const Settings& rest : each_left_out(variables)) {
      Duel duel;
      duel.restart(*harmed_);
      Result<bool> has_more = true;
      while (has_more && *has_more)
        has_more = measure_open(duel, "leave-out", {.variables = rest, .cells = {*harmed_}});
      if (has_more && !is_harmed(duel, *harmed_)) return rest;
    }
    return Settings();
  }

  void note_harm(const Duel& duel, const Cell& cell) {
    std::vector<std::string> names;
    names.reserve(tuning_.variables.size());
    for (const auto& [name, value] : tuning_.variables) names.push_back(fmt::format("{}={}", name, value));
    tuning_.setbacks.push_back({cell, names.empty() ? "the best rules" : listed(names), duel.gain_at(cell),
                                duel.harm_at(cell, chance_a_cell()) == Harm::slower});
  }

  /// Whether the variables, and the rules that suit them, are faster somewhere and shown to be slower nowhere.
  Result<bool> settle(const Settings& variables) {
    harmed_.reset();
    ONPAR_TRY(find_winners(variables));
    ONPAR_TRY(confirm_winners(variables));
    tuning_.variables = variables;
    tuning_.rules = rules_from(tuning_.cells);
    if (variables.empty() && tuning_.rules.empty()) return false;

    const Duel duel = ONPAR_TRY(run_final());
    if (harmed_) note_harm(duel, *harmed_);
    const bool is_kept = !harmed_ && !(variables.empty() && tuning_.rules.empty()) && helps(duel);
    for (CellResult& each : tuning_.cells) {
      if (!duel.older(each.cell).empty()) each.default_s = mean(duel.older(each.cell));
      each.tuned_s = is_kept ? mean(duel.newer(each.cell)) : each.default_s;
      if (is_kept) each.gain = duel.gain_at(each.cell);
      if (!is_kept) each.winner = {};
      if (is_kept && each.is_shielded) {
        tuning_.notes.push_back(fmt::format("The rule for {} of {} keeps the variables from slowing it.",
                                            name_of(each.cell.collective), format_bytes(each.cell.bytes)));
      }
    }
    if (is_kept) tuning_.gain = overall_gain(duel);
    return is_kept;
  }

  const Workload& workload_;
  const RoundRunner& runner_;
  const Recollection& recall_;
  std::vector<Cell> cells_;
  std::map<Group, abi::Shape> shapes_;
  std::map<Cell, abi::Choice> challengers_;
  std::optional<Cell> harmed_;
  NcclTuning tuning_;
};

}  // namespace

std::vector<abi::Rule> rules_from(std::span<const CellResult> cells) {
  std::vector<abi::Rule> rules;
  for (size_t index = 0; index < cells.size(); ++index) {
    const Cell& cell = cells[index].cell;
    if (cells[index].winner.is_default()) continue;
    const auto bytes = static_cast<double>(cell.bytes);
    const auto edge = [&](size_t other, double otherwise) {
      const bool exists = other < cells.size() && cells[other].cell.collective == cell.collective &&
                          cells[other].cell.group == cell.group;
      const double middle = exists ? std::sqrt(bytes * static_cast<double>(cells[other].cell.bytes)) : otherwise;
      return static_cast<int64_t>(std::clamp(middle, bytes / 2, bytes * 2));
    };
    const abi::Rule rule{edge(index - 1, bytes / std::numbers::sqrt2) + 1, edge(index + 1, bytes * std::numbers::sqrt2),
                         cell.collective, cells[index].shape, cells[index].winner};
    abi::Rule* last = rules.empty() ? nullptr : &rules.back();
    if (last != nullptr && last->collective == rule.collective && last->choice == rule.choice &&
        last->shape == rule.shape && last->to_bytes + 1 == rule.from_bytes) {
      last->to_bytes = rule.to_bytes;
    } else {
      rules.push_back(rule);
    }
  }
  return rules;
}

NcclTuning tune_nccl(const Workload& workload, bool trusts_v1, const RoundRunner& run, const Recollection& recall) {
  return NcclTuner(workload, trusts_v1, run, recall).run();
}

}  // namespace onpar::tune
