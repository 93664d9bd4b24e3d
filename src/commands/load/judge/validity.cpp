#include <algorithm>

#include "base/statistics.h"
#include "base/text.h"
#include "base/units.h"
#include "load/judge/judge.h"

namespace onpar::load {
namespace {

constexpr double length_tolerance = 0.1;

/// Lag matters when it is long both in itself and beside what is being measured.
std::optional<std::string> too_late(const Distribution& lag, const Measurements& figures) {
  struct Bound {
    double quantile, least_ms, share_of_ttft;
  };
  const double ttft_ms = figures.latency(Metric::ttft).quantile(0.5);
  for (const Bound& bound : {Bound{0.5, 5, 0.05}, Bound{0.95, 30, 0.15}, Bound{0.99, 100, 0.25}}) {
    const double late_ms = lag.quantile(bound.quantile);
    if (late_ms <= std::max(bound.least_ms, bound.share_of_ttft * ttft_ms)) continue;
    return fmt::format("{} at p{:.0f}", format_duration(late_ms), bound.quantile * 100);
  }
  return std::nullopt;
}

std::optional<Finding> client_lag(const Stage& stage) {
  const Measurements& figures = stage.figures;
  std::vector<std::string> signs;
  if (const auto late = too_late(figures.send_lag, figures)) signs.push_back("it sent requests late, by " + *late);
  if (const auto late = too_late(figures.loop_lag, figures)) signs.push_back("it read replies late, by " + *late);
  if (stage.traffic.busiest_loop_share > 0.9 && figures.seconds > 0.25) {
    signs.push_back(
        fmt::format("an event loop used {} of its core", format_share(stage.traffic.busiest_loop_share, 0)));
  }
  if (const auto found = figures.errors.find(Failure::client_limit); found != figures.errors.end()) {
    signs.push_back(fmt::format("it had no socket or port for {}", counted(found->second, "request")));
  }
  if (signs.empty()) return std::nullopt;
  return unmet_finding(explained::client_lag, Requirement::positive_evidence,
                       fmt::format("The client lagged, so the figures are partly its own: {}.", listed(signs)));
}

std::optional<Finding> held_back(const Stage& stage) {
  if (stage.traffic.unsent > 0) {
    return unmet_finding(
        explained::held_back, Requirement::same_work,
        fmt::format("The client lagged behind its schedule: with {} in flight, the most allowed, it never sent {}.",
                    format_count(stage.figures.most_in_flight), counted(stage.traffic.unsent, "request")));
  }
  const double wait_ms = stage.figures.slot_wait.quantile(0.95);
  if (wait_ms <= std::max(20.0, 0.1 * stage.figures.latency(Metric::ttft).quantile(0.5))) return std::nullopt;
  return unmet_finding(
      explained::held_back, Requirement::same_work,
      fmt::format("The client lagged behind its schedule: with {} in flight, the most allowed, requests waited "
                  "{} for a slot at p95. The latencies include the wait, but the server never saw the rate.",
                  format_count(stage.figures.most_in_flight), format_duration(wait_ms)));
}

std::optional<Finding> buffered(const Measurements& figures) {
  if (share(figures.bunched, figures.succeeded) < 0.25) return std::nullopt;
  return unmet_finding(explained::buffered, Requirement::positive_evidence,
                       fmt::format("{} of {} arrived in heaps and not token by token, as from a proxy that buffers.",
                                   format_count(figures.bunched), counted(figures.succeeded, "answer")));
}

std::optional<Finding> missed_length(std::string_view which, const LengthCheck& check, const Measurements& figures) {
  std::string summary;
  if (share(check.missed, check.asked) > length_tolerance) {
    summary = fmt::format("The {} lengths are off by {}: {} tokens were asked for, and the server counted {}.", which,
                          format_share(share(check.missed, check.asked), 0), format_count(check.asked),
                          format_count(check.got));
  } else if (share(check.uncounted, figures.succeeded) > length_tolerance) {
    summary = fmt::format("The {} lengths cannot be checked: the server gave no token count for {}.", which,
                          counted(check.uncounted, "request"));
  } else {
    return std::nullopt;
  }
  return with_subject(std::string(which), unmet_finding(explained::lengths, Requirement::same_work, summary));
}

std::optional<Finding> stopped(const Stage& stage) {
  if (!stage.traffic.was_stopped) return std::nullopt;
  return unmet_finding(explained::interrupted, Requirement::complete_evidence,
                       fmt::format("The run was interrupted after {}. The figures leave out the {} in flight.",
                                   counted(stage.figures.offered, "request"), format_count(stage.figures.cancelled)));
}

std::optional<Finding> no_answer(const Stage& stage) {
  if (!stage.traffic.gave_up) return std::nullopt;
  return unmet_finding(explained::no_answer, Requirement::complete_evidence,
                       fmt::format("The server never sent a token, so the run ended after {}.",
                                   counted(stage.figures.offered, "request")));
}

std::optional<Finding> errors_by_kind(const Stage& stage) {
  if (stage.figures.failed == 0) return std::nullopt;
  Finding found =
      make_finding(explained::errors, Status::warn,
                   fmt::format("{} of {} failed. No latency figure includes them.", format_count(stage.figures.failed),
                               counted(stage.figures.offered, "request")));
  for (const auto& [failure, count] : stage.figures.errors) {
    const auto message = stage.traffic.messages.find(failure);
    const bool has_message = message != stage.traffic.messages.end() && !message->second.empty();
    found.evidence.push_back({fmt::format("{} ({})", name_of(failure), format_count(count)),
                              fmt::format("{}{}", meaning_of(failure), has_message ? ": " + message->second : "")});
  }
  return found;
}

std::optional<Finding> no_usage(const Measurements& figures) {
  if (figures.without_usage == 0) return std::nullopt;
  return make_finding(
      explained::no_usage, Status::warn,
      fmt::format("The server gave no token count for {}, so chunks stand in for their tokens: tokens a "
                  "second may be too low, and tpot too high.",
                  counted(figures.without_usage, "answer")));
}

std::optional<Finding> cache_hits(const Stage& stage) {
  const Measurements& figures = stage.figures;
  if (stage.repeats > 0) {
    return make_finding(explained::prefix_cache, Status::warn,
                        fmt::format("{} repeated a prompt of the file, and a prefix cache answers those sooner.",
                                    counted(stage.repeats, "request")));
  }
  std::optional<double> hit_share = stage.server ? stage.server->cache_hit_share : std::nullopt;
  if (figures.cached_tokens) hit_share = share(*figures.cached_tokens, figures.input_tokens);
  const double meant = share(figures.shareable_tokens, figures.input_tokens);
  if (figures.input_tokens == 0 || hit_share.value_or(0) <= meant + 0.1) return std::nullopt;
  return make_finding(explained::prefix_cache, Status::warn,
                      fmt::format("The server found {} of the prompt tokens in its cache, where at most {} are shared. "
                                  "TTFT looks better than it is.",
                                  format_share(hit_share, 0), format_share(meant, 0)));
}

/// Whether a cache spared the server prefill that the traffic was meant to cost. A user's own prompts may share much by
/// right, so of those only the repeats count, and they are taken for hits unless the server shows fewer.
bool is_flattered_by_cache(const Stage& stage, const Options& options) {
  const Measurements& figures = stage.figures;
  if (figures.input_tokens == 0) return false;
  std::optional<double> hit_share;
  if (figures.cached_tokens) hit_share = share(*figures.cached_tokens, figures.input_tokens);
  if (options.has_own_prompts()) {
    if (!hit_share && stage.server) hit_share = stage.server->cache_hit_share;
    hit_share = std::min(hit_share.value_or(1), share(stage.repeats, figures.offered));
  }
  return hit_share.value_or(0) > share(figures.shareable_tokens, figures.input_tokens) + 0.1;
}

std::optional<Finding> backlog(const Stage& stage) {
  std::vector<double> ttfts;
  for (const Record& record : stage.traffic.records) {
    if (record.succeeded()) ttfts.push_back(record.ttft_ms());
  }
  const size_t third = ttfts.size() / 3;
  if (!stage.level.rate || std::ssize(ttfts) < fewest_to_show_backlog) return std::nullopt;
  const double early = median(std::span(ttfts).first(third));
  const double middle = median(std::span(ttfts).subspan(third, third));
  const double late = median(std::span(ttfts).last(third));
  if (late < 2 * early + 50 || middle < 1.2 * early || late < 1.2 * middle) return std::nullopt;
  return make_finding(
      explained::backlog, Status::warn,
      fmt::format("The median time to the first token rose through the run, from {} in its first third to {} "
                  "in its last. A longer run at this rate would be slower still.",
                  format_duration(early), format_duration(late)));
}

std::optional<Finding> unfilled(const Stage& stage) {
  const int64_t sent = std::ssize(stage.traffic.records);
  if (stage.level.rate || stage.traffic.was_stopped || stage.level.concurrency.value_or(0) <= sent) return std::nullopt;
  return make_finding(
      explained::unfilled, Status::warn,
      fmt::format("{} cannot fill a concurrency of {}.", counted(sent, "request"), *stage.level.concurrency));
}

/// Any server takes any rate, if it stops soon enough.
std::optional<Finding> mere_burst(const Stage& stage) {
  if (!stage.level.rate || stage.traffic.was_stopped) return std::nullopt;
  const double sending_ms =
      1000 * static_cast<double>(stage.figures.offered + stage.traffic.unsent) / *stage.level.rate;
  const double request_ms = stage.figures.latency(Metric::e2e).mean();
  if (sending_ms >= 2 * request_ms) return std::nullopt;
  return make_finding(
      explained::unfilled, Status::warn,
      fmt::format("Every request was due within {}, and one takes {}, so the server met a burst and not a rate.",
                  format_duration(sending_ms), format_duration(request_ms)));
}

/// Makes a warning one that rules out a pass.
std::optional<Finding> forbidding_pass(std::optional<Finding> warning, Requirement unmet, bool applies) {
  if (!applies || !warning) return std::nullopt;
  warning->status = Status::unknown;
  warning->unmet = unmet;
  return warning;
}

std::optional<Finding> unreadable(const Watched& source) {
  const bool has_span = std::ranges::any_of(source.samples, [](const auto& each) { return each.second.size() > 1; });
  if (source.problem.empty()) return std::nullopt;
  return with_subject(
      source.name, make_finding(explained::signals, has_span ? Status::warn : Status::unknown,
                                fmt::format("It could not {}be read: {}.", has_span ? "always " : "", source.problem)));
}

std::vector<Finding> those_found(std::vector<std::optional<Finding>> checks) {
  std::vector<Finding> findings;
  for (std::optional<Finding>& check : checks) {
    if (check) findings.push_back(*std::move(check));
  }
  return findings;
}

}  // namespace

std::vector<Finding> validity_findings(const Stage& stage, const Options& options) {
  const Measurements& figures = stage.figures;
  const std::optional<Finding> lag = client_lag(stage);
  const bool needs_the_load = options.finds_capacity || has_latency_gate(options.gates);
  const bool times_prefill = has_gate(options.gates, Metric::ttft) || has_gate(options.gates, Metric::e2e);
  // A client that reads late also sees chunks in heaps.
  return those_found({stopped(stage), no_answer(stage), lag, held_back(stage), lag ? std::nullopt : buffered(figures),
                      missed_length("input", figures.input, figures), missed_length("output", figures.output, figures),
                      forbidding_pass(unfilled(stage), Requirement::same_work, needs_the_load),
                      forbidding_pass(backlog(stage), Requirement::enough_samples, needs_the_load),
                      forbidding_pass(mere_burst(stage), Requirement::same_work, needs_the_load),
                      forbidding_pass(cache_hits(stage), Requirement::same_work,
                                      times_prefill && is_flattered_by_cache(stage, options))});
}

std::vector<Finding> warnings_about(const Stage& stage) {
  std::vector checks{errors_by_kind(stage), backlog(stage),
                     cache_hits(stage),     no_usage(stage.figures),
                     unfilled(stage),       stage.verdict() == Verdict::pass ? mere_burst(stage) : std::nullopt};
  std::erase_if(checks, [&](const std::optional<Finding>& check) { return check && stage.has_finding({check->id}); });
  for (const Watched& source : stage.watched) checks.push_back(unreadable(source));
  return those_found(std::move(checks));
}

}  // namespace onpar::load
