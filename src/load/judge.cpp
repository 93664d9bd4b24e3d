#include "load/judge.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "load/doubts.h"
#include "load/explanations.h"

namespace onpar::load {
namespace {

void observe_latency(const Figures& figures, GateResult& result) {
  const Distribution& latency = figures.latency(result.gate.metric);
  const double quantile = result.gate.quantile;
  result.samples = latency.count();
  if (latency.count() == 0) {
    result.doubt = figures.succeeded == 0 ? "no request succeeded" : "no answer came in more than one chunk";
  } else if (quantile == Gate::mean) {
    result.observed = latency.mean();
    result.interval = latency.mean_interval();
    result.samples_needed = 2;
  } else {
    result.observed = latency.quantile(quantile);
    result.interval = latency.quantile_interval(quantile);
    if (quantile < 1) result.samples_needed = samples_to_bound(1 - quantile);
  }
}

void observe_share(int64_t hits, int64_t count, std::string_view why_none, GateResult& result) {
  result.samples = count;
  if (count == 0) {
    result.doubt = why_none;
    return;
  }
  result.observed = share(hits, count);
  result.interval = share_interval(hits, count);
  const double room = result.gate.is_ceiling() ? result.gate.limit : 1 - result.gate.limit;
  if (room > 0) result.samples_needed = samples_to_bound(room);
}

void observe_regression(const Figures& figures, const Reference* reference, GateResult& result) {
  const std::vector<Difference> all =
      reference == nullptr ? std::vector<Difference>() : differences(figures, *reference);
  result.samples = figures.succeeded;
  if (all.empty() || figures.succeeded == 0) {
    result.doubt = "there is no figure to compare with the reference's";
    return;
  }
  result.observed = 0;
  for (const Difference& each : all) {
    if (each.kind == Difference::Kind::worse) result.observed = std::max(*result.observed, each.loss);
  }
}

GateResult observe(const Gate& gate, const Figures& figures, const Reference* reference) {
  constexpr std::string_view none_finished = "no request finished";
  GateResult result{.gate = gate};
  if (is_latency(gate.metric)) observe_latency(figures, result);
  if (gate.metric == Metric::errors) observe_share(figures.failed, figures.offered, none_finished, result);
  if (gate.metric == Metric::goodput) observe_share(figures.good, figures.offered, none_finished, result);
  if (gate.metric == Metric::quality) {
    observe_share(figures.right, figures.checked, "no answer had an expected one to be checked against", result);
  }
  if (gate.metric == Metric::regression) observe_regression(figures, reference, result);
  if (is_throughput(gate.metric)) {
    result.samples = figures.succeeded;
    result.observed = figures.per_second(gate.metric == Metric::tokens ? figures.output_tokens : figures.succeeded);
  }
  return result;
}

bool could_be_lag(const GateResult& result, const Stage& stage) {
  constexpr double noticeable_ms = 5;
  const Gate& gate = result.gate;
  const bool is_lagging = stage.has_doubt("load.client-lag");
  if (!is_latency(gate.metric)) return is_lagging;
  // One pause is too little to spoil a run, and enough to make its very slowest requests.
  const double quantile = is_lagging ? 1 : std::max(gate.quantile, 0.5);
  const double lag_ms = stage.figures.send_lag.quantile(quantile) + stage.figures.loop_lag.quantile(quantile);
  return (is_lagging || lag_ms > noticeable_ms) && *result.observed - lag_ms <= gate.limit;
}

/// Why a missed gate may not be the server's doing, or nothing.
std::string excuse_for(const GateResult& result, const Stage& stage) {
  const Gate& gate = result.gate;
  const Figures& figures = stage.figures;
  if (gate.metric == Metric::quality) return "";
  if (gate.metric == Metric::errors) {
    const auto ours = figures.errors.find(Failure::client_limit);
    const bool is_ours =
        ours != figures.errors.end() && gate.allows(share(figures.failed - ours->second, figures.offered));
    return is_ours ? "this machine ran out of sockets" : "";
  }
  if (could_be_lag(result, stage)) return "the client's lag could be the cause";
  if (is_throughput(gate.metric) && stage.traffic.was_stopped) return "the run was interrupted";
  const bool counts_tokens = gate.metric == Metric::tpot || gate.metric == Metric::tokens;
  return counts_tokens && figures.without_usage > 0 ? "chunks stand in for tokens, and may be fewer" : "";
}

void decide(GateResult& result, const Stage& stage) {
  if (!result.observed) return;
  const bool is_met = result.gate.allows(*result.observed);
  const bool is_pace = result.gate.metric == Metric::tpot || result.gate.metric == Metric::itl;
  if (!is_met) result.doubt = excuse_for(result, stage);
  if (is_met && is_pace && stage.has_doubt("load.buffered")) result.doubt = "buffering hides the pace of the tokens";
  result.status = !result.doubt.empty() ? Status::unknown : is_met ? Status::pass : Status::fail;
}

std::string interval_text(const GateResult& result) {
  const auto& [low, high] = result.interval;
  if (low && high) return fmt::format(" (95% interval {} to {})", result.gate.format(*low), result.gate.format(*high));
  return low ? fmt::format(" (95% interval from {} up)", result.gate.format(*low)) : "";
}

Finding gate_finding(const GateResult& result) {
  const Gate& gate = result.gate;
  if (!result.observed) {
    return finding("load.gate", result.status, fmt::format("{} is unknown: {}.", gate.figure(), result.doubt),
                   gate.text());
  }
  return finding(
      "load.gate", result.status,
      fmt::format("{} is {}{}; the limit is {}{}.", gate.figure(), gate.format(*result.observed), interval_text(result),
                  gate.format(gate.limit), result.doubt.empty() ? "" : ", but " + result.doubt),
      gate.text());
}

}  // namespace

void judge(Stage& stage, const Options& options, const Calibration& calibration, const Reference* reference) {
  if (reference != nullptr && options.temperature == 0 && has_gate(options.gates, Metric::quality)) {
    for (Record& record : stage.traffic.records) {
      const std::optional<bool> is_same = matches(record, *reference);
      if (is_same && record.quality == Quality::unchecked) record.quality = *is_same ? Quality::right : Quality::wrong;
    }
  }
  stage.figures = summarize(stage.traffic, options.gates, calibration.overhead_tokens);
  stage.server = server_side(stage.watched);
  stage.gpus = gpu_side(stage.watched);
  stage.doubts = doubts_about(stage);
  stage.gates.clear();
  for (const Gate& gate : options.gates)
    decide(stage.gates.emplace_back(observe(gate, stage.figures, reference)), stage);
}

std::vector<Finding> gate_findings(const Stage& stage) {
  std::vector<Finding> findings;
  for (const GateResult& result : stage.gates) {
    findings.push_back(gate_finding(result));
    if (result.status == Status::unknown || result.gate.metric == Metric::quality) findings.back().fix.clear();
    // A miss that the whole interval shares needs no more requests.
    const std::optional<double>& best_case = result.gate.is_ceiling() ? result.interval.low : result.interval.high;
    const bool is_settled = best_case && !result.gate.allows(*best_case);
    if (!result.observed || result.gate.is_default || is_settled || result.samples >= result.samples_needed) continue;
    findings.push_back(finding(
        "load.few-requests", Status::warn,
        fmt::format("There were too few requests to bound {}: it rests on {}, and needs {}.", result.gate.figure(),
                    counted(result.samples, "sample"), format_count(result.samples_needed)),
        result.gate.text()));
  }
  return findings;
}

}  // namespace onpar::load
