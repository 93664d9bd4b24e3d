#include "tune/serve/view.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/text.h"
#include "base/units.h"
#include "hardware/collective.h"
#include "tune/explanations.h"
#include "tune/search_report.h"
#include "tune/subcommands.h"
#include "views/fabric_view.h"

namespace onpar::tune {
namespace {

using report::BarChart;
using report::Detail;
using report::Paint;
using report::Section;

/// "1.513 (1.379 to 1.659)", or nothing.
std::string speedup_text(const Speedup& gain) {
  if (!gain.speedup || !gain.low || !gain.high) return "";
  return fmt::format("{:.3f} ({:.3f} to {:.3f})", *gain.speedup, *gain.low, *gain.high);
}

/// With its communicator's shape, unless that has all the ranks of the tuning.
std::string collective_text(const CallShape& shape, const NcclFigures& nccl) {
  if (shape.ranks == 0 || shape.ranks == nccl.ranks) return shape.collective;
  return fmt::format("{}, {} on {}", shape.collective, counted(shape.ranks, "rank"), counted(shape.nodes, "node"));
}

std::string cell_label(const CellFigures& cell, const NcclFigures& nccl) {
  return fmt::format("{}, {}", collective_text(cell.shape, nccl), format_bytes(cell.bytes));
}

std::string settings_label(const Settings& settings) {
  return settings.empty() ? "Baseline" : join(texts_of(settings), " ");
}

void add_speedup(std::string label, const Speedup& gain, report::Page& page) {
  if (!gain.speedup) return;
  page.key_figures.push_back({std::move(label), format_number(gain.speedup) + "×",
                              gain.low ? format_number(gain.low) + " to " + format_number(gain.high) : ""});
}

void add_key_figures(const Figures& figures, const JobFigures& job, const NcclFigures& nccl, report::Page& page) {
  add_speedup("Speedup", figures.gain, page);
  const auto best = std::ranges::max_element(nccl.cells, {}, [](const CellFigures& cell) { return cell.gain.speedup; });
  if (best != nccl.cells.end()) add_speedup(cell_label(*best, nccl), best->gain, page);
  if (const std::optional<SearchFigures>& search = job.search; search && !search->output_check.empty()) {
    std::string how = search->tolerance > 0 ? fmt::format("the limit is {:.2g}", search->tolerance) : "exactly";
    if (search->tiers && search->tolerance > 0)
      how = fmt::format("they differ by {:.1g}; {}", search->tiers->difference, how);
    page.key_figures.push_back(
        {"Output compared", report::key_text(search->output_check), search->output_check == "unchecked" ? "" : how});
  }
  if (figures.trials.empty()) return;
  page.key_figures.push_back({"Trials", format_count(std::ssize(figures.trials)),
                              job.gpu_hours ? format_number(job.gpu_hours, "GPU-hours") : ""});
}

Section kept_section(const Report<Figures>& result, const SearchFigures& search, const NcclFigures& nccl) {
  report::Table kept{"ll", {"Setting", "Value"}};
  for (const auto& [name, value] : result.figures.kept) kept.rows.push_back({name, value});
  for (const RuleFigures& rule : nccl.rules) {
    kept.rows.push_back({fmt::format("{} from {} to {}", collective_text(rule.shape, nccl),
                                     format_bytes(rule.from_bytes), format_bytes(rule.to_bytes)),
                         fmt::format("{}, {:+.0f}%", rule.choice, 100 * (rule.speedup - 1))});
  }
  Section section{kept.rows.empty() ? "Notes" : "What was kept", {kept}, Detail::summary};
  const auto say = [&](std::string text) { section.blocks.emplace_back(report::Paragraph{std::move(text)}); };
  for (const std::string& note : result.figures.notes) {
    if (!note.starts_with("Kept ")) say(note);  // Release 0.1.0 also stored each kept variable as a note.
  }
  if (!kept.rows.empty() && !search.launcher.empty())
    say(fmt::format("To run the job with what was kept: {}", shell_word(search.launcher)));
  if (search.tiers && !search.tiers->edits.empty()) {
    std::vector<std::string> lines;
    for (const ScriptEdit& edit : search.tiers->edits) lines.push_back(edit.code);
    say("Or put this into the script:");
    section.blocks.emplace_back(report::Code{join(lines, "\n")});
  }
  for (const Finding& each : result.outcome.findings) {
    if (each.id == ids::kept.id && each.subject.starts_with("host."))
      say(fmt::format("{} has been put back. {}", each.subject, each.fix));
  }
  return section;
}

/// A gain is drawn as one only where its interval leaves no doubt.
void add_gain_bar(std::string label, const Speedup& speedup, BarChart& chart) {
  if (speedup_text(speedup).empty()) return;
  const auto percent = [](std::optional<double> ratio) { return 100 * (*ratio - 1); };
  const double gain = percent(speedup.speedup);
  const Paint paint = speedup.low > 1 ? Paint::gain : speedup.high < 1 ? Paint::loss : Paint::idle;
  chart.bars.push_back({std::move(label),
                        fmt::format("{:+.1f}%", gain),
                        {{std::min(gain, 0.0), std::max(gain, 0.0), paint, speedup_text(speedup)}},
                        std::minmax({percent(speedup.low), percent(speedup.high)})});
}

Section gains_section(const JobFigures& job, const NcclFigures& nccl) {
  BarChart chart{.unit = "% faster",
                 .legend = {{Paint::gain, "Faster"}, {Paint::loss, "Slower"}, {Paint::idle, "Inside the noise"}}};
  report::Table cells{"lrlrrl", {"Collective", "Size", "Winner", "Before", "After", "Speedup"}};
  for (const CellFigures& cell : nccl.cells) {
    add_gain_bar(cell_label(cell, nccl), cell.gain, chart);
    if (!cell.gain.speedup) continue;
    cells.rows.push_back({collective_text(cell.shape, nccl), format_bytes(cell.bytes), cell.winner,
                          format_duration(cell.default_us / 1e3), format_duration(cell.time_us / 1e3),
                          speedup_text(cell.gain)});
  }
  report::Table changes{"lllrrll", {"Change", "Tier", "Outcome", "Predicted", "Screened", "Confirmed", "Reason"}};
  const auto times = [](std::optional<double> ratio) { return ratio ? fmt::format("{:.2f}×", *ratio) : ""; };
  for (const ChangeFigures& change : job.changes) {
    add_gain_bar(change.id, change.gain, chart);
    changes.rows.push_back({change.id, change.tier ? std::string(name_of(*change.tier)) : "",
                            lower_case(report::key_text(name_of(change.outcome))), times(change.predicted),
                            times(change.screened), speedup_text(change.gain), change.reason});
  }
  return {job.dry_run ? "What would be tried" : "What each gained",
          {chart, cells, changes},
          Detail::normal,
          "Each on top of those before it. A confirmed speedup is from fresh runs, with its 95% interval."};
}

Section tiers_section(const SearchFigures& search) {
  if (!search.tiers) return {};
  const TiersFigures& all = *search.tiers;
  const auto memory = [](std::optional<int64_t> bytes) { return bytes ? format_gib(static_cast<double>(*bytes)) : ""; };
  BarChart chart{.unit = search.unit,
                 .legend = {{Paint::reference, "Baseline"}, {Paint::gain, "Kept"}, {Paint::ours, "Not kept"}}};
  report::Table table{"lrrrrll",
                      {"Tier", search.measure == "metric" ? "Metric" : "Step", "Speedup", "Losses differ",
                       "Peak memory", "Compiling", ""}};
  const auto add_bar = [&](std::optional<double> value, Paint paint) {
    const std::vector<std::string>& row = table.rows.back();
    if (value) chart.bars.emplace_back(report::Bar{row[0], row[1]}).stack(*value, paint, row[1]);
  };
  table.rows.push_back({"baseline", format_number(all.baseline, search.unit), "",
                        search.spread > 0 ? fmt::format("{:.1g}", search.spread) : "", memory(all.baseline_peak_bytes),
                        "", ""});
  add_bar(all.baseline, Paint::reference);
  for (size_t index = 0; index < all.tiers.size(); ++index) {
    const TierFigures& tier = all.tiers[index];
    const std::string name(name_of(tier.tier));
    if (tier.runs == 0 || (index > 0 && tier.settings == all.tiers[index - 1].settings)) {
      table.rows.push_back({name, "", "", "", "", "", "adds nothing"});
      continue;
    }
    const bool is_kept = tier.tier == all.kept_tier && !all.edits.empty();
    table.rows.push_back({name, format_number(tier.value, search.unit), format_number(tier.gain.speedup) + "×",
                          fmt::format("{:.1g}", tier.difference), memory(tier.peak_bytes),
                          tier.pays_after_steps ? fmt::format("{:.0f} s, won back in {}", tier.compile_s,
                                                              counted(*tier.pays_after_steps, "step"))
                                                : "",
                          is_kept ? "kept" : ""});
    add_bar(tier.value, is_kept ? Paint::gain : Paint::ours);
  }
  return {
      "Each tier", {chart, table}, Detail::summary, "On fresh runs. Each tier includes those above it in the table."};
}

Section split_section(const SearchFigures& search) {
  using diagnose::StepParts;
  if (!search.step_before) return {};
  BarChart chart{.unit = "ms a step", .bars = {{"Before"}, {"After"}}};
  report::Table table{"lrr", {"A step", "Before", "After"}};
  const std::array sides{*search.step_before, search.step_after.value_or(StepParts())};
  for (const auto& [name, part, paint] : {std::tuple{"Compute", &StepParts::compute_ms, Paint::compute},
                                          {"Exposed communication", &StepParts::exposed_comm_ms, Paint::comm},
                                          {"Exposed transfer", &StepParts::exposed_transfer_ms, Paint::transfer},
                                          {"Idle", &StepParts::idle_ms, Paint::idle}}) {
    chart.legend.emplace_back(paint, name);
    table.rows.push_back({name, format_duration(sides[0].*part), format_duration(sides[1].*part)});
    for (size_t side = 0; side < sides.size(); ++side) {
      report::Bar& bar = chart.bars[side];
      bar.stack((sides[side].*part).value_or(0), paint, fmt::format("{}: {}", name, table.rows.back()[side + 1]));
      if (!bar.spans.empty()) bar.value = format_duration(bar.spans.back().to);
    }
  }
  if (!search.step_after) chart.bars.pop_back();
  return {"Where the step goes", {chart, table}};
}

/// The cells' times as the runs that diagnose and bench give, for their chart of bandwidth by size.
fabric::Figures as_runs(const NcclFigures& nccl, double CellFigures::* time_us, std::string_view source) {
  std::map<std::pair<std::string, int>, fabric::RunFigures> runs;
  for (const CellFigures& cell : nccl.cells) {
    if (cell.*time_us <= 0 || cell.shape.ranks <= 0) continue;
    fabric::RunFigures& run = runs[{cell.shape.collective, cell.shape.ranks}];
    run.collective = hardware::collective_named(cell.shape.collective);
    run.ranks = cell.shape.ranks;
    run.source = source;
    auto& row = run.rows.emplace_back();
    row.bytes = cell.bytes;
    row.timing.time_us = cell.*time_us;
    row.timing.busbw_gbs =
        bus_factor(run.collective, run.ranks) * static_cast<double>(cell.bytes) / cell.*time_us / 1e3;
    row.timing.wrong = 0;  // Wrong data leaves no cells.
  }
  fabric::Figures side;
  for (auto& [shape, run] : runs) side.collectives.push_back(std::move(run));
  return side;
}

Section trials_section(const Figures& figures, const std::string& unit) {
  BarChart chart{
      .unit = unit,
      .legend = {{Paint::reference, "Baseline"}, {Paint::gain, "What was kept"}, {Paint::ours, "Anything else"}},
      .is_upright = true};
  report::Table all{"rllll", {"Trial", "Phase", "Settings", "Gave", "Reason"}};
  for (const TrialFigures& trial : figures.trials) {
    const std::optional<double> value = trial.job ? trial.job->value : std::nullopt;
    const std::string gave =
        trial.nccl ? counted(std::ssize(trial.nccl->measured), "time") : format_number(value, unit);
    all.rows.push_back({format_count(trial.number), trial.phase, settings_label(trial.settings), gave, trial.reason});
    if (!value) continue;
    const Paint paint = trial.settings.empty()           ? Paint::reference
                        : trial.settings == figures.kept ? Paint::gain
                                                         : Paint::ours;
    chart.bars.emplace_back(report::Bar{all.rows.back()[0], gave}).stack(*value, paint, settings_label(trial.settings));
  }
  return {"Every trial", {chart, all}, Detail::full};
}

}  // namespace

void view(const Report<Figures>& result, report::Page& page) {
  const Figures& figures = result.figures;
  const JobFigures job = figures.job.value_or(JobFigures());
  const NcclFigures nccl = figures.nccl.value_or(NcclFigures());
  const SearchFigures search = job.search.value_or(SearchFigures());
  if (figures.envelope) add_envelope_tiles(*figures.envelope, page);
  add_key_figures(figures, job, nccl, page);
  page.add({"", {report::open_findings(result.outcome)}});
  page.add(tiers_section(search));
  page.add(gains_section(job, nccl));
  page.add(split_section(search));
  page.add(figures.envelope ? envelope_section(figures, search) : kept_section(result, search, nccl));
  page.add(
      views::bandwidth_by_size(as_runs(nccl, &CellFigures::default_us, "Before"), {},
                               figures.gain.low ? as_runs(nccl, &CellFigures::time_us, "Tuned") : fabric::Figures()));
  page.add(trials_section(figures, search.unit));
}

}  // namespace onpar::tune
