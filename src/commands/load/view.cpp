#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "load/command.h"
#include "load/judge/gate.h"
#include "load/judge/stage.h"
#include "report/prometheus.h"

namespace onpar::load {
namespace {

using Format = std::string (*)(double);

std::string amount(double value) {
  return std::abs(value) >= 100 ? format_rounded(value) : fmt::format("{:.3g}", value);
}
std::string per_second(double value) { return amount(value) + "/s"; }
std::string rough_share(double share) { return format_share(share, 0); }

/// Some is never shown as none, nor most as all.
std::string exact_share(double share) {
  if (share > 0 && share < 5e-5) return "<0.01%";
  return share < 1 && share >= 1 - 5e-5 ? ">99.99%" : fmt::format("{:g}%", std::round(share * 1e4) / 100);
}

std::string cell(std::optional<double> value, Format format) { return value ? format(*value) : std::string(no_figure); }

/// A clause of a fact, which is empty if its figure is unknown.
std::string clause(std::string_view words, std::optional<double> value, Format format = amount) {
  return value ? fmt::format(fmt::runtime(words), format(*value)) : "";
}

std::string count_clause(std::string_view words, std::optional<int64_t> count) {
  return count ? fmt::format(fmt::runtime(words), format_count(*count)) : "";
}

report::Fact fact(std::string label, std::vector<std::string> clauses) {
  std::erase(clauses, "");
  return {std::move(label), join(clauses, ", "), report::Tone::faint};
}

std::string limit_text(const Figures& figures) {
  if (!figures.limit) return figures.server ? "No signal points to one." : "Not known. --metrics can name it.";
  std::string resource(figures.limit->resource == Resource::kv_cache ? "KV cache" : name_of(figures.limit->resource));
  std::ranges::replace(resource, '_', ' ');
  return fmt::format("{}. {}", resource, figures.limit->reason);
}

std::vector<std::string> cost_clauses(const std::optional<TokenCost>& cost) {
  if (!cost) return {};
  if (!cost->per_million_output_tokens) return {"unknown: no accepted token was counted"};
  return {clause("{} for a million accepted output tokens", cost->per_million_output_tokens),
          clause("or {} counting their prompts too", cost->per_million_total_tokens)};
}

report::Facts run_facts(const Figures& figures) {
  const Counts& counts = figures.counts;
  const CapacityFigures capacity = figures.capacity.value_or(CapacityFigures());
  const BestGoodput best = capacity.best_goodput.value_or(BestGoodput());
  const ServerSide server = figures.server.value_or(ServerSide());
  const GpuSide gpus = figures.gpus.value_or(GpuSide());
  std::string changed;
  if (figures.comparison && figures.comparison->changes.size() == 1) {
    const Change& change = figures.comparison->changes.front();
    changed = fmt::format("{}, from {} to {}", change.what, change.reference, change.now);
  }
  const bool is_sweep = !figures.capacity && figures.stages.size() > 1;
  return {fact("Model", figures.model.served),
          fact("Shown", {is_sweep ? level_text(counts.level) : ""}),
          fact("Throughput",
               {clause("{} output tokens", counts.output_tokens_per_s),
                clause("{} requests a second", counts.requests_per_s), clause("over {} s", counts.duration_s)}),
          fact("Goodput", {clause("{} of the requests offered", counts.goodput.share, exact_share),
                           clause("{} output tokens a second", counts.goodput.output_tokens_per_s)}),
          fact("Best", {clause("{} good output tokens", best.output_tokens_per_s),
                        clause("{} good requests a second", best.requests_per_s),
                        clause(capacity.of == Searched::rate ? "at a rate of {}" : "at concurrency {}", best.load)}),
          fact("Tokens",
               {count_clause("{} in", figures.input_tokens), count_clause("{} of them cached", figures.cached_tokens),
                count_clause("{} out", counts.output_tokens)}),
          fact("Server", {clause("{} running", server.running_mean), clause("{} waiting", server.waiting_mean),
                          clause("{} in the queue", server.queue_ms, format_duration),
                          clause("KV cache up to {} full", server.kv_use_peak, rough_share),
                          clause("{} prefix hits", server.cache_hit_share, rough_share),
                          clause("{} preemptions", server.preemptions, format_rounded)}),
          fact("GPUs", {count_clause("{} at work", gpus.count), clause("{} busy", gpus.busy, rough_share),
                        clause("memory {} active", gpus.dram_active, rough_share),
                        clause("{} MHz", gpus.sm_mhz, format_rounded), clause("{} W each", gpus.watts, format_rounded),
                        clause("power capped {} of the time", gpus.power_capped_share, rough_share)}),
          fact("Client", {count_clause("up to {} in flight", figures.client.most_in_flight),
                          clause("{} of a core on its busiest loop", figures.client.busiest_loop_share, rough_share)}),
          fact("Limit", {limit_text(figures)}),
          fact("Cost", cost_clauses(figures.cost)),
          fact("Changed", {changed}),
          fact("Repeat", {figures.seed ? fmt::format("--seed {}", *figures.seed) : ""})};
}

report::Table latency_table(const Figures& figures) {
  report::Table table{"lrrrrr", {"", "p50", "p95", "p99", "max", "mean"}};
  for (size_t index = 0; index < latency_count; ++index) {
    const Percentiles& at = figures.latencies[index].at;
    if (!at.p50) continue;
    table.rows.push_back({std::string(name_of(static_cast<Metric>(index))), format_duration(at.p50),
                          format_duration(at.p95), format_duration(at.p99), format_duration(at.max),
                          format_duration(figures.latencies[index].mean)});
  }
  return table;
}

// On a narrow page the last column is out of sight, so each table's verdict goes second.

report::Table gate_table(const Figures& figures) {
  report::Table table{"lsrl", {"Gate", "", "Observed", "95% interval"}};
  for (const GateFigures& gate : figures.gates) {
    Format format = gate.unit == GateUnit::share ? exact_share : per_second;
    if (gate.unit == GateUnit::ms) format = format_duration;
    std::string interval = cell(gate.low, format);
    if (gate.low) interval += gate.high ? " to " + format(*gate.high) : " or more";
    table.rows.push_back({gate.gate, std::string(name_of(gate.status)), cell(gate.observed, format), interval});
  }
  return table;
}

std::string stage_verdict(const StageFigures& stage) {
  std::string text(name_of(stage.verdict));
  if (stage.verdict == Verdict::unknown && !stage.doubts.empty()) {
    text += fmt::format(": {}", after(stage.doubts.front(), ".").value_or(""));
  } else if (stage.verdict == Verdict::unknown && std::ranges::any_of(stage.gates, &GateFigures::has_too_few)) {
    text += ": few-requests";
  }
  return stage.confirmation ? text + " (second run)" : text;
}

report::Table stage_table(const Figures& figures) {
  const bool is_by_rate = figures.counts.level.rate.has_value();
  report::Table table{
      "rlrrrrrr",
      {is_by_rate ? "Rate" : "Concurrency", "", "Requests", "Failed", "Tokens/s", "ttft p95", "tpot p95", "e2e p95"}};
  for (const StageFigures& stage : figures.stages) {
    const Counts& counts = stage.counts;
    const auto& [ttft, tpot, itl, e2e] = stage.latencies;
    table.rows.push_back(
        {is_by_rate ? cell(counts.level.rate, per_second) : count_clause("{}", counts.level.concurrency),
         stage_verdict(stage), format_count(counts.offered), format_count(counts.failed),
         cell(counts.output_tokens_per_s, amount), format_duration(ttft.p95), format_duration(tpot.p95),
         format_duration(e2e.p95)});
  }
  return table;
}

report::Table comparison_table(const Comparison& comparison) {
  report::Table table{"llrrr", {"", "", "Reference", "Now", "Change"}};
  for (const Difference& each : comparison.figures) {
    Format format = each.figure == "tokens" ? per_second : amount;
    if (contains(each.figure, ".")) format = format_duration;
    table.rows.push_back(
        {each.figure, std::string(name_of(each.status)), cell(each.reference, format), cell(each.now, format),
         each.reference > 0 && each.now ? fmt::format("{:+.1f}%", (*each.now / *each.reference - 1) * 100) : ""});
  }
  return table;
}

std::vector<report::KeyFigure> key_figures(const Figures& figures) {
  std::vector<report::KeyFigure> tiles;
  if (const std::optional<CapacityFigures>& capacity = figures.capacity) {
    tiles.push_back({"Capacity", format_number(capacity->value),
                     capacity->of == Searched::rate ? "requests a second" : "requests at once"});
    if (const std::optional<BestGoodput>& best = capacity->best_goodput) {
      tiles.push_back(
          {"Best goodput", format_number(best->output_tokens_per_s), "output tokens a second, inside the gates"});
    }
  }
  for (const size_t index : {0, 1}) {
    const Percentiles& at = figures.latencies[index].at;
    tiles.push_back({std::string(latency_titles[index]), format_duration(at.p95),
                     "at p95; the median is " + format_duration(at.p50)});
  }
  tiles.push_back({"Output tokens", format_number(figures.counts.output_tokens_per_s), "a second"});
  tiles.push_back({"Goodput", format_share(figures.counts.goodput.share),
                   fmt::format("of {} offered", counted(figures.counts.offered, "request"))});
  if (const std::optional<TokenCost>& cost = figures.cost) {
    tiles.push_back({"Cost", format_number(cost->per_million_output_tokens), "for a million accepted output tokens",
                     cost->per_million_output_tokens.has_value()});
  }
  return tiles;
}

}  // namespace

void view(const Report<Figures>& result, report::Page& page) {
  using report::Detail;
  const Figures& figures = result.figures;
  page.key_figures = key_figures(figures);
  page.add({"", {report::open_findings(result.outcome)}});
  if (figures.capacity || figures.stages.size() > 1)
    page.add({figures.capacity ? "The search" : "The sweep", {stage_table(figures)}});
  page.add({.blocks = {latency_table(figures)}, .lead = "Latencies of the requests that succeeded."});
  page.add({"", {gate_table(figures)}, Detail::summary});
  if (figures.comparison) page.add({"Against the reference", {comparison_table(*figures.comparison)}});
  page.add({"", {run_facts(figures)}});
  if (!page.has_charts) return;
  page.add({"Latency against load", charts_against_load(figures), Detail::full});
  page.add({"Distributions", distribution_charts(figures), Detail::full, "Of the requests that succeeded."});
  page.add({"The run over time", charts_over_time(figures), Detail::full});
  report::Facts setup;
  for (const auto& [name, value] : figures.setup) setup.push_back({report::key_text(name), value});
  page.add({"Setup", {std::move(setup)}, Detail::full});
}

std::vector<Term> terms(const Report<Figures>& result) {
  const Figures& figures = result.figures;
  std::vector<std::string> gates(figures.gates.size());
  std::ranges::transform(figures.gates, gates.begin(), &GateFigures::gate);
  std::vector<Term> all;
  if (!gates.empty()) all.push_back({"Bar", join(gates, "; ") + "."});
  if (gates.empty() && !figures.comparison) all.push_back({"Bar", "None: the run was not compared with a reference."});
  if (figures.cost && figures.cost->price) {
    all.push_back({"Typed in", fmt::format("The price: {:g} a GPU-hour.", *figures.cost->price)});
  }
  return all;
}

std::string prometheus_text(const Report<Figures>& result) {
  const Figures& figures = result.figures;
  const Counts& counts = figures.counts;
  const CapacityFigures capacity = figures.capacity.value_or(CapacityFigures());
  std::vector<report::Gauge> gauges;
  const auto start = [&](std::string_view name, std::string help) {
    gauges.push_back({fmt::format("onpar_load_{}", name), std::move(help)});
  };
  const auto add = [&](std::optional<double> value, OrderedMap<std::string> labels = {}) {
    labels.emplace(labels.begin(), "model", result.environment.get("model"));
    if (value) gauges.back().samples.push_back({std::move(labels), *value});
  };
  for (size_t index = 0; index < latency_count; ++index) {
    const std::string_view name = name_of(static_cast<Metric>(index));
    const Percentiles& at = figures.latencies[index].at;
    start(fmt::format("{}_seconds", name), fmt::format("Percentiles of {} in the run.", name));
    for (const auto& [percentile, ms] : {std::pair{"p50", at.p50}, {"p95", at.p95}, {"p99", at.p99}}) {
      if (ms) add(*ms / 1000, {{"percentile", percentile}});
    }
  }
  start("requests", "Requests of the run, by how they ended.");
  add(static_cast<double>(counts.succeeded), {{"outcome", "succeeded"}});
  for (const auto& [outcome, count] : counts.errors) add(static_cast<double>(count), {{"outcome", outcome}});
  start("output_tokens_per_second", "Output tokens a second.");
  add(counts.output_tokens_per_s);
  start("goodput_ratio", "The share of the requests offered that were right and within every latency limit.");
  add(counts.goodput.share);
  start("cost_per_million_tokens", "The cost of a million accepted output tokens.");
  add(figures.cost.value_or(TokenCost()).per_million_output_tokens);
  start("capacity", "The highest load that met every gate.");
  add(capacity.value, {{"of", std::string(name_of(capacity.of))}});
  start("best_goodput_tokens_per_second", "The most good output tokens a second at a load that met every gate.");
  add(capacity.best_goodput.value_or(BestGoodput()).output_tokens_per_s);
  return report::prometheus_text(result.outcome, gauges);
}

}  // namespace onpar::load
