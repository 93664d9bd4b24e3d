#include "tune/nccl/workload.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "diagnose/gather.h"

namespace onpar::tune {
namespace {

constexpr size_t most_cells = 32;

/// Below this the size need not divide among the ranks, and no choice matters.
constexpr int64_t least_bytes = kib;

}  // namespace

Result<JobCollectives> read_collectives(const std::vector<std::string>& paths) {
  const diagnose::Sides sides = ONPAR_TRY(diagnose::gather({.run = paths}));
  JobCollectives found{.inputs = sides.run.files.inputs};
  const auto add = [&](int ranks, std::string_view name, int64_t bytes) {
    const std::optional<abi::Collective> collective = tunable_named(name);
    if (collective && bytes >= std::max<int64_t>(least_bytes, int64_t{16} * ranks))
      ++found.calls[ranks][{*collective, bytes}];
  };
  for (const trace::Job& job : sides.run.jobs) {
    for (const trace::Rank& rank : job.ranks) {
      for (const trace::CollectiveCall& call : rank.collectives) {
        const trace::CollectiveKind& kind = rank.collective_kinds[call.kind];
        add(kind.group_size, kind.operation, kind.bytes);
      }
    }
  }
  // A log is kept as the sizes that it names, without their counts, so a trace is the better witness.
  if (found.calls.empty()) {
    for (const fabric::DebugLog& log : sides.run.files.fabric.logs) {
      for (const auto& [call, choice] : log.choices) add(log.ranks, fabric::name_of(call.first), call.second);
    }
  }
  if (found.calls.empty())
    return error(
        "it shows no collective with a size. Give a PyTorch trace, or a log made with NCCL_DEBUG=INFO and "
        "NCCL_DEBUG_SUBSYS=INIT,TUNING");
  return found;
}

Result<Workload> workload_for(const JobCollectives& job, int ranks, std::vector<std::string>& notes) {
  std::map<Cell, double> ours;
  std::vector<std::string> others;
  for (const auto& [group, calls] : job.calls) {
    if (group != 0 && group != ranks) {
      others.push_back(std::to_string(group));
      continue;
    }
    for (const auto& [cell, count] : calls) ours[cell] += count;
  }
  if (ours.empty())
    return error("the job's communicators have {} ranks, and {} were started here", listed(others), ranks);
  if (!others.empty())
    notes.push_back(fmt::format("The job also has communicators of {} ranks, which this tuning's rules leave alone.",
                                listed(others)));
  std::vector<std::pair<Cell, double>> heaviest(ours.begin(), ours.end());
  std::ranges::stable_sort(heaviest, std::greater(),
                           [](const auto& each) { return each.second * static_cast<double>(each.first.bytes); });
  if (heaviest.size() > most_cells) {
    notes.push_back(
        fmt::format("Of the job's {} sizes, the {} that move the most bytes were tuned.", heaviest.size(), most_cells));
    heaviest.resize(most_cells);
  }
  return Workload{{heaviest.begin(), heaviest.end()}, true};
}

}  // namespace onpar::tune
