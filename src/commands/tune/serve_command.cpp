#include <algorithm>
#include <filesystem>

#include "base/quantity.h"
#include "base/text.h"
#include "certificate/encoding.h"
#include "delivery/options.h"
#include "delivery/output.h"
#include "delivery/progress.h"
#include "load/flags.h"
#include "system/fingerprint.h"
#include "system/stop_request.h"
#include "tune/serve/tuning.h"
#include "tune/subcommands.h"

namespace onpar::tune {
namespace {

Result<int64_t> parse_context(std::string_view text) {
  const double tokens = ONPAR_TRY(parse_token_length(text));
  if (tokens < 1 || tokens > 1e9) return error("it must be from 1 to 1,000,000,000 tokens");
  return std::llround(tokens);
}

/// Those that a trial's outcome depends on.
cli::Options search_options(ServeRequest& it) {
  return {cli::repeated_option({"SERVER", cli::Takes::many, "", "The server's command, after --", true}, it.command,
                               cli::parse_text),
          cli::Flag{"--url", cli::Takes::one, "URL", "Where it will listen (from its --host and --port)"},
          cli::option("--engine", "NAME", it.engine, parse_engine,
                      "vllm, sglang or llama.cpp, for a script that passes its arguments on to one"),
          cli::repeated_option({"--knob", cli::Takes::one_each_time, "NAME=A,B",
                                "A variable to try, also put in place of {NAME}. A is the baseline"},
                               it.knobs, parse_knob),
          cli::option("--only-knobs", it.only_knobs, "Try none of the engine's flags"),
          cli::option("--allow", "TIER", it.allowed, parse_tier,
                      "rounding lets expected answers alone judge quality; precision also tries narrower types"),
          cli::option("--context", "TOKENS", it.context, parse_context,
                      "The longest request that must fit, so that the server's limit may be lowered to it")};
}

cli::Options run_options(ServeRequest& it) {
  return {
      cli::option("--ready-timeout", "TIME", it.ready_timeout_s, parse_limit, "How long it may take to start (20min)"),
      cli::option("--budget", "TIME", it.budget_s, parse_limit, "How long the search may take (2h)"),
      cli::option("--dry-run", it.is_dry_run, "List the changes, and run nothing"),
      memory_flag,
      cli::json_flag,
      folder_sign_flag,
      cli::option("-o", "DIR", it.folder, "The folder for the result, the launcher and the trials (onpar-tune)")};
}

/// All of load's but those for one run alone.
std::vector<cli::Flag> search_flags() {
  ServeRequest request;
  load::Call call;
  std::vector<cli::Flag> flags = flags_of(search_options(request) + options_of(call));
  std::erase_if(flags, [](const cli::Flag& flag) {
    return flag.name == "URL" || flag.name == "--reference" || flag.name == cli::trust_flag.name;
  });
  return flags;
}

/// Only its digest is stored, since a command line can hold secrets.
std::string search_fingerprint(const cli::Arguments& arguments) {
  std::error_code ignored;
  std::string text = std::filesystem::current_path(ignored).string();
  for (const cli::Flag& flag : search_flags()) {
    if (arguments.has(flag.name)) text += fmt::format("\n{}", flag.name);
    for (const std::string& value : arguments.values(flag.name)) text += fmt::format(" {} {}", value.size(), value);
  }
  for (const char* flag : {"--trace", "--prompts"}) text += file_fingerprint(arguments.value(flag).value_or(""));
  return certificate::to_hex(certificate::sha256(text + command_fingerprint(arguments.values("SERVER"), ".")));
}

Result<std::string> url_of(const ServeRequest& request, const ServerCommand& command) {
  const std::optional<double> port = command.number("--port");
  if (!port && (request.engine == nullptr || command.has("--port")))
    return error("the command does not say where the server will listen: give it a --port, or give --url");
  std::string host = command.value("--host").value_or("0.0.0.0");
  if (host == "0.0.0.0") host = "127.0.0.1";
  if (contains(host, ":")) host = fmt::format("[{}]", host == "::" ? "::1" : host);
  return fmt::format("http://{}:{}", host, port ? std::llround(*port) : request.engine->port);
}

/// The share of the answers that must equal the baseline's follows from the gates and the tier.
void settle_quality(ServeRequest& request) {
  std::vector<load::Gate>& gates = request.load.gates;
  if (request.load.has_expected_answers()) {
    if (request.allowed != Tier::exact) request.least_same_answers = 0;
  } else if (const auto gate = std::ranges::find(gates, load::Metric::quality, &load::Gate::metric);
             gate != gates.end()) {
    request.least_same_answers = gate->limit;
    std::erase_if(gates, [](const load::Gate& each) { return each.metric == load::Metric::quality; });
  }
}

Result<void> settle_load(cli::Arguments arguments, ServeRequest& request) {
  const ServerCommand command(request.command, request.program);
  const std::string url = arguments.has("--url") ? *arguments.value("--url") : ONPAR_TRY(url_of(request, command));
  arguments.set("URL", {url});
  const bool has_load = arguments.has("--concurrency") || arguments.has("--rate") || arguments.has("--trace");
  if (!has_load) arguments.set("--find-capacity", {"true"});
  load::Options& load = request.load;
  load = ONPAR_TRY(load::read_call(arguments, {.compares_answers_itself = true})).options;
  if (!has_load && !has_latency_gate(load.gates)) {
    return error(
        "say what to tune for: a load, such as --concurrency 64, or a target, such as --slo 'ttft.p95<=500ms'");
  }
  if (!load.temperature) return error("--extra-body: answers cannot be compared without a temperature of 0");
  if (load.key.empty()) load.key = command.value("--api-key").value_or("");
  if (load.metrics.empty() && request.engine != nullptr)
    load.metrics.push_back(ONPAR_TRY(load::parse_address(load.endpoint.address.origin())));
  settle_quality(request);
  return {};
}

Result<ServeRequest> serve_request(const cli::Arguments& arguments) {
  ServeRequest request{.fingerprint = search_fingerprint(arguments)};
  ONPAR_TRY(read_options(search_options(request) + run_options(request), arguments));
  const auto [engine, program] = engine_in(request.command);
  if (request.engine == nullptr) request.engine = engine;
  request.program = program;
  ONPAR_TRY(check_distinct(request.knobs));
  if (request.knobs.empty() && request.only_knobs) return error("--only-knobs needs a --knob");
  if (request.knobs.empty() && request.engine == nullptr) {
    return error(
        "the command starts no vLLM, SGLang or llama.cpp: give a --knob, or --engine if it passes its "
        "arguments on to one");
  }
  ONPAR_TRY(settle_load(arguments, request));
  return request;
}

Result<cli::ExitCode> run_tune_serve(const cli::Arguments& arguments) {
  const ServeRequest request = ONPAR_TRY(serve_request(arguments));
  if (request.is_dry_run) return deliver_tuning(report_of(request, plan_serve(request)), "", arguments);
  ONPAR_TRY(check_tuning_key(arguments));
  TuningHistory memory = ONPAR_TRY(open_memory(arguments));
  const StopRequest stop;
  Result<ServeTuning> tuned = tune_serve(request, memory, {[&] { return stop.is_made(); }, cli::show_progress});
  cli::show_progress("");
  const ServeTuning tuning = ONPAR_TRY(std::move(tuned));
  return deliver_tuning(report_of(request, tuning), tuning.folder, arguments);
}

}  // namespace

cli::Command tune_serve_command() {
  ServeRequest defaults;
  std::vector<cli::Flag> flags = search_flags();
  std::ranges::copy(flags_of(run_options(defaults)), std::back_inserter(flags));
  return {.name = "serve",
          .summary = "Try settings on an inference server one at a time, and keep those that raise its goodput",
          .flags = std::move(flags),
          .examples =
              "  onpar tune serve --slo 'ttft.p95<=500ms' --input-tokens 2048 -- vllm serve MODEL\n"
              "  onpar tune serve --concurrency 16 -- llama-server --model model.gguf --parallel 1\n"
              "  onpar tune serve --rate 20 --knob BATCH=8,32 -- ./server --port 9000 --batch {BATCH}",
          .run = run_tune_serve};
}

}  // namespace onpar::tune
