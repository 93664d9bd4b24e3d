#include "plan/serve/outlook.h"

#include <algorithm>

#include "base/quantity.h"
#include "base/text.h"
#include "base/units.h"

namespace onpar::plan::serve {
namespace {

constexpr size_t swept_deployments = 3;

ForecastRange range_of(const Spread& spread, double unit) {
  return {spread.value * unit, spread.low * unit, spread.high * unit};
}

/// For a million output tokens, of something that is spent by the hour.
double for_a_million(double an_hour, double requests_a_second, const Traffic& traffic) {
  return an_hour * 1e6 / (seconds_an_hour * requests_a_second * traffic.output);
}

std::string name_of(const Deployment& deployment) {
  const Shape& shape = deployment.trial.shape;
  return fmt::format("{}, {}, {}", shape.chip.name, describe(shape), deployment.service.weights.name);
}

std::string outcome_of(const Deployment& deployment) {
  const auto meets = [&](double Spread::* end) {
    return missed_at(end, deployment.service, *deployment.forecast).empty();
  };
  if (meets(&Spread::high)) return "meets";
  return meets(&Spread::low) ? "may meet" : "misses";
}

void write_caveats(const Deployment& deployment, const Traffic& traffic, Worksheet& sheet) {
  const Forecast& forecast = *deployment.forecast;
  if (forecast.takes_margin) {
    sheet.assume("KV pool of the forecast", "with the margin too, since it holds no request without", "derived");
  }
  const Service& service = deployment.service;
  if (forecast.is_fitted || service.calibration || (!service.has_targets() && traffic.clients > 0)) return;
  const std::string summary = fmt::format("No measured run is like {}", name_of(deployment));
  const std::string fix = "Measure it with `onpar load`, and give that as --result.";
  if (runs_known_kernels(service, deployment.trial.shape.chip)) {
    sheet.find(ids::unchecked, Status::warn, summary + ", so the forecast's ranges are twice as wide.", "forecast",
               fix);
  } else {
    sheet.withhold(ids::unchecked, Requirement::positive_evidence, summary + ", whose kernels are others.", "forecast",
                   fix);
  }
}

}  // namespace

std::string write_forecast(const Deployment& deployment, const Traffic& traffic, Worksheet& sheet) {
  const Forecast& forecast = *deployment.forecast;
  const Spread& rate = forecast.requests_a_second;
  ForecastFigures& figures =
      sheet.figures.serve->forecast.emplace(ForecastFigures{.ttft_ms = range_of(forecast.ttft, 1000),
                                                            .tpot_ms = range_of(forecast.tpot, 1000),
                                                            .tokens_per_s = range_of(rate, traffic.output),
                                                            .requests_per_s = range_of(rate, 1),
                                                            .ttft_p99_ms = forecast.ttft_p99 * 1000,
                                                            .tpot_p99_ms = forecast.tpot_p99 * 1000,
                                                            .queued_share = forecast.queued_share,
                                                            .cache_hit_share = forecast.cached_share,
                                                            .input_tokens = traffic.prompt,
                                                            .output_tokens = traffic.output,
                                                            .paid_gpus = deployment.paid_gpus(),
                                                            .price = deployment.price,
                                                            .is_fitted = forecast.is_fitted,
                                                            .is_narrowed = deployment.service.calibration.has_value()});
  const auto show = [&](std::string name, const ForecastRange& range, std::string (*text)(double)) {
    figures.ranges.push_back({std::move(name), text(*range.low), text(*range.value), text(*range.high)});
    return fmt::format("{} to {}", text(*range.low), text(*range.high));
  };
  const std::string first = show("time to first token (TTFT)", figures.ttft_ms, format_duration);
  const std::string each = show("time per output token (TPOT)", figures.tpot_ms, format_duration);
  show("output tokens a second", figures.tokens_per_s, format_number);
  std::string costs;
  if (const std::optional<double> cost = deployment.cost_an_hour()) {
    const auto at = [&](double requests) { return for_a_million(*cost, requests, traffic); };
    figures.cost_per_million_tokens = {at(rate.value), at(rate.high), at(rate.low)};
    show("cost per million output tokens", *figures.cost_per_million_tokens, format_money);
    costs = fmt::format(" It costs {} an hour, or about {} per million output tokens.",
                        in_currency(format_money(*cost), sheet.outcome.currency), format_money(at(rate.value)));
  }
  if (const std::optional<Spread> capacity = capacity_of(deployment, traffic)) {
    figures.capacity_per_s = range_of(*capacity, 1);
    show("requests a second per replica", *figures.capacity_per_s, format_number);
  }
  for (size_t id = 0; id < term::count; ++id) {
    if (forecast.ttft_parts.at(id) == 0 && forecast.tpot_parts.at(id) == 0) continue;
    figures.parts.push_back(
        {std::string(term_names.at(id)), forecast.ttft_parts.at(id) * 1000, forecast.tpot_parts.at(id) * 1000});
  }
  write_caveats(deployment, traffic, sheet);
  if (forecast.backlog.value > most_backlog) return "";
  return fmt::format(" Expect a TTFT of {} and a TPOT of {}{}.{}", first, each,
                     forecast.queued_share > 0.05 ? ", with requests queueing" : "", costs);
}

void write_options(std::span<const Deployment> deployments, const Traffic& traffic, ServeFigures& figures) {
  for (const Deployment& deployment : deployments) {
    if (!deployment.forecast) continue;
    const Forecast& forecast = *deployment.forecast;
    figures.options.push_back({.name = name_of(deployment),
                               .outcome = outcome_of(deployment),
                               .replicas = deployment.replicas,
                               .gpus = deployment.replicas * deployment.paid_gpus(),
                               .ttft_s = forecast.ttft.value,
                               .tpot_s = forecast.tpot.value,
                               .cost_per_hour = deployment.cost_an_hour()});
    if (figures.options.size() > swept_deployments) continue;
    for (const auto& [clients, at] : sweep(deployment, traffic)) {
      const double hours = for_a_million(deployment.paid_gpus(), at.requests_a_second.value, traffic);
      figures.frontier.push_back({name_of(deployment), clients, at.ttft.value * 1000, at.tpot.value * 1000,
                                  at.requests_a_second.value * traffic.output, hours,
                                  known_if(deployment.price.has_value(), hours * deployment.price.value_or(0))});
    }
  }
}

}  // namespace onpar::plan::serve
