#include <algorithm>
#include <array>
#include <cmath>

#include "base/quantity.h"
#include "base/text.h"
#include "base/units.h"
#include "hardware/chips.h"
#include "plan/planner.h"
#include "plan/serve/answer.h"
#include "plan/serve/outlook.h"
#include "plan/serve/traffic.h"
#include "plan/workload.h"

namespace onpar::plan {
namespace {

using namespace serve;

constexpr auto keys = std::to_array<Key>({
    model_key,
    parameters_key,
    {"kv-per-token", Kind::size, "SIZE", "With --parameters: the KV cache of one token, over all layers"},
    {"gpu", Kind::text, "CHIP", "Such as h100-sxm. Without it, the chips are compared"},
    gpu_memory_key,
    {"tp", Kind::count, "N", "Tensor parallelism. Without it, the smallest shape that fits"},
    {"pp", Kind::count, "N", "Pipeline stages"},
    {"ep", Kind::count, "N", "Expert parallelism. Beyond --tp, attention is data-parallel", "1"},
    {"replicas", Kind::count, "N", "Copies that share the load. Without it one, or with targets as many as it takes"},
    {"mig", Kind::answer, "yes|no", "Whether a MIG slice will do", "yes"},
    {"context", Kind::length, "TOKENS", "The longest request, with its answer (default 8192, or the model's limit)"},
    {"prompt", Kind::length, "TOKENS", "The prompt. The rest of the context is the answer (default half)"},
    {"concurrency", Kind::count, "N", "Requests at once, each at the full context", "1"},
    {"rate", Kind::frequency, "RATE", "In its place: requests that arrive at random, as in 20/s"},
    {"trace", Kind::path, "FILE", "Requests with their lengths, times and shared prefixes, as `onpar load` reads them"},
    {"prefix-tokens", Kind::length, "TOKENS", "How much of the prompt all requests share"},
    {"utilization", Kind::share, "SHARE", "The share of GPU memory that the engine may use", "0.9"},
    {"weights", Kind::choice, weight_formats, "The format of the weights (default the checkpoint's)"},
    {"kv-dtype", Kind::choice, "auto|bf16|fp16|fp8|fp8-e4m3|fp8-e5m2", "The format of the KV cache", "auto"},
    {"runtime", Kind::choice, runtime_names, "vllm-0.19 stands for 0.17 and later, vllm-0.11 for earlier", "vllm-0.19"},
    {"ttft", Kind::time, "TIME", "A target for the mean time to the first token"},
    {"tpot", Kind::time, "TIME", "A target for the mean time of each token"},
    price_key,
    currency_key,
    {"prices", Kind::text, "CHIP=MONEY,...", "The chips to compare, each with the price of its GPU-hour"},
    {"result", Kind::path, "RESULT",
     "A result of `onpar load` on one replica of this --gpu and --tp, to narrow ranges"},
    constants_key,
});

Quantization converted(const Workload& workload, const Runtime& runtime, const std::string& wanted) {
  Quantization format = named_quantization(wanted);
  // As they load, vLLM and SGLang can round 16-bit weights to FP8, and no further.
  const bool is_stored_plain = workload.stored && workload.stored->bits == 16;
  format.is_in_checkpoint = !is_stored_plain || (format.bits < 16 && (wanted != "fp8" || runtime.is_trtllm()));
  // Most 4-bit checkpoints of a model with experts leave its attention alone.
  if (format.bits < 8 && workload.model.expert_count() > 0) {
    format.layers = {{16, 16, 16, 16, format.bits, format.bits, format.bits}};
  }
  return format;
}

Result<Service> read_service(const Settings& settings, const Workload& workload, const Constants& constants) {
  const Runtime& runtime = runtimes()[static_cast<size_t>(settings["runtime"])];
  const std::string wanted = settings.text("weights");
  const bool is_as_stored = wanted.empty() || (workload.stored && workload.stored->name == wanted);
  if (!is_as_stored) ONPAR_TRY(about(settings.place("weights"), require_parameters(workload)));
  Service service{.model = workload.model,
                  .weights = is_as_stored ? ONPAR_TRY(workload.stored) : converted(workload, runtime, wanted),
                  .runtime = runtime,
                  .utilization = settings["utilization"],
                  .kv_bytes_a_token = settings.find("kv-per-token"),
                  .ttft_target = settings.find("ttft"),
                  .tpot_target = settings.find("tpot"),
                  .constants = &constants};
  if (settings.text("kv-dtype") == "auto") service.kv_value_bytes = service.weights.unquantized_bytes();
  if (settings.text("kv-dtype").starts_with("fp8")) service.kv_value_bytes = 1;
  if (service.model.has_shape && service.kv_bytes_a_token) {
    return error("{}: it goes with --parameters; the config gives the exact figure", settings.place("kv-per-token"));
  }
  for (const std::string_view name : {"ttft", "tpot", "rate", "trace", "result"}) {
    if (service.model.has_shape || !settings.is_given(name)) continue;
    return error("{}: a forecast needs the architecture, and the model's size does not give it", settings.place(name));
  }
  return service;
}

Result<std::vector<PricedChip>> read_prices(const Settings& settings) {
  std::vector<PricedChip> chips;
  const std::string prices = settings.text("prices");
  for (const std::string_view item : split(prices, ',')) {
    const std::vector<std::string_view> sides = split(item, '=');
    if (sides.size() != 2) {
      return error("{}: '{}' is not a chip and its price, as in h100-sxm=2.50", settings.place("prices"),
                   shortened(printable(item), 40));
    }
    chips.push_back({ONPAR_TRY(read_chip(settings, trim(sides[0]), "prices")),
                     ONPAR_TRY(about(settings.place("prices"), parse_money(sides[1])))});
  }
  return chips;
}

Result<std::vector<PricedChip>> read_chips(const Settings& settings) {
  ONPAR_TRY(settings.at_most_one("gpu", "prices"));
  if (settings.is_given("gpu")) {
    return std::vector<PricedChip>{{ONPAR_TRY(read_chip(settings, settings.text("gpu"))), settings.find("price")}};
  }
  for (const std::string_view name : {"price", "gpu-memory"}) {
    if (settings.is_given(name)) return error("{}: it is for one chip, so give --gpu too", settings.place(name));
  }
  if (settings.is_given("prices")) return read_prices(settings);
  std::vector<PricedChip> chips;
  for (const hardware::Chip& known : hardware::known_chips()) {
    const hardware::Datasheet& chip = known.datasheet;
    if (chip.driver_mib > 0 && chip.bf16_tflops > 0 && chip.name != "trainium") chips.push_back({chip});
  }
  return chips;
}

Result<Choices> read_choices(const Settings& settings, const Workload& workload, const Service& service) {
  Choices choices{.chips = ONPAR_TRY(read_chips(settings)),
                  .formats = {service.weights},
                  .shape = {settings.find("tp"), settings.find("pp"), settings.is_on("mig"), settings["ep"]},
                  .replicas = settings.find("replicas")};
  const Constraints& shape = choices.shape;
  if (const auto reason = why_impossible(service.model, shape.tp.value_or(1), shape.pp.value_or(1), shape.ep)) {
    return error("that shape is impossible: {}", *reason);
  }
  // A shape that the user has settled is judged as it is.
  if (shape.tp) choices.replicas = choices.replicas.value_or(1);
  if (shape.tp || settings.is_given("weights") || !service.has_targets()) return choices;
  if (service.weights.bits > 9) choices.formats.push_back(converted(workload, service.runtime, "fp8"));
  if (service.weights.bits > 6) choices.formats.push_back(converted(workload, service.runtime, "nvfp4"));
  return choices;
}

/// A chip's best deployment, and the shapes that were tried on the way.
struct Climb {
  Deployment deployment;
  std::vector<Trial> trials;
};

/// By memory alone, the best first.
std::vector<Climb> smallest_shapes(const Service& whole, const Choices& choices) {
  const double replicas = choices.replicas.value_or(1);
  const Service service = replica_of(whole, replicas);
  std::vector<Climb> climbs;
  for (const auto& [chip, price] : choices.chips) {
    const std::vector<Trial> trials = climb(service, chip, choices.shape);
    climbs.push_back({{service, trials.back(), replicas, price}, trials});
  }
  std::ranges::stable_sort(climbs, {}, [](const Climb& it) {
    const Trial& best = it.deployment.trial;
    const double shortfall = best.budget.fits() ? 0 : best.budget.needed - best.budget.pool;
    return std::tuple(!best.will_do(), shortfall, it.deployment.cost_an_hour(), best.shape.gpus(),
                      best.shape.chip.visible_bytes());
  });
  return climbs;
}

std::vector<Climb> candidates(const Service& service, const Traffic& traffic, const Choices& choices) {
  const bool is_settled = choices.shape.tp && choices.chips.size() == 1;
  std::vector<Climb> climbs;
  if (!is_settled && (service.has_targets() || traffic.clients == 0)) {
    for (const Deployment& found : search(service, traffic, choices)) climbs.push_back({found, {found.trial}});
  }
  if (climbs.empty()) climbs = smallest_shapes(service, choices);
  Deployment& best = climbs.front().deployment;
  best.forecast = forecast_of(best.service, best.trial.shape, best.trial.budget, traffic, best.replicas);
  return climbs;
}

void assume_weights(const Settings& settings, const Workload& workload, const Quantization& chosen, Worksheet& sheet) {
  const bool is_as_stored = workload.stored && workload.stored->name == chosen.name;
  if (!is_as_stored && chosen.is_in_checkpoint) {
    sheet.assume("checkpoint",
                 fmt::format("one that is stored as {}{}", chosen.name,
                             chosen.layers.empty() ? "" : ", with attention in 16 bits"),
                 "derived");
  }
  if (settings.is_given("weights")) return;
  const std::string_view origin = settings.is_given("model") ? "config" : "default";
  sheet.assume("weights", chosen.name, is_as_stored ? origin : "search");
  if (is_as_stored) return;
  sheet.find(ids::precision, Status::warn,
             fmt::format("The search narrowed the weights from {} to {}.", workload.stored->name, chosen.name));
}

Result<void> answer(const Question& question, Worksheet& sheet) {
  const Settings& settings = question.settings;
  sheet.assume(settings);
  const Workload workload = ONPAR_TRY(read_workload(settings, sheet));
  const Constants constants = ONPAR_TRY(read_constants(settings, sheet));
  Service service = ONPAR_TRY(read_service(settings, workload, constants));
  const Traffic traffic = ONPAR_TRY(read_traffic(settings, service, sheet));
  const Choices choices = ONPAR_TRY(read_choices(settings, workload, service));
  if (settings.is_given("result")) {
    ONPAR_TRY(about("--result is of one deployment", settings.require("gpu tp")));
    const Shape shape = ladder(service.model, choices.chips.front().chip, choices.shape).front();
    service.calibration = ONPAR_TRY(read_calibration(settings, service, shape, sheet));
  }

  const std::vector<Climb> climbs = candidates(service, traffic, choices);
  const Deployment& best = climbs.front().deployment;
  ServeFigures& figures = sheet.figures.serve.emplace();
  std::vector<Deployment> deployments;
  for (const auto& [deployment, trials] : climbs) {
    deployments.push_back(deployment);
    const std::string_view chip = deployment.trial.shape.chip.name;
    if (settings.is_given("gpu") || std::ranges::count(figures.chips, chip, &TriedShape::gpu) > 0) continue;
    figures.chips.emplace_back(figures_of(deployment.service, deployment.trial)).gpu = chip;
  }
  if (service.has_targets() || traffic.clients == 0 || best.price) write_options(deployments, traffic, figures);
  write_answer(best, climbs.front().trials, traffic, sheet);
  assume_weights(settings, workload, best.service.weights, sheet);
  assume_memory(settings, best.trial.shape.chip, sheet);
  return {};
}

}  // namespace

Planner serve_planner() {
  return {.name = "serve",
          .summary = "Will a model fit for inference, on what shape, how fast, and at what cost?",
          .examples =
              "  onpar plan serve --model Llama-3.1-70B/ --context 32k --concurrency 16\n"
              "  onpar plan serve --model config.json --gpu h100-sxm --tp 2 --kv-dtype fp8\n"
              "  onpar plan serve --model hf://Qwen/Qwen3-8B --rate 20/s --tpot 30ms --prices h100-sxm=2.5,b200=5\n"
              "  onpar plan serve examples/serve.toml",
          .keys = keys,
          .answer = answer};
}

}  // namespace onpar::plan
