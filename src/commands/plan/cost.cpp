#include <algorithm>
#include <array>
#include <cmath>

#include "base/quantity.h"
#include "base/text.h"
#include "base/units.h"
#include "plan/bill.h"
#include "plan/measured.h"
#include "plan/planner.h"
#include "plan/workload.h"

namespace onpar::plan {
namespace {

/// One way to produce results. Rates are for a second, and money is for a month unless its name says otherwise.
struct Deployment {
  std::string name;
  std::string unit;                      ///< What a result is: a request, or a step.
  double gpus = 1;                       ///< Of one replica.
  double attempts = 0;                   ///< That one replica gets through at capacity.
  bool knows_capacity = true;            ///< False if `attempts` is only a lower bound.
  std::optional<double> least_attempts;  ///< The low end of the range, if `attempts` is a forecast.
  double success = 1;                    ///< The share of results that meet their targets.
  double retries = 0;                    ///< Further attempts for each result.
  double busy = 1;                       ///< The mean load, as a share of the peak demand or else of capacity.
  std::optional<double> demand;
  double headroom = 0;
  double spares = 0;
  std::optional<double> gpu_hour_price;
  std::optional<double> storage;
  std::optional<double> network;
  std::optional<double> operations;
  std::optional<double> input_tokens;
  std::optional<double> output_tokens;
  std::optional<double> api_price;  ///< Of one result.

  /// Results that meet their targets, from one replica at capacity.
  [[nodiscard]] double goodput() const { return attempts * success / (1 + retries); }
};

struct Economics {
  double replicas = 1;
  double capacity = 0;     ///< Good results a second, over all replicas.
  double utilization = 0;  ///< Of the paid time.
  double results = 0;      ///< Good ones, in a month.
  Bill bill;
  std::optional<double> monthly;  ///< Nothing without the price of a GPU.
  std::optional<double> per_result;
  std::optional<double> break_even;  ///< The utilization at which the API costs the same. Above 1 if it never does.
};

Economics economics_of(const Deployment& deployment) {
  const double goodput = deployment.goodput();
  const bool is_sized = deployment.demand && goodput > 0;
  Economics economics;
  if (is_sized) {
    constexpr double rounding = 1e-12;
    economics.replicas = std::ceil(*deployment.demand * (1 + deployment.headroom) / goodput * (1 - rounding));
  }
  economics.replicas += deployment.spares;
  economics.capacity = economics.replicas * goodput;
  economics.utilization =
      deployment.busy * (is_sized ? *deployment.demand / economics.capacity : 1 / economics.replicas);
  economics.results = economics.capacity * economics.utilization * seconds_a_month;

  const double gpu_hours = economics.replicas * deployment.gpus * seconds_a_month / seconds_an_hour;
  const double busy_hours = gpu_hours * economics.utilization;
  const double useful_hours = busy_hours * deployment.success / (1 + deployment.retries);
  const std::optional<double> price = deployment.gpu_hour_price;
  economics.bill = {{{"GPUs on good results", "price", useful_hours, "GPU-hours", price},
                     {"GPUs on misses and retries", "price", busy_hours - useful_hours, "GPU-hours", price},
                     {"GPUs idle", "price", gpu_hours - busy_hours, "GPU-hours", price},
                     {"storage", "storage-cost", 1, "month", deployment.storage},
                     {"network", "network-cost", 1, "month", deployment.network},
                     {"operations", "operations-cost", 1, "month", deployment.operations}}};
  if (price) economics.monthly = economics.bill.total();
  if (!price || goodput == 0) return economics;

  economics.per_result = *economics.monthly / economics.results;
  if (deployment.api_price.value_or(0) > 0) {
    economics.break_even = *economics.per_result * economics.utilization / *deployment.api_price;
  }
  return economics;
}

constexpr auto keys = std::to_array<Key>({
    {"result", Kind::path, "RESULT", "Of one replica: from `onpar load --find-capacity`, `diagnose` or `plan serve`"},
    {"throughput", Kind::frequency, "RATE", "In its place: the attempts that one replica gets through, as in 12/s"},
    {"success", Kind::share, "SHARE", "The share that meet their targets (default the result's, or all)", "",
     Zero::allowed},
    {"retries", Kind::share, "SHARE", "Further attempts, as a share of the first ones", "0%", Zero::allowed},
    {"gpus", Kind::count, "N", "GPUs in the job: those of one replica (default the result's)"},
    price_key,
    currency_key,
    {"busy", Kind::share, "SHARE", "The mean load, as a share of the peak demand or else of capacity", "100%"},
    {"storage-cost", Kind::money, "MONEY", "Storage, for a month"},
    {"network-cost", Kind::money, "MONEY", "Network, for a month"},
    {"operations-cost", Kind::money, "MONEY", "People and tools, for a month"},
    {"demand", Kind::frequency, "RATE", "Good results needed at the peak, as in 50/s, which gives the replicas"},
    {"headroom", Kind::share, "SHARE", "The least capacity above that peak", "20%", Zero::allowed},
    {"spares", Kind::count, "N", "Further replicas, for failures and upgrades", "0", Zero::allowed},
    {"input-tokens", Kind::amount, "COUNT", "In one request (default the result's)", "", Zero::allowed},
    {"output-tokens", Kind::amount, "COUNT", "In one answer or step (default the result's)"},
    {"api-input-price", Kind::money, "MONEY", "An API's price for a million input tokens"},
    {"api-output-price", Kind::money, "MONEY", "An API's price for a million output tokens"},
    {"max-cost", Kind::money, "MONEY", "Fail if a thousand good results cost more than this"},
    {"name", Kind::text, "TEXT", "Of this shape, or of a [[shape]] in a brief, which may restate any key"},
});

Result<Throughput> read_rate(const Settings& settings, Worksheet& sheet) {
  if (settings.is_given("result")) {
    Throughput measured = ONPAR_TRY(read_throughput(settings.text("result"), sheet));
    if (settings.is_given("throughput")) {
      measured.attempts_a_second = settings["throughput"];
      measured.is_capacity = true;
      measured.least_attempts.reset();
    }
    if (measured.attempts_a_second) return measured;
    return error("{}: it does not say how long the load ran: give --throughput too", settings.text("result"));
  }
  if (!settings.is_given("throughput"))
    return error(
        "give --result with a result of `onpar load`, `onpar diagnose` or `onpar plan serve`, or --throughput");
  return Throughput{.unit = "result", .attempts_a_second = settings["throughput"]};
}

Result<std::optional<double>> api_price_of(const Settings& settings, const Deployment& deployment) {
  if (!settings.is_given("api-input-price") && !settings.is_given("api-output-price")) return std::nullopt;
  ONPAR_TRY(settings.require("api-input-price api-output-price"));
  if (!deployment.input_tokens) ONPAR_TRY(settings.require("input-tokens"));
  if (!deployment.output_tokens) ONPAR_TRY(settings.require("output-tokens"));
  return (*deployment.input_tokens * settings["api-input-price"] +
          *deployment.output_tokens * settings["api-output-price"]) /
         1e6;
}

Result<Deployment> deployment_of(const Settings& settings, const Throughput& rate, Worksheet& sheet) {
  if (!rate.gpus) ONPAR_TRY(settings.require("gpus"));
  const auto given_or = [&](std::string_view name, std::optional<double> measured) {
    return settings.is_given(name) ? settings.find(name) : measured;
  };
  const double gpus = given_or("gpus", rate.gpus).value_or(0);
  if (rate.gpus && rate.gpus != gpus) {
    sheet.withhold(ids::doubtful_measurement, Requirement::same_work,
                   fmt::format("It was measured on {:g} GPUs, and is priced here on {:g}.", *rate.gpus, gpus),
                   settings.text("result"), "Leave gpus out, or measure on that many.");
  }
  Deployment deployment{.name = settings.is_given("name")
                                    ? settings.text("name")
                                    : fmt::format("{} GPU{}", format_number(gpus), gpus == 1 ? "" : "s"),
                        .unit = rate.unit,
                        .gpus = gpus,
                        .attempts = *rate.attempts_a_second,
                        .knows_capacity = rate.is_capacity,
                        .least_attempts = rate.least_attempts,
                        .success = settings.find("success").value_or(rate.success),
                        .retries = settings["retries"],
                        .busy = settings["busy"],
                        .demand = settings.find("demand"),
                        .headroom = settings["headroom"],
                        .spares = settings["spares"],
                        .gpu_hour_price = given_or("price", rate.price),
                        .storage = settings.find("storage-cost"),
                        .network = settings.find("network-cost"),
                        .operations = settings.find("operations-cost"),
                        .input_tokens = given_or("input-tokens", rate.input_tokens),
                        .output_tokens = given_or("output-tokens", rate.output_tokens)};
  deployment.api_price = ONPAR_TRY(api_price_of(settings, deployment));
  return deployment;
}

struct Candidate {
  const Settings* settings;
  Deployment deployment;
  Economics economics;
};

PricedShape figures_of(const Candidate& candidate) {
  const auto& [settings, deployment, economics] = candidate;
  PricedShape shape{deployment.name, deployment.demand, deployment.api_price, economics.bill.unpriced()};
  if (!deployment.knows_capacity) return shape;
  shape.replicas = economics.replicas;
  shape.gpus = economics.replicas * deployment.gpus;
  shape.capacity_per_second = economics.capacity;
  if (deployment.demand) shape.headroom = economics.capacity / *deployment.demand - 1;
  shape.utilization = economics.utilization;
  shape.results_per_month = economics.results;
  shape.cost_per_month = economics.monthly;
  shape.break_even_utilization = economics.break_even;
  if (!economics.per_result) return shape;
  shape.cost_per_result = economics.per_result;
  shape.cost_per_thousand = *economics.per_result * 1000;
  if (deployment.output_tokens) shape.cost_per_million_tokens = *economics.per_result * 1e6 / *deployment.output_tokens;
  return shape;
}

void write_arithmetic(const Candidate& best, Worksheet& sheet) {
  const auto& [settings, deployment, economics] = best;
  std::string_view source = settings->is_given("result") ? "measured" : "default";
  if (deployment.least_attempts) source = "forecast";
  if (!settings->is_given("throughput"))
    sheet.assume("throughput", format_number(deployment.attempts) + " a second, taken as capacity", source);
  if (!settings->is_given("success")) sheet.assume("success", format_percent(deployment.success), source);
  if (!settings->is_given("gpus")) sheet.assume("gpus", format_rounded(deployment.gpus), "result");
  if (!settings->is_given("price") && deployment.gpu_hour_price)
    sheet.assume("price", format_money(*deployment.gpu_hour_price), "result");
  sheet.work("Goodput of a replica",
             fmt::format("{} a second x {} within targets / {} attempts each", format_number(deployment.attempts),
                         format_percent(deployment.success), format_number(1 + deployment.retries)),
             format_number(deployment.goodput()) + "/s");
  if (deployment.demand) {
    sheet.work("Replicas",
               fmt::format("{} a second x {} / goodput, rounded up, + {} spare", format_number(*deployment.demand),
                           format_number(1 + deployment.headroom), deployment.spares),
               format_rounded(economics.replicas));
  }
  sheet.work("Good results a month",
             fmt::format("{} a second of capacity x {} used x 730 h", format_number(economics.capacity),
                         format_percent(economics.utilization)),
             format_rounded(economics.results));
  if (!economics.per_result) return;
  sheet.work("Cost of one",
             fmt::format("{} a month / {}", format_money(*economics.monthly), format_rounded(economics.results)),
             format_money(*economics.per_result));
  if (deployment.output_tokens) {
    sheet.work("A million output tokens", fmt::format("at {} in each", format_number(*deployment.output_tokens)),
               format_money(*economics.per_result * 1e6 / *deployment.output_tokens));
  }
  if (!economics.break_even) return;
  sheet.work("One from the API",
             fmt::format("({} x {} + {} x {}) / 1,000,000, if all meet their targets",
                         format_number(*deployment.input_tokens), format_money((*settings)["api-input-price"]),
                         format_number(*deployment.output_tokens), format_money((*settings)["api-output-price"])),
             format_money(*deployment.api_price));
  sheet.work("Break-even utilization", "the cost of one at full use / one from the API",
             format_percent(*economics.break_even));
}

std::string summary_of(const Candidate& best, std::string_view currency) {
  const auto& [settings, deployment, economics] = best;
  const std::string_view bound = economics.bill.unpriced().empty() ? "" : "at least ";
  std::string text =
      fmt::format("A thousand good {}s cost {}{} on {}: {}{} a month for {} at {} utilization.", deployment.unit, bound,
                  in_currency(format_money(*economics.per_result * 1000), currency), deployment.name, bound,
                  in_currency(format_money(*economics.monthly), currency),
                  counted(static_cast<int64_t>(std::min(economics.replicas, 1e15)), "replica"),
                  format_percent(economics.utilization));
  if (!economics.break_even) return text;
  text += fmt::format(" The API charges {}, and is cheaper ", format_money(*deployment.api_price * 1000));
  return text + (*economics.break_even > 1
                     ? "at any utilization."
                     : fmt::format("below {} utilization.", format_percent(*economics.break_even)));
}

/// A forecast keeps a limit only if the slow end of its range does.
std::string judge_slow_end(const Candidate& best, std::optional<double> limit, Worksheet& sheet) {
  Deployment slow = best.deployment;
  if (!slow.least_attempts) return "";
  slow.attempts = *slow.least_attempts;
  const double cost = *economics_of(slow).per_result * 1000;
  const std::string words = fmt::format("At the slow end of the forecast, a thousand cost {}.", format_money(cost));
  if (limit && cost > *limit && *best.economics.per_result * 1000 <= *limit) {
    sheet.withhold(ids::over_budget, Requirement::positive_evidence, words, "", "Measure it with `onpar load`.");
  }
  return " " + words;
}

void conclude(const Candidate& best, Worksheet& sheet) {
  const auto& [settings, deployment, economics] = best;
  const std::vector<std::string> unpriced = economics.bill.unpriced();
  const std::optional<double> limit = settings->find("max-cost");
  if (!unpriced.empty()) {
    const std::string summary = fmt::format("Not given: {}.", listed(unpriced));
    // A lower bound cannot show that a limit is kept.
    if (limit) {
      sheet.withhold(ids::unpriced, Requirement::complete_evidence, summary);
    } else {
      sheet.find(ids::unpriced, Status::unknown, summary);
    }
  }
  if (deployment.goodput() == 0) {
    sheet.find(ids::no_results, Status::fail, "Every attempt failed or missed its targets.");
    sheet.conclude(Verdict::fail, "No result met its targets, so none has a cost.");
    return;
  }
  if (!economics.per_result) {
    const double gpu_hours = economics.replicas * deployment.gpus * seconds_a_month / seconds_an_hour;
    sheet.conclude(Verdict::unknown, fmt::format("A thousand good {}s take {} GPU-hours; their cost needs --price.",
                                                 deployment.unit, format_number(1000 * gpu_hours / economics.results)));
    return;
  }
  if (limit && *economics.per_result * 1000 > *limit) {
    sheet.find(ids::over_budget, Status::fail,
               fmt::format("A thousand cost {}, and the limit is {}.", format_money(*economics.per_result * 1000),
                           format_money(*limit)));
  }
  sheet.conclude(Verdict::pass, summary_of(best, sheet.outcome.currency) + judge_slow_end(best, limit, sheet));
}

Result<void> answer(const Question& question, Worksheet& sheet) {
  const std::span<const Settings> shapes =
      question.alternatives.empty() ? std::span(&question.settings, 1) : std::span(question.alternatives);
  std::vector<Candidate> candidates;
  for (const Settings& settings : shapes) {
    const Throughput rate = ONPAR_TRY(read_rate(settings, sheet));
    const Deployment deployment = ONPAR_TRY(deployment_of(settings, rate, sheet));
    if (!deployment.knows_capacity) {
      sheet.withhold(
          ids::unsaturated, Requirement::positive_evidence,
          fmt::format(
              "The load on {} did not saturate the server: it took the {} requests a second that it was offered.",
              deployment.name, format_number(deployment.attempts)),
          settings.text("result"));
    }
    candidates.push_back({&settings, deployment, economics_of(deployment)});
  }
  // A shape must not win by having a part with no price.
  std::ranges::stable_sort(candidates, {}, [](const Candidate& candidate) {
    const Economics& economics = candidate.economics;
    return std::tuple(economics.results == 0, !candidate.deployment.knows_capacity, !economics.per_result,
                      economics.bill.unpriced().size(), economics.per_result);
  });

  const Candidate& best = candidates.front();
  sheet.assume(*best.settings);
  CostFigures& figures = sheet.figures.cost.emplace(CostFigures{best.deployment.unit, figures_of(best)});
  for (const Candidate& candidate : candidates) figures.shapes.push_back(figures_of(candidate));
  sheet.outcome.has_bar = best.settings->is_given("max-cost");
  if (!best.deployment.knows_capacity) {
    sheet.conclude(Verdict::unknown,
                   fmt::format("The capacity of {} is unknown, and so is the cost: the load did not saturate it. It is "
                               "at least {} good {}s a second.",
                               best.deployment.name, format_number(best.deployment.goodput()), best.deployment.unit));
    return {};
  }
  sheet.figures.bill = best.economics.bill.rows(best.economics.monthly);
  write_arithmetic(best, sheet);
  conclude(best, sheet);
  return {};
}

}  // namespace

Planner cost_planner() {
  return {.name = "cost",
          .summary = "What does one good result cost, on which shape, and against an API?",
          .examples =
              "  onpar plan cost --result capacity.json --gpus 2 --price 2.50 --demand 50/s --busy 60%\n"
              "  onpar plan cost examples/cost.toml",
          .keys = keys,
          .list = "shape",
          .answer = answer};
}

}  // namespace onpar::plan
