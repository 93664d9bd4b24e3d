#include <algorithm>
#include <array>

#include "base/text.h"
#include "base/units.h"
#include "diagnose/failed_job.h"
#include "failure/verdict.h"

namespace onpar::diagnose {
namespace {

using failure::Use;
using report::Paint;

struct UseWords {
  std::string_view text;
  Paint paint;
};

const UseWords& words_for(Use use) {
  static constexpr std::array<UseWords, static_cast<size_t>(Use::down) + 1> all{
      {{"Useful steps", Paint::compute},
       {"Slow steps", Paint::warn},
       {"Start-up and compiling", Paint::transfer},
       {"Checkpoints", Paint::comm},
       {"Evaluation", Paint::extra},
       {"Work done twice", Paint::loss},
       {"Hangs", Paint::fail},
       {"Queueing", Paint::other},
       {"Down between jobs", Paint::idle}}};
  return all[static_cast<size_t>(use)];
}

std::string hours_text(std::optional<double> hours) { return hours ? format_seconds(3600 * *hours) : ""; }

std::string action_text(const failure::Failure& it) {
  if (it.action == failure::Action::fix_job) return "Fix the job: a restart would fail in the same way.";
  if (it.action == failure::Action::restart) return "Restart the job.";
  if (!it.nodes.empty()) return fmt::format("Exclude {}, and restart the job.", listed(it.nodes, 4));
  return "Find the node, exclude it, and restart the job.";
}

std::string lost_text(const failure::Failure& it) {
  std::vector<std::string> parts;
  if (it.lost_steps) parts.push_back(counted(*it.lost_steps, "step") + " since the last checkpoint");
  if (it.lost_gpu_hours) parts.push_back(fmt::format("{:.4g} GPU-hours", *it.lost_gpu_hours));
  return onpar::join(parts, "; ");
}

/// A staircase: each row of ranks stands one step to the right of those that it waits for.
report::Section waits_section(const std::vector<failure::Wait>& waits) {
  report::Table table{"lll", {"Ranks", "Stopped at", "Waiting for"}};
  report::BarChart chart{"waits away from the cause", {}, {{Paint::fail, "The cause"}, {Paint::comm, "Waiting"}}};
  for (const failure::Wait& wait : waits) {
    table.rows.push_back({wait.ranks, wait.at, wait.waits_for});
    const auto depth = static_cast<double>(wait.depth);
    chart.bars.push_back({shortened(wait.ranks, 24),
                          wait.waits_for.empty() ? "" : "for " + shortened(wait.waits_for, 16),
                          {{depth, depth + 1, wait.depth == 0 ? Paint::fail : Paint::comm, wait.at}}});
  }
  return {
      "Who waits for whom", {chart, table}, report::Detail::normal, "Each row waits for ranks in a row further left."};
}

report::Section campaign_section(const failure::Goodput& goodput) {
  constexpr size_t most_rows = 200;
  report::BarChart chart{"hours"};
  for (const failure::Attempt& attempt : goodput.attempts) {
    if (chart.bars.size() < most_rows) {
      chart.bars.push_back({fmt::format("steps {} to {}", attempt.first_step, attempt.last_step),
                            attempt.ended_by ? std::string(name_of(*attempt.ended_by)) : ""});
    }
    for (const failure::Stretch& stretch : attempt.stretches) {
      const auto [text, paint] = words_for(stretch.use);
      chart.bars.back().spans.push_back(
          {stretch.from_hours, stretch.to_hours, paint,
           fmt::format("{}: {}", text, hours_text(stretch.to_hours - stretch.from_hours))});
      if (std::ranges::count(chart.legend, paint, &report::Legend::value_type::first) == 0)
        chart.legend.emplace_back(paint, text);
    }
  }
  return {"The campaign",
          {chart},
          report::Detail::full,
          "One row for each start. Pauses and slow steps lie within the useful ones."};
}

}  // namespace

void add_failure(const failure::Failure& failure, report::Page& page) {
  if (failure.kind == failure::Kind::scheduler) return;
  const std::string who = failure::guilty_text(failure);
  const bool is_sure = failure.would_decide.empty();
  page.key_figures.push_back(
      {"First cause", std::string(name_of(failure.kind)), who.empty() || is_sure ? who : "among " + who});
  page.add({"",
            {report::Facts{{is_sure ? "Guilty" : "Suspects", who, report::Tone::bad},
                           {"To decide", failure.would_decide},
                           {"Began", failure.at},
                           {"Code", failure.code},
                           {"Error", failure.quote},
                           {"Lost", lost_text(failure)},
                           {"Action", action_text(failure)}},
             report::Code{failure.command}},
            report::Detail::summary});
  if (!failure.waits.empty()) page.add(waits_section(failure.waits));
}

void add_goodput(const failure::Goodput& goodput, std::string_view currency, report::Page& page) {
  page.key_figures.push_back({"Goodput", format_share(goodput.fraction), "of " + hours_text(goodput.wall_hours)});
  if (goodput.lost_gpu_hours) {
    page.key_figures.push_back(
        {"GPU-hours lost", format_rounded(*goodput.lost_gpu_hours),
         goodput.lost_cost ? "or " + in_currency(format_money(*goodput.lost_cost), currency) : ""});
  }
  report::Table table{"lrrrr", {"Wall time", "Hours", "Share", "GPU-hours", "Cost"}};
  table.rows.push_back({std::string(words_for(Use::useful).text),
                        fmt::format("{:.2f}", goodput.fraction * goodput.wall_hours), format_share(goodput.fraction),
                        "", ""});
  for (const failure::Loss& loss : goodput.losses) {
    table.rows.push_back({std::string(words_for(loss.cause).text), fmt::format("{:.2f}", loss.hours),
                          goodput.wall_hours > 0 ? format_share(loss.hours / goodput.wall_hours) : "",
                          loss.gpu_hours ? format_rounded(*loss.gpu_hours) : "",
                          loss.cost ? format_money(*loss.cost) : ""});
  }
  std::string checkpoints =
      goodput.checkpoint_every_hours ? fmt::format("Every {}.", hours_text(goodput.checkpoint_every_hours)) : "";
  if (goodput.best_checkpoint_every_hours)
    checkpoints +=
        fmt::format(" One every {} would lose least (modelled).", hours_text(goodput.best_checkpoint_every_hours));
  const std::string failures =
      goodput.hours_between_failures
          ? fmt::format("{}, one in {} of running.", goodput.interruptions, hours_text(goodput.hours_between_failures))
          : "";
  page.add({"",
            {table, report::Facts{{"Failures", failures}, {"Checkpoints", std::string(trim(checkpoints))}}},
            report::Detail::summary});
  page.add(campaign_section(goodput));
}

}  // namespace onpar::diagnose
