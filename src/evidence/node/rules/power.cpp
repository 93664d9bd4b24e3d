#include <algorithm>

#include "base/statistics.h"
#include "base/text.h"
#include "node/rule.h"

namespace onpar::node {
namespace {

bool is_same_model(const Gpu& first, const Gpu& second) {
  return *first.driver.text("name") == *second.driver.text("name");
}

Judgement power_limit(const Node& node, const Gpu& gpu) {
  const Number limit = gpu.driver.number("power_limit");
  const Number usual = gpu.driver.number("power_limit_default");
  if (!limit) return absent(limit);
  const std::string fix =
      gpu.is_nvidia ? "" : "Raise it with amd-smi set --power-cap, if the site's power budget allows.";
  if (*limit < 0.99 * *usual) {
    return warn(fmt::format("The power limit is {} W, and the default is {} W.", *limit, *usual), {limit, usual})
        .to_fix(fix)
        .with(set_on_gpu(gpu, "-pl", *usual, *limit));
  }
  for (const Gpu& other : node.gpus) {
    const Number higher = other.driver.number("power_limit");
    if (is_same_model(gpu, other) && *limit < 0.99 * *higher)
      return warn(fmt::format("The power limit is {} W, and another GPU's is {} W.", *limit, *higher), {limit, higher})
          .to_fix(fix);
  }
  if (!usual) return absent(usual);
  return pass("The power limit is at its default or above.", {limit, usual});
}

Judgement hardware_slowdown(const Node& /*node*/, const Gpu& gpu) {
  for (const auto& [name, cause] : {std::pair{"hw_thermal", "heat"}, {"hw_power_brake", "the power brake"}}) {
    const Flag active = (gpu.driver / "reason").flag(name);
    const Number time = (gpu.driver / "reason_time").growth(name);
    const Text later = (gpu.driver / "reason").later(name);
    if (later.is("Active") && !*active)
      return fail(fmt::format("The hardware is cutting its clocks because of {}.", cause), {later});
    if (*active || *time > 0)
      return fail(fmt::format("The hardware is cutting its clocks because of {}.", cause),
                  {*active ? Evidence(active) : Evidence(time)});
  }
  const Flag slowed = gpu.driver.flag("reason/hw_slowdown");
  if (!slowed) return absent(slowed);
  if (!*slowed) return pass("There is no hardware slowdown.", {slowed});
  // The bit also shows for a moment while the GPU changes its clocks.
  const Text later = gpu.driver.later("reason/hw_slowdown");
  if (later.is("Not Active")) return pass("A hardware slowdown did not last.", {slowed, later});
  return {later ? Status::fail : Status::warn, "The hardware is cutting its clocks.", {slowed}};
}

Judgement thermal(const Node& node, const Gpu& gpu) {
  const Flag slowed = gpu.driver.flag("reason/sw_thermal");
  const Number time_us = gpu.driver.growth("reason_time/sw_thermal");
  const Number margin = gpu.driver.number("temperature_margin");
  const Number degrees = gpu.driver.number("temperature");
  const bool has_headroom = *margin > 20;  // The reason also shows on cool, idle GPUs.
  if (*time_us > 0.01 * 1e6 * node.snapshot.window_seconds && gpu.is_under_load()) {
    return fail("Heat is lowering its clocks under load.", {time_us, degrees, gpu.driver.number("memory_temperature")});
  }
  if (*slowed && (gpu.is_under_load() || !has_headroom))
    return warn("Heat is lowering its clocks.", {slowed, degrees, gpu.driver.number("memory_temperature")});
  if (margin && *margin <= 0) return warn("It is at its temperature limit.", {margin, degrees});
  if (!slowed) return absent(slowed);
  return pass("Heat is not lowering the clocks now.", {slowed, degrees});
}

Judgement performance_level(const Gpu& gpu) {
  const Text level = gpu.driver.phrase("performance_level");
  if (!level) return unknown(level);
  if (is_one_of(*level, {"auto", "high"})) return pass("No setting holds the clocks down.", {level});
  if (*level == "low" || contains(*level, "min"))
    return warn("The performance level holds it at its lowest clock.", {level})
        .to_fix("Run amd-smi set --perf-level AUTO.");
  return unknown(fmt::format("The performance level is {}, which may cap the clock.", *level),
                 "Compare its clock under load with the top one.");
}

Judgement clock_lock(const Node& /*node*/, const Gpu& gpu) {
  if (!gpu.is_nvidia) return performance_level(gpu);
  const Number set = gpu.driver.number("application_clock");
  const Number usual = gpu.driver.number("application_clock_default");
  if (set && usual && *set < *usual)
    return warn(fmt::format("The application clock is {} MHz, and the default is {} MHz.", *set, *usual), {set, usual});
  const Flag held = gpu.driver.flag("reason/applications_clocks");
  const Number now = gpu.driver.number("sm_clock");
  const Number top = gpu.driver.number("sm_clock_max");
  if (*held && now && *now < 0.99 * (usual ? *usual : *top)) {
    // Before Hopper the default is itself below the top, and a GPU that is open and at rest sits there for this reason.
    const bool default_is_top = gpu.chip != nullptr && gpu.chip->compute_capability >= 90;
    if (!usual && !default_is_top && !gpu.is_under_load())
      return unknown("A clock setting is in force, and this driver does not give the default.",
                     "Look again under load.");
    return warn("A clock setting holds it below its default.", {held, now, usual ? usual : top});
  }
  return held ? pass("No setting holds the clocks down.", {held}) : absent(held);
}

Judgement clock_spread(const Node& node, const Gpu& gpu) {
  if (node.gpu_count == 1) return not_applicable("There is one GPU.");
  // The better of two samples, since a clock dips for a moment at the power limit.
  const auto clock_of = [](const Gpu& any) {
    return std::max(*any.driver.number("sm_clock"), leading_number(*any.driver.later("sm_clock")).value_or(0));
  };
  const Number now = gpu.driver.number("sm_clock");
  if (!now) return unknown(now);
  std::vector<double> clocks;
  for (const Gpu& other : node.gpus) {
    if (other.is_under_load() && is_same_model(gpu, other)) clocks.push_back(clock_of(other));
  }
  if (!gpu.is_under_load() || clocks.size() < 2)
    return unknown("The GPUs are not under equal load.", "Look again while a job runs on all of them.");
  const Evidence middle{"all GPUs", fmt::format("the median is {:.0f} MHz", median(clocks))};
  return clock_of(gpu) < 0.95 * median(clocks) ? warn("Its clock is over 5% below the others'.", {now, middle})
                                               : pass("The clocks are even under load.", {middle});
}

/// A setting that has no right value, and so is held against the node's first GPU and the reference.
Judgement judge_choice(std::string_view what, const Text& ours, const Text& first_gpus, const std::string& references) {
  if (!ours) return absent(ours);
  if (first_gpus && *first_gpus != *ours)
    return warn(fmt::format("Its {} is not that of the first GPU.", what), {ours, first_gpus});
  if (references.empty())
    return unknown(fmt::format("There is no reference to compare the {} with.", what), "Add --reference.");
  if (*ours == references) return pass(fmt::format("The {} is the reference's.", what), {ours});
  return warn(fmt::format("Its {} is {}, and the reference's is {}.", what, *ours, references), {ours});
}

Judgement power_profile(const Node& node, const Gpu& gpu) {
  const auto profiles_of = [](const Gpu& one) { return one.driver.text("power_profiles"); };
  return judge_choice("power profile", profiles_of(gpu), profiles_of(node.gpus.front()), node.site.power_profiles);
}

Judgement vboost(const Node& node, const Gpu& gpu) {
  const auto slider_of = [&](const Gpu& one) {
    const Text own = one.driver.text("vboost");
    if (own.entry == nullptr) return node.facts.text("driver/vboost");
    return derived(own, parse_integer(*own) ? std::optional(*own) : std::nullopt);
  };
  return judge_choice("vboost slider", slider_of(gpu), slider_of(node.gpus.front()), node.site.vboost);
}

Judgements power_choices(const Node& node) {
  Judgements all = each_nvidia_gpu<power_profile>(node);
  if (node.gpus.empty()) return all;
  std::ranges::move(each_nvidia_gpu<vboost>(node), std::back_inserter(all));
  return all;
}

Judgement throttling_of(const Facts& cpu) {
  return judge_growth(cpu / "thermal_throttle", {"core_throttle_count", "package_throttle_count"}, Status::warn,
                      "CPU thermal throttling events");
}

Judgements cpu_power_thermal(const Node& node) {
  if (!node.is_x86()) return {not_applicable("The rule is for x86.")};
  Judgements all = judge_cpus(node, throttling_of);
  for (const Facts& zone : (node.facts / "/sys/class/powercap").children()) {
    const Number limit = zone.number("constraint_0_power_limit_uw");
    const Number most = zone.number("constraint_0_max_power_uw");
    if (!zone.text("name")->starts_with("package") || *limit <= 0 || *limit >= 0.99 * *most) continue;
    all.push_back(
        warn(fmt::format("The CPU is capped at {:.0f} W of {:.0f} W.", *limit / 1e6, *most / 1e6), {limit, most})
            .about(std::string(*zone.text("name"))));
  }
  return all;
}

}  // namespace

std::vector<Rule> power_rules() {
  using enum Basis;
  using enum Weight;
  return {
      {"gpu.power-limit", each_managed_gpu<power_limit>, sourced, speed, "A GPU's power limit is low or uneven.",
       "Large GEMMs run at the power limit, so it sets their clock.",
       "Raise it with nvidia-smi -pl, if the site's power budget allows."},
      {"gpu.hardware-slowdown", each_managed_gpu<hardware_slowdown>, sourced, hardware,
       "The hardware is cutting a GPU's clocks.",
       "It cuts them by half or more. Idling, and the software power cap at full load, are normal.",
       "Check the power supplies and the cooling."},
      {"gpu.thermal", each_managed_gpu<thermal>, sourced, hardware, "Heat is slowing a GPU.",
       "Slowdown time that grows under load fails. Time from the past is no finding.",
       "Check the airflow or the coolant, and the heat sink."},
      {"gpu.clock-lock", each_managed_gpu<clock_lock>, sourced, speed, "A GPU's clocks are set below the default.",
       "A benchmark may have left them so. Clocks that are locked at the top are no finding.",
       "Run nvidia-smi -rac and nvidia-smi -rgc."},
      {"gpu.clock-spread", each_managed_gpu<clock_spread>, proposed, speed,
       "One GPU runs slower than the others under load.", "Every rank waits for it. It warns at 5% below the median.",
       "Check its cooling. If it stays slow under equal load, replace it."},
      {"gpu.power-profile", power_choices, sourced, advice,
       "The GPUs' power profile or vboost slider is not the reference's.",
       "Both move power between parts of a GPU, and some published results were measured with vboost on.",
       "Measure the job with both settings."},
      {"cpu.power-thermal", cpu_power_thermal, proposed, speed, "A CPU is capped in power, or is throttling.",
       "Either takes turbo away.", "Raise the package limit in the BIOS, and check the cooling."},
  };
}

}  // namespace onpar::node
