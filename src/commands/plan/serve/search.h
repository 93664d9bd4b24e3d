#pragma once

#include <span>
#include <vector>

#include "plan/serve/forecast.h"
#include "plan/serve/shapes.h"

namespace onpar::plan::serve {

struct PricedChip {
  hardware::Datasheet chip;
  std::optional<double> price;  ///< Of a GPU-hour.
};

/// Replicas of one shape, and how they would do.
struct Deployment {
  Service service;
  Trial trial;
  double replicas = 1;
  std::optional<double> price;
  std::optional<Forecast> forecast;

  /// Of one replica. A MIG slice is paid for by its share of the memory or of the compute, whichever is larger.
  [[nodiscard]] double paid_gpus() const;
  [[nodiscard]] std::optional<double> cost_an_hour() const;
};

/// One of `replicas` that share the service's requests.
Service replica_of(Service service, double replicas);

/// The targets that this end of the forecast misses, in words.
std::vector<std::string> missed_at(double Spread::* end, const Service& service, const Forecast& forecast);

/// What may vary.
struct Choices {
  std::vector<PricedChip> chips;
  std::vector<Quantization> formats;  ///< The checkpoint's own comes first.
  Constraints shape;
  std::optional<double> replicas;
};

/// For each chip and format, the least that meets the targets with its whole range, the cheapest first. Failing that,
/// those that may meet them, or else those that come closest. Empty if nothing fits.
std::vector<Deployment> search(const Service& service, const Traffic& traffic, const Choices& choices);

/// The requests a second that one replica sustains: within its targets if it has any, else at the traffic's own
/// concurrency, else flat out. Nothing if it meets them at no load.
std::optional<Spread> capacity_of(const Deployment& deployment, const Traffic& traffic);

/// One replica under 1, 2, 4... clients, for as long as they all get a slot.
std::vector<std::pair<double, Forecast>> sweep(const Deployment& deployment, Traffic traffic);

}  // namespace onpar::plan::serve
