#include "load/flags.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/json.h"
#include "base/quantity.h"
#include "base/secret_names.h"
#include "base/text.h"
#include "certificate/saved_result.h"
#include "delivery/output.h"
#include "delivery/price_flag.h"
#include "load/traffic/sweep.h"
#include "system/environment.h"
#include "system/files.h"

namespace onpar::load {
namespace {

using cli::Arguments;

/// "hf_token" and "api-key", but not "max_tokens".
bool names_a_secret(std::string_view name) {
  const std::string last = lower_case(name.substr(name.find_last_of("_-. ") + 1));
  return last == "key" || is_secret_word(last);
}

// Every reader of JSON keeps a whole number exact up to here.
constexpr int64_t largest_seed = (int64_t{1} << 53) - 1;

Result<double> within(double least, double most, std::string_view range, Result<double> value) {
  if (value && (*value < least || *value > most)) return error("it must be from {}", range);
  return value;
}

Result<double> parse_span_ms(std::string_view text) {
  return within(1, 30 * 24 * 3.6e6, "1ms to 720h", parse_duration_ms(text));
}
Result<double> parse_rate(std::string_view text) {
  return within(1e-3, 1e6, "0.001 to 1000000", parse_frequency(text));
}
Result<double> parse_concurrency(std::string_view text) {
  return static_cast<double>(ONPAR_TRY(parse_count_within(text, 1, 1'000'000)));
}
Result<std::vector<double>> parse_concurrencies(std::string_view text) { return parse_loads(text, parse_concurrency); }
Result<std::vector<double>> parse_rates(std::string_view text) { return parse_loads(text, parse_rate); }
Result<double> parse_factor(std::string_view text) {
  return within(0.01, 1e6, "0.01 to 1000000", parse_amount(text.substr(0, text.find('x'))));
}
Result<double> parse_temperature(std::string_view text) { return within(0, 10, "0 to 10", parse_amount(text)); }

Result<std::string> parse_extra_body(std::string_view text) {
  const Json body = ONPAR_TRY(parse_json(text));
  if (!body.is_object()) return error(R"(it must be a JSON object, such as '{{"top_k": 1}}')");
  for (const auto& item : body.items()) {
    const std::string& key = item.key();
    if (key == "max_completion_tokens" && item.value().is_null()) continue;
    if (key == "max_tokens" || key == "max_completion_tokens") return error("set {} with --output-tokens", key);
    if (key == "temperature" && !item.value().is_null()) return error("set temperature with --temperature");
    if (key == "model" || key == "messages" || key == "prompt" || key == "stream" || key == "n") {
      return error("onpar decides {} itself", key);
    }
  }
  return body.dump();
}

/// The variable that holds this server's key, if any does.
Result<std::optional<std::string>> key_variable(const Call& call) {
  if (call.key_variable) {
    if (environment_variable(call.key_variable->c_str())) return call.key_variable;
    // It is not quoted, since it may be the key itself.
    return error("--api-key-env: no variable of that name is set. Give the name alone, as in OPENAI_API_KEY");
  }
  if (environment_variable("ONPAR_API_KEY")) return std::optional<std::string>("ONPAR_API_KEY");
  if (!owns_openai_key(call.options.endpoint.address, environment_variable("OPENAI_BASE_URL"))) return std::nullopt;
  return std::optional<std::string>("OPENAI_API_KEY");
}

Result<std::string> key_of(const Call& call) {
  const std::optional<std::string>& path = call.key_file;
  const std::string variable = ONPAR_TRY(key_variable(call)).value_or("");
  if (!path && variable.empty()) return std::string();
  const std::string text = path ? ONPAR_TRY(about(*path, read_whole_file(*path, 64 * kib)))
                                : environment_variable(variable.c_str()).value_or("");
  std::string_view key = trim(text);
  if (key.starts_with("Bearer ")) key = trim(*after(key, " "));
  if ((path && key.empty()) || std::ranges::any_of(key, [](unsigned char byte) { return byte <= ' ' || byte > '~'; })) {
    return error("{}: it must hold the key alone, on one line", path.value_or("$" + variable));
  }
  return std::string(key);
}

Result<void> add_label(std::string_view label, Options& options) {
  const std::string_view name = label.substr(0, label.find('='));
  if (name.empty() || name == label) return error("'{}' is not NAME=VALUE", shortened(label, 40));
  if (names_a_secret(name)) return error("{} names a secret, and labels are saved in the result", shortened(name, 40));
  options.labels[std::string(name)] = label.substr(name.size() + 1);
  return {};
}

Result<void> add_gates(std::string_view text, Options& options) {
  std::ranges::copy(ONPAR_TRY(parse_gates(text)), std::back_inserter(options.gates));
  return {};
}

Result<void> settle_server(const Arguments& arguments, Call& call) {
  Options& options = call.options;
  Address address = ONPAR_TRY(about("the URL", parse_address(*arguments.value("URL"))));
  options.endpoint = ONPAR_TRY(about("the URL", endpoint_at(std::move(address), call.api)));
  if (arguments.has("--model") && trim(options.model).empty()) return error("--model: the name is empty");
  options.key = ONPAR_TRY(key_of(call));
  return {};
}

Result<void> settle_levels(Call& call) {
  Options& options = call.options;
  Level& level = options.level;
  if (!call.concurrencies.empty()) level.concurrency = std::llround(call.concurrencies.back());
  if (!call.rates.empty()) level.rate = call.rates.back();
  if (level.rate && call.concurrencies.size() > 1)
    return error("--concurrency: beside --rate it is one cap, not a sweep");
  const std::vector<double>& loads = level.rate ? call.rates : call.concurrencies;
  if (loads.size() < 2) return {};
  if (options.finds_capacity) return error("--find-capacity chooses the loads itself: give it one to start from");
  if (call.reference_file) return error("--reference needs one load to compare at, not a sweep");
  for (const double load : loads)
    options.sweep.push_back(level.rate ? Level{level.concurrency, load} : Level{std::llround(load)});
  return {};
}

Result<void> settle_pace(const Arguments& arguments, Options& options) {
  if (arguments.has("--burstiness")) {
    if (!arguments.has("--arrivals")) options.arrivals = Arrivals::bursty;
    if (options.arrivals != Arrivals::bursty) return error("--burstiness is for --arrivals bursty");
  }
  if (!options.requests && options.level.rate.value_or(0) * options.duration_ms.value_or(0) / 1000 > most_requests) {
    return error("--duration: at this rate it is over the limit of {} requests", format_count(most_requests));
  }
  return {};
}

Result<Trace> read_trace_file(const std::string& path, TraceOptions options) {
  Content content = ONPAR_TRY(open_content(path));
  Trace trace = ONPAR_TRY(read_trace(content, options));
  trace.input.name = path;
  if (std::ssize(trace.entries) > most_requests) {
    return error("it has over {} requests: say how many to send with --requests", format_count(most_requests));
  }
  return trace;
}

Result<void> settle_prompts(const Arguments& arguments, Call& call) {
  Options& options = call.options;
  if (options.input && options.prefix_tokens >= options.input->mean) {
    return error("--prefix-tokens is a part of --input-tokens, and must be less");
  }
  if (ONPAR_TRY(parse_json(options.extra_body)).contains("temperature")) {
    if (arguments.has("--temperature")) return error("--extra-body removes the temperature that --temperature sets");
    options.temperature.reset();
  }

  const std::optional<std::string>& path = call.trace_file;
  if (!path) return {};
  const int64_t most =
      options.requests && !options.finds_capacity && options.sweep.empty() ? *options.requests : most_requests + 1;
  options.trace =
      ONPAR_TRY(about(*path, read_trace_file(*path, {static_cast<size_t>(most), arguments.has("--prompts")})));
  const auto is_conversation = [](const TraceEntry& entry) { return entry.prompt && entry.prompt->is_conversation(); };
  if (options.endpoint.api != Api::chat && std::ranges::any_of(options.trace->entries, is_conversation)) {
    return error("{}: it holds messages, which only the chat endpoint takes", *path);
  }
  return {};
}

Result<Reference> read_reference(const std::string& path, std::span<const certificate::TrustedKey> trusted) {
  Content content = ONPAR_TRY(open_content(path));
  const certificate::SavedResult saved = ONPAR_TRY(certificate::read_saved_result(content, trusted));
  return reference_in(saved.document, {.name = path, .kind = saved.kind(), .is_reference = true, .note = saved.note()});
}

Result<void> settle_gates(const Arguments& arguments, Call& call) {
  Options& options = call.options;
  if (const std::optional<std::string>& path = call.reference_file) {
    const auto trusted = ONPAR_TRY(certificate::load_trusted_keys(arguments.values(cli::trust_flag.name)));
    call.reference = ONPAR_TRY(about(*path, read_reference(*path, trusted)));
  }
  const bool has_expected = options.has_expected_answers();
  const bool compares_answers =
      has_gate(options.gates, Metric::quality) && !has_expected && !call.compares_answers_itself;
  if (compares_answers && (!call.reference || call.reference->answers.empty() || options.temperature != 0)) {
    return error(
        "--slo: quality needs prompts with expected answers, or a --reference with both runs at temperature 0");
  }
  if (compares_answers && options.finds_capacity && !options.has_own_prompts()) {
    return error("--slo: quality needs --prompts in a search, whose synthetic prompts are new in each run");
  }
  if (has_gate(options.gates, Metric::regression) && (!call.reference || options.finds_capacity)) {
    return error("--slo: regression needs a --reference, and one load to compare at");
  }
  add_default_gates(options.gates, has_expected);

  // A new seed makes new prompts, which no cache holds. Only comparing answers needs the old ones.
  std::random_device entropy;
  const uint64_t fresh = (uint64_t{entropy()} << 8U ^ entropy()) % 1'000'000'000'000;
  options.seed = call.seed ? *call.seed : compares_answers ? call.reference->figures.seed.value_or(fresh) : fresh;
  return {};
}

/// A flag that would do nothing is refused, so that nobody believes it took effect.
Result<void> check_pairs(const Arguments& arguments) {
  using Pair = std::pair<std::string_view, std::string_view>;
  for (const auto& [flag, needed] :
       {Pair{"--arrivals", "--rate"}, Pair{"--burstiness", "--rate"}, Pair{"--price", "--gpus"},
        Pair{"--currency", "--price"}, Pair{"--prefixes", "--prefix-tokens"},
        Pair{cli::trust_flag.name, "--reference"}}) {
    if (arguments.has(flag) && !arguments.has(needed)) return error("{} needs {}", flag, needed);
  }
  for (const auto& [flag, other] : {Pair{"--trace", "--prompts"}, Pair{"--trace", "--input-tokens"},
                                    Pair{"--trace", "--prefix-tokens"}, Pair{"--prompts", "--input-tokens"},
                                    Pair{"--prompts", "--prefix-tokens"}, Pair{"--api-key-file", "--api-key-env"}}) {
    if (arguments.has(flag) && arguments.has(other)) return error("give only one of {} and {}", flag, other);
  }
  return {};
}

}  // namespace

cli::Options options_of(Call& call) {
  using cli::Flag, cli::option, cli::parse_text, cli::Takes;
  Options& it = call.options;
  return {
      Flag{"URL", Takes::one, "", "The server's root, its /v1, or the endpoint", true},
      option("--model", "NAME", it.model, "The model to ask for (the one that the server lists)"),
      option("--served-model", "NAME", it.served_model,
             "The name that the server gives that model, if --model is your alias for it"),
      option("--api", "API", call.api, parse_api, "chat (the default) or completions"),
      option("--api-key-file", "FILE", call.key_file, parse_text, "The key, if it is not in $ONPAR_API_KEY"),
      option("--api-key-env", "NAME", call.key_variable, parse_text,
             "Send the key in this variable. Unasked, $OPENAI_API_KEY goes only to its own host"),
      option("--ca-file", "FILE", it.ca_file, "Trust these certificates, and not the system's"),
      option("--concurrency", "N", call.concurrencies, parse_concurrencies,
             "Keep this many requests in flight (1), or sweep 1,2,4,8; with --rate, at most this many"),
      option("--rate", "N", call.rates, parse_rates,
             "Send this many requests a second, however the server keeps up, or sweep 5,10,20"),
      option("--arrivals", "KIND", it.arrivals, parse_arrivals, "poisson (the default), constant or bursty"),
      option("--burstiness", "SHAPE", it.burstiness, parse_factor,
             "The gamma shape of bursty gaps (0.25); 1 is Poisson"),
      option("--requests", "N", it.requests, parse_count<1, most_requests>, "How many requests to measure"),
      option("--duration", "TIME", it.duration_ms, parse_span_ms, "How long to send for, such as 5min"),
      option("--warmup", "N", it.warmup, parse_count<0, most_requests>,
             "Requests to send first and not measure (one a stream, or 8 at a rate)"),
      option("--input-tokens", "LENGTH", it.input, parse_lengths,
             "512, 256-1024, normal:512,64 or lognormal:512,400,4096"),
      option("--output-tokens", "LENGTH", it.output, parse_lengths, "The same, for answers"),
      option("--prefix-tokens", "N", it.prefix_tokens, parse_tokens, "How much of each prompt is a shared prefix"),
      option("--prefixes", "N", it.prefixes, parse_count<1, 1'000'000>, "How many such prefixes there are (1)"),
      option("--trace", "FILE", call.trace_file, parse_text, "Replay a Mooncake, Azure, BurstGPT or ShareGPT trace"),
      option("--speed", "FACTOR", it.speed, parse_factor, "Replay it this many times as fast"),
      option("--prompts", "FILE", call.trace_file, parse_text,
             "Send your own prompts: JSON lines, a table, or one a line"),
      option("--seed", "N", call.seed, parse_count<0, largest_seed>,
             "Repeat the prompts, lengths and arrivals of an earlier run"),
      option("--temperature", "T", it.temperature, parse_temperature, "The sampling temperature (0)"),
      option("--extra-body", "JSON", it.extra_body, parse_extra_body,
             "Members to add to each request; null removes one"),
      option("--timeout", "TIME", it.timeout_ms, parse_span_ms, "The longest that a request may take (10min)"),
      option("--stall", "TIME", it.stall_ms, parse_span_ms, "The longest wait for a token (60s)"),
      option("--threads", "N", it.threads, parse_count<1, 256>, "How many event loops to run (one a core)"),
      {{"--slo", Takes::one_each_time, "GATE", "A target, such as 'ttft.p95<=200ms', 'errors<=1%' or 'goodput>=95%'"},
       [&it](std::string_view text) { return add_gates(text, it); },
       {}},
      option("--find-capacity", it.finds_capacity,
             "Search for the highest concurrency, or --rate, that meets every gate"),
      option("--reference", "RESULT", call.reference_file, parse_text,
             "Compare with this earlier result or certificate"),
      cli::trust_flag,
      {{"--label", Takes::one_each_time, "NAME=VALUE", "Record a setting of the server, for later comparisons"},
       [&it](std::string_view text) { return add_label(text, it); },
       {}},
      repeated_option(Flag{"--metrics", Takes::one_each_time, "URL", "Read the server's Prometheus metrics here"},
                      it.metrics, parse_address),
      repeated_option(Flag{"--dcgm", Takes::one_each_time, "URL", "Read dcgm-exporter here"}, it.dcgm, parse_address),
      option(cli::price_flag, it.price, cli::parse_price),
      cli::currency_flag,
      option("--gpus", "N", it.gpus, parse_factor, "How many GPUs the service uses"),
  };
}

Result<Call> read_call(const Arguments& arguments, Call call) {
  ONPAR_TRY(check_pairs(arguments));
  ONPAR_TRY(cli::read_options(options_of(call), arguments));
  call.options.currency = ONPAR_TRY(cli::currency_in(arguments));
  ONPAR_TRY(settle_levels(call));
  ONPAR_TRY(settle_pace(arguments, call.options));
  for (const auto settle : {settle_server, settle_prompts, settle_gates}) ONPAR_TRY(settle(arguments, call));
  Level& level = call.options.level;
  const bool keeps_times = call.options.replays_times() && !call.options.finds_capacity;
  if (!keeps_times && !level.rate) level.concurrency = level.concurrency.value_or(1);
  if (arguments.has("--speed") && !keeps_times) {
    return error("--speed is for a trace that keeps its own times, with no --rate, --concurrency or --find-capacity");
  }
  return call;
}

}  // namespace onpar::load
