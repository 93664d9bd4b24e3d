#include "plan/serve/search.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "base/units.h"

namespace onpar::plan::serve {
namespace {

constexpr double most_replicas = 4096;
constexpr size_t searched_requests = 4000;

/// A search of a long trace goes by its busiest stretch.
Traffic sampled(Traffic traffic) {
  if (!traffic.trace) return traffic;
  traffic.is_sampled = true;
  const std::vector<Request>& all = traffic.trace->requests;
  if (all.size() <= searched_requests) return traffic;
  const auto span_from = [&](size_t first) { return all[first + searched_requests - 1].at - all[first].at; };
  size_t busiest = 0;
  for (size_t first = 0; first + searched_requests <= all.size(); ++first) {
    if (span_from(first) < span_from(busiest)) busiest = first;
  }
  const std::span stretch = std::span(all).subspan(busiest, searched_requests);
  RequestTrace part{{stretch.begin(), stretch.end()}, traffic.trace->blocks, traffic.trace->block_tokens};
  for (Request& request : part.requests) request.at -= all[busiest].at;
  traffic.trace = std::make_shared<const RequestTrace>(std::move(part));
  return traffic;
}

bool has_arithmetic_for(const Quantization& format, const hardware::Datasheet& chip) {
  return format.bits < 8 ? has_fp4(chip) && is_nvidias(chip) : chip.fp8_tflops > 0;
}

/// How many times over its targets the forecast is.
double excess_of(const Deployment& deployment, const Service& wanted) {
  const Forecast& forecast = *deployment.forecast;
  return std::max({forecast.ttft.value / wanted.ttft_target.value_or(INFINITY),
                   forecast.tpot.value / wanted.tpot_target.value_or(INFINITY), forecast.backlog.value / most_backlog});
}

class Search {
 public:
  /// With no `end`, whatever fits will do.
  Search(const Traffic& traffic, const Choices& choices, double Spread::* end)
      : traffic_(traffic), choices_(choices), end_(end) {}

  /// Each shape that will do with fewer GPUs than `bound`, which `visit` may lower.
  template <typename Visit>
  void each_shape(const Service& service, const PricedChip& offer, const double& bound, const Visit& visit) const {
    bool has_fitted = false;
    for (const Shape& shape : ladder(service.model, offer.chip, choices_.shape)) {
      // Pipeline stages make no token faster.
      if (has_fitted && shape.pp > choices_.shape.pp.value_or(1)) break;
      Deployment deployment{.service = replica_of(service, service.concurrency), .price = offer.price};
      deployment.trial = {shape, budget_of(deployment.service, shape)};
      if (!deployment.trial.will_do()) continue;
      has_fitted = true;
      if (find_replicas(service, bound, deployment)) visit(std::move(deployment));
    }
  }

 private:
  bool will_do(const Service& service, double replicas, Deployment& deployment) const {
    Service& own = deployment.service;
    own.concurrency = std::ceil(service.concurrency / replicas);
    const Budget budget = budget_of(own, deployment.trial.shape);
    if (!budget.has_headroom()) return false;
    const Forecast forecast = forecast_of(own, deployment.trial.shape, budget, traffic_, replicas).value();
    if (end_ != nullptr && !missed_at(end_, own, forecast).empty()) return false;
    deployment.replicas = replicas;
    deployment.forecast = forecast;
    return true;
  }

  bool find_replicas(const Service& service, double bound, Deployment& deployment) const {
    double enough = std::min(traffic_.clients > 0 ? traffic_.clients : most_replicas,
                             std::ceil(bound / deployment.paid_gpus()) - 1);
    if (enough < choices_.replicas.value_or(1) && std::isfinite(bound)) return false;
    enough = choices_.replicas.value_or(enough);
    if (!will_do(service, enough, deployment)) return false;
    for (double too_few = choices_.replicas ? enough - 1 : 0; enough - too_few > 1;) {
      const double between = std::clamp(std::round(std::sqrt((too_few + 1) * enough)), too_few + 1, enough - 1);
      (will_do(service, between, deployment) ? enough : too_few) = between;
    }
    deployment.service.concurrency = std::ceil(service.concurrency / enough);
    deployment.trial = trial_of(deployment.service, deployment.trial.shape);
    return true;
  }

  const Traffic& traffic_;
  const Choices& choices_;
  double Spread::* end_;
};

std::vector<Deployment> cheapest(const Service& service, const Choices& choices, const Search& search) {
  std::vector<Deployment> found;
  for (const PricedChip& offer : choices.chips) {
    // A narrower format changes the answers, so it is listed only where it saves GPUs.
    double bound = INFINITY;
    for (const Quantization& format : choices.formats) {
      if (&format != &choices.formats.front() && !has_arithmetic_for(format, offer.chip)) continue;
      Service own = service;
      own.weights = format;
      std::optional<Deployment> best;
      search.each_shape(own, offer, bound, [&](Deployment deployment) {
        bound = deployment.replicas * deployment.paid_gpus();
        best = std::move(deployment);
      });
      if (best) found.push_back(*std::move(best));
    }
  }
  std::ranges::stable_sort(found, {}, [](const Deployment& it) {
    // Only a forecast for known kernels can pass.
    return std::tuple(!runs_known_kernels(it.service, it.trial.shape.chip), it.cost_an_hour(),
                      it.replicas * it.paid_gpus(), -it.service.weights.bits, it.trial.shape.chip.visible_bytes());
  });
  return found;
}

std::vector<Deployment> closest_to(const Service& service, const Choices& choices, const Search& search) {
  Service lenient = service;
  lenient.ttft_target = lenient.tpot_target = std::nullopt;
  std::vector<Deployment> found;
  for (const PricedChip& offer : choices.chips) {
    std::optional<Deployment> best;
    search.each_shape(lenient, offer, INFINITY, [&](Deployment deployment) {
      deployment.service.ttft_target = service.ttft_target;
      deployment.service.tpot_target = service.tpot_target;
      if (!best || excess_of(deployment, service) < excess_of(*best, service)) best = std::move(deployment);
    });
    if (best) found.push_back(*std::move(best));
  }
  std::ranges::stable_sort(found, {}, [&](const Deployment& it) { return excess_of(it, service); });
  return found;
}

Forecast alone(const Deployment& deployment, const Traffic& traffic) {
  return forecast_of(deployment.service, deployment.trial.shape, deployment.trial.budget, traffic, 1).value();
}

double slots_in(const Deployment& deployment, const Traffic& traffic) {
  return slots_of(deployment.service, deployment.trial.shape, deployment.trial.budget, traffic);
}

}  // namespace

double Deployment::paid_gpus() const {
  const auto& slice = trial.shape.slice;
  return slice ? std::max(slice->memory_share, slice->compute_share) : trial.shape.gpus();
}

std::optional<double> Deployment::cost_an_hour() const {
  return price ? std::optional(*price * replicas * paid_gpus()) : std::nullopt;
}

Service replica_of(Service service, double replicas) {
  service.concurrency = std::ceil(service.concurrency / replicas);
  return service;
}

std::vector<std::string> missed_at(double Spread::* end, const Service& service, const Forecast& forecast) {
  std::vector<std::string> missed;
  const auto check = [&](std::string_view name, const Spread& figure, std::optional<double> target) {
    if (!target || figure.*end <= *target) return;
    missed.push_back(fmt::format("{} is {} to {}, against a target of {}", name, format_seconds(figure.low),
                                 format_seconds(figure.high), format_seconds(*target)));
  };
  check("TTFT", forecast.ttft, service.ttft_target);
  check("TPOT", forecast.tpot, service.tpot_target);
  if (forecast.backlog.*end > most_backlog) missed.emplace_back("requests come faster than they are served");
  return missed;
}

std::vector<Deployment> search(const Service& service, const Traffic& traffic, const Choices& choices) {
  const Traffic load = sampled(traffic);
  for (const auto end : {&Spread::high, &Spread::value, &Spread::low}) {
    std::vector<Deployment> found = cheapest(service, choices, Search(load, choices, end));
    if (!found.empty()) return found;
  }
  std::vector<Deployment> found = closest_to(service, choices, Search(load, choices, &Spread::value));
  return found.empty() ? closest_to(service, choices, Search(load, choices, nullptr)) : found;
}

std::optional<Spread> capacity_of(const Deployment& deployment, const Traffic& traffic) {
  Traffic load = sampled(traffic).scaled(1 / deployment.replicas);
  const double slots = slots_in(deployment, load);
  if (!deployment.service.has_targets()) {
    if (traffic.clients == 0) {
      load.clients = slots;
      load.rate = 0;
      return alone(deployment, load).requests_a_second;
    }
    const Spread& all = deployment.forecast->requests_a_second;
    return Spread{all.low / deployment.replicas, all.value / deployment.replicas, all.high / deployment.replicas};
  }
  std::optional<Spread> capacity;
  double met = 0;
  double missed = INFINITY;
  for (int round = 0; round < 24 && missed > 1.03 * met; ++round) {
    double times = std::sqrt(met * missed);
    if (met == 0) times = std::min(missed / 4, 1.0);
    if (met > 0 && std::isinf(missed)) times = 4 * met;
    const Traffic tried = load.scaled(times);
    const std::optional<Forecast> forecast =
        tried.clients > slots ? std::nullopt : std::optional(alone(deployment, tried));
    const bool meets = forecast && missed_at(&Spread::high, deployment.service, *forecast).empty();
    if (meets) capacity = forecast->requests_a_second;
    (meets ? met : missed) = times;
  }
  return capacity;
}

std::vector<std::pair<double, Forecast>> sweep(const Deployment& deployment, Traffic traffic) {
  traffic.trace.reset();
  traffic.rate = 0;
  const double slots = std::min(slots_in(deployment, traffic), 512.0);
  std::vector<std::pair<double, Forecast>> points;
  for (traffic.clients = 1; traffic.clients <= slots; traffic.clients *= 2) {
    points.emplace_back(traffic.clients, alone(deployment, traffic));
  }
  return points;
}

}  // namespace onpar::plan::serve
