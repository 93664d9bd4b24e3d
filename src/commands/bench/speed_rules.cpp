#include <algorithm>
#include <cmath>
#include <map>

#include "base/text.h"
#include "base/units.h"
#include "bench/explanations.h"
#include "bench/gpu/gpu.h"
#include "bench/judge.h"

namespace onpar::bench {
namespace {

/// One figure that is off one expected figure.
struct Departure {
  const Explanation* finding = nullptr;
  Status status = Status::pass;
  double share = 1;
  std::string expectation;  ///< Completes "83% of ...".
  const Figure* figure = nullptr;
  std::string subject;
  std::optional<Requirement> unmet;
};

/// A difference that the interval does not rule out is no difference.
Status status_under(double best_share, double warn_under, double fail_under) {
  if (best_share < fail_under) return Status::fail;
  return best_share < warn_under ? Status::warn : Status::pass;
}

std::optional<Departure> against_peers(const Figure& figure) {
  if (!figure.peers) return std::nullopt;
  const Tolerance& tolerance = figure.kind->tolerance;
  const bool is_pair = figure.measured->other_gpu != no_gpu;
  const bool is_gpu = figure.measured->gpu != no_gpu;
  const auto [id, others] = is_pair  ? std::pair(&explained::slow_link, "pairs")
                            : is_gpu ? std::pair(&explained::slow_gpu, "GPUs")
                                     : std::pair(&explained::slow_numa_node, "NUMA nodes");
  return Departure{id, status_under(figure.best_share_of(*figure.peers), tolerance.peers_warn, tolerance.peers_fail),
                   figure.share_of(*figure.peers),
                   fmt::format("the other {}' {}", others, figure.text_of(*figure.peers))};
}

std::optional<Departure> against_hardware(const Figure& figure) {
  const Tolerance& tolerance = figure.kind->tolerance;
  if (figure.ceiling && tolerance.ceiling_excess > 0 && figure.share_of(*figure.ceiling) > tolerance.ceiling_excess) {
    return Departure{.finding = &explained::above_ceiling,
                     .status = Status::unknown,
                     .share = figure.share_of(*figure.ceiling),
                     .expectation = fmt::format("the ceiling of {}", figure.text_of(*figure.ceiling)),
                     .unmet = Requirement::positive_evidence};
  }
  if (figure.healthy) {
    const double least = figure.healthy->low;
    return Departure{&explained::low,
                     status_under(figure.best_share_of(least), tolerance.healthy_warn, tolerance.healthy_fail),
                     figure.share_of(least), fmt::format("the {} or more of healthy machines", figure.text_of(least))};
  }
  if (!figure.ceiling || !figure.should_near_ceiling || tolerance.ceiling_warn == 0) return std::nullopt;
  return Departure{figure.measured->gpu == no_gpu ? &explained::noisy_host : &explained::low,
                   status_under(figure.best_share_of(*figure.ceiling), tolerance.ceiling_warn, 0),
                   figure.share_of(*figure.ceiling), fmt::format("the ceiling of {}", figure.text_of(*figure.ceiling))};
}

/// The rounds of a checkpoint are parts of one transfer, and the first may only fill a cache. So its fastest round says
/// nothing, and the most that it can claim is its rate without the one worst round.
double rate_without_worst_round(const std::vector<Sample>& rounds) {
  double time = 0;
  for (const Sample& each : rounds) time += 1 / each.value;
  const double worst = std::ranges::min(rounds, {}, &Sample::value).value;
  return rounds.size() < 2 ? worst : static_cast<double>(rounds.size() - 1) / (time - 1 / worst);
}

std::optional<Departure> against_reference(const Figure& figure, double bar) {
  const std::optional<double> run_to_run = figure.kind->tolerance.run_to_run;
  if (!figure.reference || !run_to_run) return std::nullopt;
  const Estimate& theirs = figure.reference->estimate;
  const bool is_storage = is_within(figure.measured->id, "storage");
  const bool is_apart = is_storage ? rate_without_worst_round(figure.measured->samples) < bar * theirs.value
                                   : figure.best_share_of(figure.kind->unit.is_time ? theirs.high : theirs.low) < 1;
  Departure departure{&explained::below_reference, Status::pass, figure.share_of(theirs.value),
                      fmt::format("the reference's {}", figure.text_of(theirs.value))};
  const bool is_slow = departure.share < bar - *run_to_run;
  // A checkpoint of another size may fit a cache that the other did not, so even a fast one proves nothing.
  if (figure.reference->setup != figure.measured->setup && (is_slow || is_storage)) {
    departure.status = is_slow && is_apart ? Status::warn : Status::unknown;
    departure.unmet = Requirement::same_work;
    departure.expectation +=
        fmt::format(", which was with {} and not {}", figure.reference->setup, figure.measured->setup);
  } else if (is_slow && is_apart) {
    departure.status = Status::fail;
  } else if (is_slow) {
    departure.status = Status::unknown;
    departure.unmet = Requirement::enough_samples;
    departure.expectation += is_storage ? ", though only because of one round" : ", though the two intervals overlap";
  }
  return departure;
}

bool was_shared(const Figure& figure, const Observed& observed) {
  return std::ranges::any_of(std::array{figure.measured->gpu, figure.measured->other_gpu}, [&](int index) {
    return observed.gpu_at(index) != nullptr && !observed.gpu_at(index)->users.empty();
  });
}

/// Where one GPU is in every slow pair, it is the GPU that is at fault.
void blame_common_gpu(std::vector<Departure>& departures) {
  std::map<int, int> slow_pairs_of;
  int slow_pairs = 0;
  for (const Departure& departure : departures) {
    if (departure.finding != &explained::slow_link) continue;
    ++slow_pairs;
    ++slow_pairs_of[departure.figure->measured->gpu];
    ++slow_pairs_of[departure.figure->measured->other_gpu];
  }
  std::erase_if(slow_pairs_of, [&](const auto& entry) { return entry.second < slow_pairs; });
  for (Departure& departure : departures) {
    if (departure.finding != &explained::slow_link) continue;
    departure.subject = slow_pairs_of.size() == 1 ? gpu_name(slow_pairs_of.begin()->first) : departure.subject;
  }
}

std::string sentence_of(const Departure& departure) {
  const Figure& figure = *departure.figure;
  const Measurement& measured = *figure.measured;
  return fmt::format("{}{}{} gives {}, {} of {}", measured.id,
                     measured.subject.empty() ? "" : " on " + measured.subject,
                     measured.variant.empty() ? "" : " with " + measured.variant, figure.text_of(figure.estimate.value),
                     format_share(departure.share), departure.expectation);
}

/// The worst speaks for the rest.
Finding finding_of(std::vector<Departure> alike) {
  constexpr size_t most_evidence = 6;
  std::vector<std::string> subjects;
  for (const Departure& each : alike) {
    if (!each.subject.empty() && std::ranges::count(subjects, each.subject) == 0) subjects.push_back(each.subject);
  }
  std::ranges::stable_sort(alike, {}, [](const Departure& each) { return std::pair(each.status, each.share); });
  const Departure& worst = alike[0];
  Finding finding = make_finding(*worst.finding, worst.status, sentence_of(worst) + ".");
  finding.subject = listed(subjects);
  finding.urgency = static_cast<int>(std::clamp(std::round(50 * (1 - worst.share)), 0.0, 50.0));
  for (const Departure& each : alike) {
    if (!finding.unmet) finding.unmet = each.unmet;
  }
  if (alike.size() > 1)
    finding.summary += fmt::format(" The same is true of {}.", counted(std::ssize(alike) - 1, "more figure"));
  for (const Departure& each : std::span(alike).first(std::min(alike.size(), most_evidence))) {
    const Figure& figure = *each.figure;
    finding.evidence.push_back(
        {std::string(trim(fmt::format("{} {}", figure.kind->id, figure.measured->subject))),
         fmt::format("{} to {} in {}, against {}", number_text(figure.estimate.low),
                     figure.text_of(figure.estimate.high), counted(std::ssize(figure.measured->samples), "sample"),
                     each.expectation)});
  }
  return finding;
}

/// Gives the figure its status, and says where it is off.
std::vector<Departure> judge_figure(Figure& figure, const Observed& observed, double bar) {
  std::vector<Departure> departures;
  const std::optional<Departure> by_reference = against_reference(figure, bar);
  const bool matches_reference = by_reference && by_reference->status == Status::pass;
  for (std::optional<Departure> departure : {against_peers(figure), by_reference, against_hardware(figure)}) {
    if (!departure) continue;
    // The reference outranks the tables, which can still show that both are slow.
    if (departure->status == Status::fail && matches_reference && departure->finding == &explained::low)
      departure->status = Status::warn;
    if (departure->status == Status::fail && was_shared(figure, observed)) {
      departure->status = Status::warn;
      departure->unmet = Requirement::positive_evidence;
    }
    // A GPU that is slower than its neighbours or the reference is under the tables too: that need not be said twice.
    const bool is_told = !departures.empty() && departures[0].status <= departure->status &&
                         departure->status != Status::unknown &&
                         (!departure->unmet || departures[0].unmet || departures[0].status == Status::fail);
    figure.status = std::min(figure.status.value_or(Status::pass), departure->status);
    if (departure->status == Status::pass || is_told) continue;
    departure->figure = &figure;
    departure->subject = figure.measured->subject;
    departures.push_back(*std::move(departure));
  }
  return departures;
}

}  // namespace

std::vector<Finding> check_speeds(std::vector<Figure>& figures, const Observed& observed, double bar) {
  std::vector<Departure> departures;
  for (Figure& figure : figures) std::ranges::move(judge_figure(figure, observed, bar), std::back_inserter(departures));
  blame_common_gpu(departures);

  // One finding for each slow GPU, and otherwise one for each test.
  std::map<std::tuple<std::string_view, std::string, bool>, std::vector<Departure>> groups;
  for (Departure& departure : departures) {
    const auto owns = [&](const Test& test) { return is_within(departure.figure->kind->id, test.id); };
    const std::string test(std::ranges::find_if(all_tests(), owns)->id);
    const std::string group = departure.finding == &explained::slow_gpu ? departure.subject : test;
    groups[{departure.finding->id, group, departure.status == Status::unknown}].push_back(std::move(departure));
  }
  std::vector<Finding> findings;
  findings.reserve(groups.size());
  for (auto& [key, alike] : groups) findings.push_back(finding_of(std::move(alike)));
  return findings;
}

}  // namespace onpar::bench
