#include <algorithm>
#include <array>
#include <cmath>

#include "base/quantity.h"
#include "base/text.h"
#include "base/units.h"
#include "plan/burst/decision.h"
#include "plan/reliability.h"

namespace onpar::plan::burst {
namespace {

constexpr int farthest_doubling = 6;
constexpr int halvings = 24;
constexpr size_t listed_flips = 8;
constexpr double weekend = 64 * seconds_an_hour;  // From Friday evening to Monday morning.

template <auto field>
double* value_in(BurstInputs& inputs) {
  if constexpr (std::is_same_v<decltype(field), double BurstInputs::*>) {
    return &(inputs.*field);
  } else {
    return inputs.*field ? &*(inputs.*field) : nullptr;
  }
}

struct Knob {
  const char* name;
  double* (*value)(BurstInputs&);
  std::string (*text)(double);
};

std::string link_text(double rate) { return format_number(rate * 8 / 1e9) + " Gb/s"; }
std::string rate_text(double rate) { return format_size(rate) + "/s"; }
std::string daily_text(double rate) { return format_number(rate * seconds_a_day) + " a day"; }

constexpr auto knobs = std::to_array<Knob>({
    {"link", value_in<&BurstInputs::link_bytes_per_s>, link_text},
    {"dataset", value_in<&BurstInputs::dataset_bytes>, format_size},
    {"checkpoint", value_in<&BurstInputs::checkpoint_bytes>, format_size},
    {"every", value_in<&BurstInputs::every_s>, format_seconds},
    {"days", value_in<&BurstInputs::training_s>, format_seconds},
    {"storage", value_in<&BurstInputs::file_system_bytes_per_s>, rate_text},
    {"failure-rate", value_in<&BurstInputs::failure_rate>, format_number},
    {"reclaims", value_in<&BurstInputs::reclaims_per_s>, daily_text},
    {"price", value_in<&BurstInputs::gpu_hour_price>, format_money},
    {"egress-price", value_in<&BurstInputs::egress_gb_price>, format_money},
    {"lead-time", value_in<&BurstInputs::lead_time_s>, format_seconds},
    {"deadline", value_in<&BurstInputs::deadline_s>, format_seconds},
    {"budget", value_in<&BurstInputs::budget>, format_money},
    {"restore-drill", value_in<&BurstInputs::restore_drill_s>, format_seconds},
});

std::optional<Flip> flip_of(BurstInputs inputs, const Option& chosen, const Knob& knob, double direction,
                            bool of_decision) {
  double* value = knob.value(inputs);
  if (value == nullptr || *value == 0) return std::nullopt;
  const double now = *value;
  const auto best_at = [&](double doublings) {
    *value = now * std::exp2(direction * doublings);
    return ranked_options(inputs).front();
  };
  const auto differs_at = [&](double doublings) {
    const Option best = best_at(doublings);
    return of_decision ? best.state() != chosen.state() : best.forecast.design != chosen.forecast.design;
  };
  double far = 1;
  while (!differs_at(far)) {
    if (++far > farthest_doubling) return std::nullopt;
  }
  double near = far - 1;
  for (int halving = 0; halving < halvings; ++halving) {
    const double middle = (near + far) / 2;
    (differs_at(middle) ? far : near) = middle;
  }
  const Option best = best_at(far);
  if (!of_decision && best.state() != chosen.state()) return std::nullopt;
  return Flip{.assumption = knob.name,
              .now = knob.text(now),
              .threshold = (direction > 0 ? "above " : "below ") + knob.text(*value),
              .outcome = of_decision ? decision_of(best.state()) : describe(best.forecast.design),
              .changes_decision = of_decision,
              .factor = std::exp2(far)};
}

/// For limits that the brief does not state, where the answer would flip if it did.
void add_unstated_limits(const BurstInputs& inputs, const Option& chosen, std::vector<Flip>& flips) {
  if (chosen.state() == State::broken) return;
  if (!inputs.lead_time_s && chosen.forecast.staging > 0) {
    const std::vector<Option> options = ranked_options(inputs);
    double soonest = chosen.forecast.staging;
    for (const Option& option : options) {
      if (option.forecast.design.data != Data::streamed) soonest = std::min(soonest, option.forecast.staging);
    }
    flips.push_back({"lead-time", "not given", "below " + format_seconds(soonest), "no-go"});
  }
  if (const std::optional<double> total = total_cost(inputs, chosen.forecast); total && !inputs.budget) {
    flips.push_back({"budget", "not given", "below " + format_money(*total), "no-go"});
  }
}

/// The largest first.
std::vector<Risk> risks_of(const BurstInputs& inputs, const Option& chosen) {
  const Forecast& forecast = chosen.forecast;
  const auto is_unmet = [&](std::string_view id) {
    const auto found = std::ranges::find(chosen.conditions, id, &Condition::id);
    return found != chosen.conditions.end() && found->state != State::met;
  };
  std::vector<Risk> risks;
  const auto add = [&](bool applies, std::string name, double seconds, std::string defence) {
    if (!applies || !(seconds > 0)) return;
    const double hours = inputs.gpu_hours(seconds);
    risks.push_back({std::move(name), hours, inputs.gpu_cost(hours), std::move(defence)});
  };
  add(inputs.confirmed_gpus.value_or(0) < inputs.gpus, "The GPUs are not there on the day", forecast.working,
      "reserve the capacity");
  add(inputs.nodes() > 1 && inputs.placement_group != true, "The nodes land far apart, and collectives slow down",
      forecast.working, "use a placement group");
  add(is_unmet("rdma-confirmed"), "NCCL falls back to sockets for the whole run", forecast.working,
      "check an NCCL log first");
  add(is_unmet("restore-drill"), "A checkpoint does not restore at the first failure",
      std::min(seconds_between_failures(inputs.nodes(), inputs.failure_rate), forecast.working), "run the drill");
  add(is_unmet("staged"), "The GPUs start before the data is staged", forecast.staging, "stage first");
  add(is_unmet("auto-shutdown"), "The GPUs run on for a weekend", weekend, "shut down automatically");
  add(forecast.design.keeps_checkpoints_local, "The region is lost between two copies home",
      std::min(forecast.replication_interval, forecast.working), "replicate more often");
  add(true, "Reclaims cost their expected share", forecast.reclaimed, "reserve the GPUs");

  BurstInputs slower = inputs;
  slower.link_bytes_per_s /= 2;
  slower.lead_time_s = inputs.lead_time_s.value_or(forecast.staging);
  add(true, "The link gives half its rate", std::floor(forecast_of(slower, forecast.design).paid() - forecast.paid()),
      "time a trial transfer");
  BurstInputs frailer = inputs;
  frailer.failure_rate = worst_failure_rate;
  add(true, "Nodes fail at the worst published rate", forecast_of(frailer, forecast.design).paid() - forecast.paid(),
      "keep a spare node");
  std::ranges::stable_sort(risks, std::greater(), [](const Risk& risk) { return *risk.gpu_hours; });
  return risks;
}

/// Moves each assumption alone until the answer changes. Changes of decision come first, and the nearest of them.
std::vector<Flip> flips_of(const BurstInputs& inputs, const Option& chosen) {
  std::vector<Flip> flips;
  add_unstated_limits(inputs, chosen, flips);
  for (const Knob& knob : knobs) {
    for (const double direction : {-1.0, 1.0}) {
      for (const bool of_decision : {true, false}) {
        if (auto flip = flip_of(inputs, chosen, knob, direction, of_decision)) flips.push_back(*std::move(flip));
      }
    }
  }
  std::ranges::stable_sort(flips, {}, [](const Flip& flip) { return std::pair(!flip.changes_decision, flip.factor); });
  flips.resize(std::min(flips.size(), listed_flips));
  return flips;
}

void write_basics(const BurstInputs& inputs, Worksheet& sheet) {
  const double ideal = inputs.dataset_bytes / inputs.link_bytes_per_s;
  const double stream = inputs.checkpoint_bytes / inputs.every_s;
  const double checkpoints = inputs.training_s / inputs.every_s;
  const double gpu_hours = inputs.gpus * inputs.training_s / seconds_an_hour;
  sheet.figures.burst = {.transfer_hours = ideal / seconds_an_hour,
                         .checkpoint_gbs = stream / 1e9,
                         .link_share = stream / inputs.link_bytes_per_s,
                         .checkpoint_stall_s = inputs.checkpoint_bytes / inputs.link_bytes_per_s,
                         .gpu_hours = gpu_hours,
                         .egress_tb = checkpoints * inputs.checkpoint_bytes / 1e12,
                         .realistic_transfer_hours = ideal / inputs.link_efficiency / seconds_an_hour,
                         .instances = inputs.nodes()};

  const std::string link = format_size(inputs.link_bytes_per_s) + "/s";
  const std::string checkpoint = format_size(inputs.checkpoint_bytes);
  sheet.work("Transfer, ideal", fmt::format("{} / {}", format_size(inputs.dataset_bytes), link), format_seconds(ideal));
  sheet.work("Transfer, realistic", fmt::format("at {} of the line rate", format_percent(inputs.link_efficiency)),
             format_seconds(ideal / inputs.link_efficiency));
  sheet.work(
      "Checkpoints' share of the link",
      fmt::format("{} / {} = {}/s, of {}", checkpoint, format_seconds(inputs.every_s), format_size(stream), link),
      format_percent(stream / inputs.link_bytes_per_s));
  sheet.work("Stall over the link", fmt::format("{} / {}, at best", checkpoint, link),
             format_seconds(inputs.checkpoint_bytes / inputs.link_bytes_per_s));
  sheet.work("Stall on the file system",
             fmt::format("{} / {}/s", checkpoint, format_size(inputs.file_system_bytes_per_s)),
             format_seconds(inputs.checkpoint_bytes / inputs.file_system_bytes_per_s));
  sheet.work("Egress if all go home", fmt::format("{} checkpoints x {}", format_number(checkpoints), checkpoint),
             format_size(checkpoints * inputs.checkpoint_bytes));
  sheet.work("GPU-hours", fmt::format("{} x {}", format_rounded(inputs.gpus), format_seconds(inputs.training_s)),
             format_rounded(gpu_hours));
  const hardware::CloudShape* instance = inputs.instance;
  const std::string kind = instance == nullptr ? ""
                                               : fmt::format(" {}, each with {} x {} Gb/s {}", instance->name,
                                                             instance->nics, instance->nic_gbits, instance->fabric);
  sheet.work("Instances",
             fmt::format("{} GPUs / {} in each{}", format_rounded(inputs.gpus), inputs.gpus_per_node, kind),
             format_rounded(inputs.nodes()));
}

DesignFigures figures_of(const BurstInputs& inputs, const Option& option) {
  const Forecast& forecast = option.forecast;
  return {.data = std::string(name_of(forecast.design.data)),
          .checkpoints = forecast.design.keeps_checkpoints_local ? "local" : "link",
          .home_gpus = forecast.design.joins_home_gpus ? "same job" : "separate",
          .staging_hours = forecast.staging / seconds_an_hour,
          .stall_s = forecast.stall,
          .idle_gpu_hours = inputs.gpu_hours(forecast.idle()),
          .egress_tb = forecast.egress / 1e12,
          .prospect = prospect_of(inputs, option)};
}

void write_cost(const BurstInputs& inputs, const Forecast& forecast, Worksheet& sheet) {
  const std::optional<double> total = total_cost(inputs, forecast);
  const double idle_hours = inputs.gpu_hours(forecast.idle());
  BurstFigures& figures = *sheet.figures.burst;
  figures.idle_gpu_hours = idle_hours;
  figures.idle_cost = inputs.gpu_cost(idle_hours);
  figures.total_cost = total;
  figures.unpriced = forecast.bill.unpriced();
  std::vector<BillRow>& bill = sheet.figures.bill = forecast.bill.rows(total);
  bill.insert(bill.end() - 1,
              {"buffer of " + format_percent(inputs.buffer_share), total ? *total - forecast.bill.total() : Figure()});

  sheet.work(
      "Idle GPU-hours",
      fmt::format("{} waiting + {} in checkpoints + {} to failures + {} to reclaims",
                  format_rounded(inputs.gpu_hours(forecast.waiting)),
                  format_rounded(inputs.gpu_hours(forecast.stalled)), format_rounded(inputs.gpu_hours(forecast.failed)),
                  format_rounded(inputs.gpu_hours(forecast.reclaimed))),
      format_rounded(idle_hours));
  const double between =
      1 / (1 / seconds_between_failures(inputs.nodes(), inputs.failure_rate) + inputs.reclaims_per_s);
  sheet.work("Best checkpoint interval",
             fmt::format("for a stall of {}, and {} between interruptions", format_seconds(forecast.stall),
                         format_seconds(between)),
             format_seconds(best_checkpoint_interval(forecast.stall, between)));
}

std::string recommendation(const BurstInputs& inputs, const Forecast& forecast) {
  const Design& design = forecast.design;
  std::string text = "Stream the data from home.";
  if (forecast.staging == 0 && design.data != Data::streamed) {
    text = "Use the data that is already staged.";
  } else if (inputs.has_data) {
    text = fmt::format("Load the data, which is already in the region, into a parallel file system ({}).",
                       format_seconds(forecast.staging));
  } else if (design.data != Data::streamed) {
    text =
        fmt::format("Stage the {} {} into object storage behind a parallel file system, which takes {}.",
                    format_size(inputs.dataset_bytes), design.data == Data::online ? "over the link" : "by appliance",
                    format_seconds(forecast.staging));
  }
  text += design.keeps_checkpoints_local
              ? fmt::format(" Write checkpoints to the file system, and copy one home every {}",
                            format_seconds(forecast.replication_interval))
              : " Write checkpoints home over the link";
  text += fmt::format(": {} of egress.", format_size(forecast.egress));
  if (inputs.home_gpus > 0 && !design.joins_home_gpus) {
    text +=
        fmt::format(" Keep the {} GPUs at home out of the job, for a separate phase such as preparation or evaluation.",
                    format_rounded(inputs.home_gpus));
  }
  text += fmt::format(" It ends in {}, with {} of the paid time idle.", format_seconds(forecast.finish),
                      format_percent(forecast.idle() / forecast.paid()));
  if (const std::optional<double> total = total_cost(inputs, forecast)) {
    text += fmt::format(" Budget {}{}, with a buffer of {}.", forecast.bill.unpriced().empty() ? "" : "at least ",
                        format_money(*total), format_percent(inputs.buffer_share));
  }
  return text;
}

/// What the instance's cloud calls a placement group, and a reservation.
std::pair<std::string_view, std::string_view> cloud_words(const hardware::CloudShape* instance) {
  const std::string name = instance == nullptr ? "" : lower_case(instance->name);
  if (instance != nullptr && contains(instance->fabric, "EFA")) {
    return {"cluster placement group", "a Capacity Block or a Capacity Reservation"};
  }
  if (contains(name, "gpu-")) return {"compact placement policy", "a future reservation"};
  return {"placement group", "a reservation"};
}

std::string placement(const BurstInputs& inputs) {
  const auto [group, reservation] = cloud_words(inputs.instance);
  std::vector<std::string> advice;
  if (inputs.nodes() > 1) {
    advice.push_back(fmt::format("Launch the {} nodes in one request, into one {} in the file system's zone.",
                                 format_rounded(inputs.nodes()), group));
  }
  if (inputs.confirmed_gpus.value_or(0) < inputs.gpus) {
    advice.push_back(fmt::format("A quota is no promise that {} GPUs are free there: hold {} before staging begins.",
                                 format_rounded(inputs.paid_gpus()), reservation));
  }
  return join(advice, " ");
}

}  // namespace

void write_memo(const BurstInputs& inputs, const std::string& offer, Worksheet& sheet) {
  const std::vector<Option> options = ranked_options(inputs);
  const Option& chosen = options.front();
  const State state = chosen.state();
  const std::string design = describe(chosen.forecast.design) + (offer.empty() ? "" : ", on " + offer);
  write_basics(inputs, sheet);
  write_cost(inputs, chosen.forecast, sheet);
  BurstFigures& figures = *sheet.figures.burst;
  for (const Option& option : options) figures.designs.push_back(figures_of(inputs, option));
  const char* warning = state == State::broken ? "Do not start yet. Once the failed conditions are met: " : "";
  figures.memo = {decision_of(state),
                  design,
                  offer,
                  warning + recommendation(inputs, chosen.forecast),
                  placement(inputs),
                  risks_of(inputs, chosen),
                  flips_of(inputs, chosen),
                  chosen.conditions};
  constexpr std::array statuses{Status::pass, Status::unknown, Status::fail};
  for (Condition& condition : figures.memo.conditions) {
    if (condition.state == State::met) condition.remedy.clear();
    sheet.find(ids::condition, statuses.at(static_cast<size_t>(condition.state)),
               fmt::format("{}: {}, as {}.", condition.statement, name_of(condition.state), condition.reason),
               condition.id, condition.remedy);
  }

  const std::vector<std::string> deciding = chosen.ids_in(state);
  const std::string count = counted(std::ssize(deciding), "condition") + (deciding.size() == 1 ? " is" : " are");
  if (state == State::met) {
    sheet.conclude(Verdict::pass, fmt::format("Go: {}. Every condition is met.", design));
  } else if (state == State::open) {
    sheet.conclude(Verdict::unknown, fmt::format("Conditional go: {}. {} open.", design, count));
  } else {
    sheet.conclude(Verdict::fail,
                   fmt::format("No-go: {} broken even in the best design ({}).", count, listed(deciding)));
  }
}

}  // namespace onpar::plan::burst
