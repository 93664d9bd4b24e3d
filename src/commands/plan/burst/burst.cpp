#include <algorithm>
#include <array>

#include "base/quantity.h"
#include "base/text.h"
#include "base/units.h"
#include "plan/burst/decision.h"
#include "plan/planner.h"
#include "plan/reliability.h"
#include "plan/workload.h"

namespace onpar::plan {
namespace {

using namespace burst;

constexpr auto keys = std::to_array<Key>({
    {"dataset", Kind::size, "SIZE", "The data to train on, as in 300TB"},
    {"link", Kind::bandwidth, "RATE", "The line rate between home and the cloud, as in 10Gb/s"},
    {"checkpoint", Kind::size, "SIZE", "One checkpoint"},
    {"every", Kind::time, "TIME", "Training time between checkpoints"},
    {"gpus", Kind::count, "N", "GPUs in the job"},
    {"days", Kind::days, "DAYS", "Training time, before stalls and failures, as in 21 or '3 weeks'"},
    {"instance", Kind::text, "TYPE", "A cloud's instance type, such as p5.48xlarge (default 8 GPUs a node)"},
    {"passes", Kind::amount, "N", "How many times the job reads the data", "1"},
    {"link-efficiency", Kind::share, "SHARE", "What transfers get of the line rate", "80%"},
    {"link-uptime", Kind::share, "SHARE", "How much of the time the link is up", "99.5%"},
    {"storage", Kind::bandwidth, "RATE", "How fast the job can write to the parallel file system", "20 GB/s"},
    {"replicate-every", Kind::time, "TIME", "How often a local checkpoint is copied home", "1 day"},
    {"keep", Kind::count, "N", "Checkpoints kept in the cloud", "10"},
    {"retention", Kind::days, "DAYS", "How long they are kept after the run", "30", Zero::allowed},
    {"appliance-capacity", Kind::size, "SIZE", "What one transfer appliance holds", "200 TB"},
    {"appliance-days", Kind::days, "DAYS", "From ordering appliances until their data is in object storage", "14"},
    {"home-gpus", Kind::count, "N", "GPUs at home", "0", Zero::allowed},
    {"home-speed", Kind::share, "SHARE", "The speed of one of them, against a rented one", "100%"},
    {"step", Kind::time, "TIME", "One training step, for a job that spans both sites", "10 s"},
    {"gradients", Kind::size, "SIZE", "What such a job exchanges in a step (default a seventh of a checkpoint)"},
    failure_rate_key,
    restart_key,
    {"lead-time", Kind::days, "DAYS", "From now until the GPUs start", "", Zero::allowed},
    {"deadline", Kind::days, "DAYS", "From now until the result is needed"},
    price_key,
    currency_key,
    {"fabric-price", Kind::money, "MONEY", "The fabric of one node for an hour"},
    {"link-price", Kind::money, "MONEY", "The link for a day"},
    {"egress-price", Kind::money, "MONEY", "A GB out of the cloud"},
    {"storage-price", Kind::money, "MONEY", "A GB of object storage for a month"},
    {"file-system-price", Kind::money, "MONEY", "A GB of the parallel file system for a month"},
    {"appliance-price", Kind::money, "MONEY", "One appliance, there and back"},
    {"buffer", Kind::share, "SHARE", "Added to the cost; 20 to 30% is usual", "25%", Zero::allowed},
    {"budget", Kind::money, "MONEY", "The most that the campaign may cost, with the buffer"},
    {"staged", Kind::answer, "yes|no", "The data is staged. No means that it will not be in time"},
    {"encrypted-in-transit", Kind::answer, "yes|no", "The link is encrypted"},
    {"encrypted-at-rest", Kind::answer, "yes|no", "The storage is encrypted"},
    {"lifecycle-approved", Kind::answer, "yes|no", "A policy for deleting the data is approved"},
    {"restore-drill", Kind::time, "TIME", "How long a real restore took"},
    {"restore-target", Kind::time, "TIME", "How long one may take"},
    {"rdma-confirmed", Kind::answer, "yes|no", "An NCCL log shows RDMA in use"},
    {"placement-group", Kind::answer, "yes|no", "The nodes are in one placement group, in one zone"},
    {"budget-alarm", Kind::answer, "yes|no", "An alarm is set on the spend"},
    {"auto-shutdown", Kind::answer, "yes|no", "The instances stop when the job does"},
    {"name", Kind::text, "TEXT", "Of the campaign, or of an [[offer]] in a brief, which may restate any key"},
    {"region", Kind::text, "TEXT", "Where the GPUs are"},
    {"data-region", Kind::text, "TEXT", "Where the data lies. If that is the region, none crosses the link"},
    {"confirmed-gpus", Kind::count, "N", "What the provider has committed to", "", Zero::allowed},
    {"capacity", Kind::choice, "reserved|interruptible", "Whether the GPUs can be reclaimed", "reserved"},
    {"reclaims", Kind::frequency, "RATE", "How often a reclaim stops the job, as in 2/day"},
});

Answer answer_of(const Settings& settings, std::string_view name) {
  return settings.is_given(name) ? Answer(settings.is_on(name)) : std::nullopt;
}

Result<double> reclaims_of(const Settings& settings) {
  if (settings.text("capacity") == "reserved") {
    if (!settings.is_given("reclaims")) return 0;
    return error("{}: reserved GPUs are not reclaimed: set capacity to interruptible", settings.place("reclaims"));
  }
  if (!settings.is_given("reclaims")) {
    return error("{}: say how often a reclaim stops the job, as in reclaims = \"2/day\"", settings.place("capacity"));
  }
  if (parse_amount(settings.text("reclaims"))) {
    return error("{0}: it has no period: write {1}/day or {1}/week", settings.place("reclaims"),
                 settings.text("reclaims"));
  }
  return settings["reclaims"];
}

Result<BurstInputs> read_burst_inputs(const Settings& settings) {
  ONPAR_TRY(settings.require("dataset link checkpoint every gpus days"));
  const hardware::CloudShape* instance = nullptr;
  if (settings.is_given("instance")) {
    instance = ONPAR_TRY(about(settings.place("instance"), hardware::parse_cloud_shape(settings.text("instance"))));
  }
  const double reclaims = ONPAR_TRY(reclaims_of(settings));
  const std::string region = lower_case(settings.text("region"));
  return BurstInputs{.dataset_bytes = settings["dataset"],
                     .passes = settings["passes"],
                     .link_bytes_per_s = settings["link"],
                     .link_efficiency = settings["link-efficiency"],
                     .link_uptime = settings["link-uptime"],
                     .checkpoint_bytes = settings["checkpoint"],
                     .every_s = settings["every"],
                     .gpus = settings["gpus"],
                     .training_s = settings["days"],
                     .gpus_per_node = instance != nullptr ? instance->gpus : std::min(8.0, settings["gpus"]),
                     .instance = instance,
                     .file_system_bytes_per_s = settings["storage"],
                     .replicate_every_s = settings["replicate-every"],
                     .kept_checkpoints = settings["keep"],
                     .retention_s = settings["retention"],
                     .appliance_bytes = settings["appliance-capacity"],
                     .appliance_turnaround_s = settings["appliance-days"],
                     .home_gpus = settings["home-gpus"],
                     .home_speed_ratio = settings["home-speed"],
                     .step_s = settings["step"],
                     .gradient_bytes = settings.find("gradients").value_or(settings["checkpoint"] * 2 / 14),
                     .failure_rate = settings["failure-rate"],
                     .knows_failure_rate = settings.is_given("failure-rate"),
                     .restart_s = settings["restart"],
                     .reclaims_per_s = reclaims,
                     .buffer_share = settings["buffer"],
                     .has_data = !region.empty() && region == lower_case(settings.text("data-region")),
                     .gpu_hour_price = settings.find("price"),
                     .fabric_hour_price = settings.find("fabric-price"),
                     .link_day_price = settings.find("link-price"),
                     .egress_gb_price = settings.find("egress-price"),
                     .object_gb_month_price = settings.find("storage-price"),
                     .file_gb_month_price = settings.find("file-system-price"),
                     .appliance_price = settings.find("appliance-price"),
                     .lead_time_s = settings.find("lead-time"),
                     .deadline_s = settings.find("deadline"),
                     .budget = settings.find("budget"),
                     .restore_drill_s = settings.find("restore-drill"),
                     .restore_target_s = settings.find("restore-target"),
                     .confirmed_gpus = settings.find("confirmed-gpus"),
                     .staged = answer_of(settings, "staged"),
                     .encrypted_in_transit = answer_of(settings, "encrypted-in-transit"),
                     .encrypted_at_rest = answer_of(settings, "encrypted-at-rest"),
                     .lifecycle_approved = answer_of(settings, "lifecycle-approved"),
                     .rdma_confirmed = answer_of(settings, "rdma-confirmed"),
                     .placement_group = answer_of(settings, "placement-group"),
                     .budget_alarm = answer_of(settings, "budget-alarm"),
                     .auto_shutdown = answer_of(settings, "auto-shutdown")};
}

struct Offer {
  const Settings* settings;
  BurstInputs inputs;
  Option best;
};

/// Those that break nothing come first, then confirmed capacity, then the fully priced, and then the cheapest.
Result<std::vector<Offer>> ranked_offers(const std::vector<Settings>& alternatives) {
  std::vector<Offer> offers;
  for (const Settings& settings : alternatives) {
    BurstInputs inputs = ONPAR_TRY(read_burst_inputs(settings));
    inputs.is_offer = true;
    offers.push_back({&settings, inputs, ranked_options(inputs).front()});
  }
  std::ranges::stable_sort(offers, {}, [](const Offer& offer) {
    const Forecast& forecast = offer.best.forecast;
    return std::tuple(offer.best.ids_in(State::broken).size(), !offer.inputs.confirmed_gpus,
                      !offer.inputs.gpu_hour_price, forecast.bill.unpriced().size(), forecast.bill.total(),
                      forecast.paid(), forecast.finish);
  });
  return offers;
}

Result<void> answer(const Question& question, Worksheet& sheet) {
  const std::vector<Offer> offers = ONPAR_TRY(ranked_offers(question.alternatives));
  const Settings& settings = offers.empty() ? question.settings : *offers.front().settings;
  const BurstInputs inputs = offers.empty() ? ONPAR_TRY(read_burst_inputs(settings)) : offers.front().inputs;
  sheet.assume(settings);
  if (inputs.home_gpus > 0 && !settings.is_given("gradients"))
    sheet.assume("gradients", format_size(inputs.gradient_bytes), "default");
  write_memo(inputs, offers.empty() ? "" : settings.text("name"), sheet);
  for (const auto& [own, offered, best] : offers) {
    sheet.figures.burst->offers.push_back({own->text("name"), own->text("region"), own->text("capacity"),
                                           offered.has_data, offered.confirmed_gpus, offered.gpu_hour_price,
                                           offered.gpu_hours(best.forecast.reclaimed), prospect_of(offered, best)});
  }
  return {};
}

}  // namespace

Planner burst_planner() {
  return {.name = "burst",
          .summary = "Should we take a campaign to the cloud, and how? Ends in a go/no-go memo",
          .examples =
              "  onpar plan burst --dataset 300TB --link 10Gb/s --checkpoint 1.2TB --every 30min --gpus 200 --days 21\n"
              "  onpar plan burst examples/burst.toml --format markdown > memo.md",
          .keys = keys,
          .list = "offer",
          .answer = answer};
}

}  // namespace onpar::plan
