#include "plan/burst/campaign.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/quantity.h"
#include "plan/reliability.h"

namespace onpar::plan::burst {
namespace {

/// Until the data is in object storage, and has been read from there into the file system.
double staging_time(const Campaign& campaign, Data data) {
  if (data == Data::streamed || campaign.staged == true) return 0;
  const double loading = campaign.dataset / campaign.file_system;
  if (campaign.has_data) return loading;
  return loading + (data == Data::online ? campaign.dataset / campaign.usable_link() : campaign.appliance_turnaround);
}

void add_interruptions(const Campaign& campaign, Forecast& forecast) {
  const double between_failures = seconds_between_failures(campaign.nodes(), campaign.failure_rate);
  const double between_either = 1 / (1 / between_failures + campaign.reclaims_a_second);
  // A restart reads the last checkpoint back the way that it went.
  const double restart = campaign.restart + forecast.stall;
  const double running = forecast.working + forecast.waiting;
  const double with_failures = running * stretch(campaign.every, forecast.stall, restart, between_failures);
  forecast.stalled = running / campaign.every * forecast.stall;
  forecast.failed = std::max(with_failures - running - forecast.stalled, 0.0);
  if (campaign.reclaims_a_second > 0) {
    forecast.reclaimed = running * stretch(campaign.every, forecast.stall, restart, between_either) - with_failures;
  }
}

Bill bill_of(const Campaign& campaign, const Forecast& forecast) {
  const Design& design = forecast.design;
  const auto gb_months = [](double bytes, double seconds) { return bytes / 1e9 * seconds / seconds_a_month; };
  const double staged = design.data == Data::streamed ? 0 : campaign.dataset;
  const double kept = std::min(campaign.kept_checkpoints, std::ceil(campaign.training / campaign.every));
  const double checkpoints = design.keeps_checkpoints_local ? kept * campaign.checkpoint : 0;
  const double objects = gb_months(campaign.has_data ? 0 : staged, forecast.finish) +
                         gb_months(checkpoints, forecast.paid() + campaign.retention);
  const double file_system = gb_months(staged + checkpoints, forecast.paid() + staged / campaign.file_system);
  const double appliances = design.data == Data::appliance ? std::ceil(staged / campaign.appliance_capacity) : 0;
  const double fabric = campaign.nodes() > 1 ? campaign.nodes() * forecast.paid() / seconds_an_hour : 0;
  return {{{"GPUs at work", "price", campaign.gpu_hours(forecast.working), "GPU-hours", campaign.gpu_price},
           {"GPUs idle", "price", campaign.gpu_hours(forecast.idle()), "GPU-hours", campaign.gpu_price},
           {"fabric", "fabric-price", fabric, "node-hours", campaign.fabric_price},
           {"link", "link-price", forecast.finish / seconds_a_day, "days", campaign.link_price},
           {"appliances", "appliance-price", appliances, "trips", campaign.appliance_price},
           {"object storage", "storage-price", objects, "GB-months", campaign.storage_price},
           {"file system", "file-system-price", file_system, "GB-months", campaign.file_system_price},
           {"egress", "egress-price", forecast.egress / 1e9, "GB", campaign.egress_price}}};
}

}  // namespace

double Campaign::nodes() const { return std::ceil(gpus / gpus_per_node); }

double Campaign::gpu_hours(double seconds) const { return paid_gpus() * seconds / seconds_an_hour; }

std::vector<Design> designs_for(const Campaign& campaign) {
  const bool is_in_place = campaign.has_data || campaign.staged == true;
  std::vector<Design> designs;
  for (const bool joins : {false, true}) {
    for (const Data data : {Data::online, Data::appliance, Data::streamed}) {
      if ((joins && campaign.home_gpus == 0) || (is_in_place && data != Data::online)) continue;
      designs.push_back({data, true, joins});
      designs.push_back({data, false, joins});
    }
  }
  return designs;
}

Forecast forecast_of(const Campaign& campaign, const Design& design) {
  const double link = campaign.usable_link();
  Forecast forecast{.design = design,
                    .staging = staging_time(campaign, design.data),
                    .stall = campaign.checkpoint / (design.keeps_checkpoints_local ? campaign.file_system : link),
                    .replication_interval = campaign.every,
                    .working = campaign.training};
  if (design.joins_home_gpus) {
    // The gradients of every step cross the link, both ways at once.
    const double steps = campaign.training / campaign.step;
    forecast.working *= campaign.gpus / (campaign.gpus + campaign.home_gpus * campaign.home_speed);
    forecast.waiting = steps * campaign.gradients / link;
    forecast.egress = steps * campaign.gradients;
  }
  if (design.data == Data::streamed) {
    forecast.waiting = std::max(forecast.waiting, campaign.dataset * campaign.passes / link - forecast.working);
  }
  if (design.data == Data::streamed || design.joins_home_gpus) {
    forecast.waiting += (forecast.working + forecast.waiting) * (1 / campaign.link_uptime - 1);
  }
  add_interruptions(campaign, forecast);

  double copies = forecast.stalled / forecast.stall;
  if (design.keeps_checkpoints_local) {
    forecast.replication_interval = std::max({campaign.every, campaign.replicate_every, campaign.checkpoint / link});
    copies = std::ceil(copies * campaign.every / forecast.replication_interval - 1e-9);
  }
  forecast.egress += copies * campaign.checkpoint;

  const double start = campaign.lead_time.value_or(forecast.staging);
  forecast.waiting += std::max(forecast.staging - start, 0.0);
  forecast.finish = start + forecast.paid() + (design.keeps_checkpoints_local ? campaign.checkpoint / link : 0);
  forecast.bill = bill_of(campaign, forecast);
  return forecast;
}

std::optional<double> total_cost(const Campaign& campaign, const Forecast& forecast) {
  return campaign.gpu_price ? std::optional(forecast.bill.total() * (1 + campaign.buffer)) : std::nullopt;
}

std::string describe(const Design& design) {
  constexpr std::array data{"pre-staged online", "pre-staged by appliance", "streamed from home"};
  return fmt::format("{}, with {}{}", data.at(static_cast<size_t>(design.data)),
                     design.keeps_checkpoints_local ? "local checkpoints" : "checkpoints over the link",
                     design.joins_home_gpus ? " and the home GPUs in the same job" : "");
}

}  // namespace onpar::plan::burst
