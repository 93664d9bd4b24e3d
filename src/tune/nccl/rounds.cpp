#include "tune/nccl/rounds.h"

#include <algorithm>

#include "tune/nccl/worker.h"
#include "tune/nccl/workload.h"

namespace onpar::tune {

/// Leaves out whatever the ranks of an earlier round still had to say.
std::vector<bench::Envelope> Rounds::receive() {
  std::vector<bench::Envelope> current;
  for (bench::Envelope& envelope : relays_.receive()) {
    const auto* step = std::get_if<bench::Step>(&envelope.message);
    const auto* gone = std::get_if<bench::Gone>(&envelope.message);
    if (step != nullptr && step->test == news::round)
      has_begun_[envelope.member] = step->what == std::to_string(number_);
    if (has_begun_[envelope.member] || (gone != nullptr && gone->was_interrupted))
      current.push_back(std::move(envelope));
  }
  return current;
}

void Rounds::hear(const bench::Envelope& envelope, RoundReport& report) {
  if (const auto* library = std::get_if<gpu::LibraryInfo>(&envelope.message))
    site_.versions[library->name] = library->version;
  if (const auto* problem = std::get_if<bench::Problem>(&envelope.message)) {
    std::string& text = problem->kind == bench::Problem::Kind::wrong_data ? report.wrong_data : report.trouble;
    if (text.empty()) text = fmt::format("on rank {}, {}", envelope.member, problem->message);
  }
  const auto* step = std::get_if<bench::Step>(&envelope.message);
  if (step == nullptr) return;
  if (step->test == news::plugin) report.plugins[envelope.member] = step->what;
  if (step->test == news::network) report.network = step->what;
  if (envelope.member != 0) return;  // The ranks have agreed on the rest.
  if (step->test == news::shape) report.shape = decode_shape(step->what).value_or(abi::Shape());
  if (step->test == news::ruled) report.ruled = step->what;
  if (step->test != news::timing) return;
  if (const Result<Timing> timing = decode_timing(step->what)) report.timings.push_back(*timing);
}

void Rounds::finish() {
  constexpr double patience_s = 10;
  has_begun_.assign(size(), false);
  ++number_;
  for (int rank = 0; rank < size(); ++rank) send({rank, bench::Go{fmt::format("{}{}", round_mark, number_)}});
  supervise(*this, {patience_s, false, should_stop_, [](const bench::Envelope& /*envelope*/) {}});
}

RoundReport Rounds::play(Round round) {
  using Kind = bench::Fate::Kind;
  RoundReport report{.plugins = std::vector<std::string>(size())};
  if (should_stop_()) return {.trouble = "it was interrupted"};
  has_begun_.assign(size(), false);
  ++number_;
  const std::vector<int> members =
      members_of(round.cells.empty() ? whole_of(site_.placement) : round.cells[0].group, site_.placement);
  for (int rank = 0; rank < size(); ++rank) {
    const auto found = std::ranges::lower_bound(members, rank);
    round.place = found != members.end() && *found == rank ? static_cast<int>(found - members.begin()) : -1;
    send({rank, bench::Go{fmt::format("{}{} {}", round_mark, number_, encode(round))}});
  }
  const std::vector<bench::Fate> fates = supervise(
      *this, {patience_s_, true, should_stop_, [&](const bench::Envelope& envelope) { hear(envelope, report); }});
  for (size_t rank = 0; rank < fates.size() && report.trouble.empty(); ++rank) {
    const bench::Fate& fate = fates[rank];
    if (fate.kind == Kind::hung)
      report.trouble = fmt::format("rank {} gave no answer while {}", rank, fate.last_step.what);
    if (fate.kind == Kind::died)
      report.trouble = fmt::format("rank {} was {}, and {}", rank, fate.last_step.what, fate.how);
    if (fate.kind == Kind::interrupted) report.trouble = "it was interrupted";
    if (fate.kind == Kind::gave_up) report.trouble = fmt::format("rank {} gave up", rank);
  }
  return report;
}

}  // namespace onpar::tune
