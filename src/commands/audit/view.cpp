#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "audit/command.h"
#include "base/text.h"
#include "base/units.h"
#include "views/node_changes.h"

namespace onpar::audit {
namespace {

using node::LayerCounts;
using node::NodeFigures;
using report::Paint;
using report::Section;
using report::Table;

struct Standing {
  std::string_view word;
  Paint paint;
  int64_t LayerCounts::* count;
  std::vector<std::string> NodeFigures::* ids;  ///< Null for the checks that passed, which a node does not list.
};

constexpr std::array standings{Standing{"failed", Paint::fail, &LayerCounts::fail, &NodeFigures::fail},
                               Standing{"warned", Paint::warn, &LayerCounts::warn, &NodeFigures::warn},
                               Standing{"unknown", Paint::unknown, &LayerCounts::unknown, &NodeFigures::unknown},
                               Standing{"passed", Paint::pass, &LayerCounts::pass, nullptr}};

void add_key_figures(const node::Figures& figures, report::Page& page) {
  const std::vector<NodeFigures>& nodes = figures.nodes;
  if (nodes.size() > 1) {
    const auto failing = std::ranges::count_if(nodes, [](const NodeFigures& each) { return !each.fail.empty(); });
    page.key_figures.push_back({"Nodes failing", format_count(failing), "of " + format_count(std::ssize(nodes))});
  }
  for (const Standing& standing : standings) {
    double count = 0;
    for (const LayerCounts& layer : figures.layers) count += static_cast<double>(layer.*standing.count);
    const bool is_unknown = standing.paint == Paint::unknown;
    page.key_figures.push_back({is_unknown ? "Not checked" : fmt::format("Checks {}", standing.word),
                                format_number(count), is_unknown && count > 0 ? "not counted as passed" : ""});
  }
}

/// Those that hold up the verdict in full, and with `lists_all` every other in a line.
Section findings_section(const AuditReport& result, bool lists_all) {
  constexpr size_t most_evidence = 4;
  report::FindingList pressing;
  report::Facts others;
  for (const Finding& finding : result.outcome.findings) {
    const bool is_needed = finding.id == "node.responsive" || std::ranges::count(result.figures.unmet, finding.id) > 0;
    if (finding.status <= Status::warn || finding.unmet || (finding.status == Status::unknown && is_needed)) {
      std::vector<Evidence>& evidence = pressing.findings.emplace_back(finding).evidence;
      if (!lists_all && !finding.id.starts_with("parity.")) evidence.resize(std::min(evidence.size(), most_evidence));
    } else if (lists_all) {
      others.push_back(
          {fmt::format("{:<8} {}", finding.status == Status::not_applicable ? "n/a" : name_of(finding.status),
                       finding.id),
           fmt::format("{}{} {}", finding.subject.empty() ? "" : "(" + finding.subject + ") ", finding.summary,
                       finding.fix),
           report::tone_of(finding.status)});
    }
  }
  return {"", {std::move(pressing), std::move(others)}};
}

Section drain_section(const node::Figures& figures) {
  std::string slurm;
  std::string kubernetes;
  report::Facts unnamed;
  for (const node::NodeToDrain& each : figures.drain) {
    if (each.slurm.empty()) unnamed.push_back({each.node, listed(each.checks) + ". The evidence names no host."});
    if (!each.slurm.empty()) slurm += printable(each.slurm) + '\n';
    if (!each.kubernetes.empty()) kubernetes += printable(each.kubernetes) + '\n';
  }
  // The findings say it all, where there is one node and no command.
  if (figures.nodes.size() == 1 && slurm.empty()) return {};
  Section section{"Nodes to drain", {std::move(unnamed)}};
  if (slurm.empty()) return section;
  section.blocks.insert(section.blocks.end(),
                        {report::Paragraph{"To review, and then run; onpar has run none of them. Under Slurm:"},
                         report::Code{slurm}, report::Paragraph{"Under Kubernetes:"}, report::Code{kubernetes}});
  return section;
}

Section counts_section(const node::Figures& figures) {
  Table counts{"lrrrrr", {"Layer", "Fail", "Warn", "Unknown", "Pass", "N/A"}};
  for (const LayerCounts& layer : figures.layers) {
    std::vector<std::string>& row = counts.rows.emplace_back(1, layer.name);
    for (const int64_t count : {layer.fail, layer.warn, layer.unknown, layer.pass, layer.not_applicable})
      row.push_back(count == 0 ? "-" : format_count(count));
  }
  Section section{"", {std::move(counts)}};
  if (figures.nodes.size() == 1) {
    const NodeFigures& only = figures.nodes[0];
    std::vector<std::string> parts{only.platform};
    if (only.gpus) parts.push_back(counted(*only.gpus, "GPU"));
    if (only.cpus) parts.push_back(counted(*only.cpus, "CPU"));
    section.blocks.emplace_back(
        report::Paragraph{fmt::format("Judged as: {}.", join(parts, ", ")), report::Tone::faint});
  }
  if (const std::set<std::string>& more = figures.root_would_add; !more.empty()) {
    section.blocks.emplace_back(report::Paragraph{fmt::format("Root would add {}.", listed({more.begin(), more.end()})),
                                                  report::Tone::doubtful});
  }
  return section;
}

report::BarChart by_layer(const std::vector<LayerCounts>& layers) {
  report::BarChart chart{.unit = "checks"};
  for (const Standing& standing : standings) chart.legend.emplace_back(standing.paint, report::key_text(standing.word));
  for (const LayerCounts& layer : layers) {
    report::Bar& bar = chart.bars.emplace_back(report::Bar{report::key_text(layer.name)});
    std::vector<std::string> parts;
    for (const Standing& standing : standings) {
      const auto count = static_cast<double>(layer.*standing.count);
      if (count > 0) bar.stack(count, standing.paint, parts.emplace_back(format_number(count, standing.word)));
    }
    bar.value = parts.empty() ? "none applies" : join(parts, ", ");
  }
  return chart;
}

/// A row for each check that fails or warns somewhere, or that only some nodes could make.
report::HeatMap by_node(const std::vector<NodeFigures>& nodes) {
  report::HeatMap map{.background = Paint::level_0,
                      .legend = {{Paint::fail, "Failed"},
                                 {Paint::warn, "Warned"},
                                 {Paint::unknown, "Unknown"},
                                 {Paint::level_0, "Passed, or does not apply"}}};
  const bool is_small = nodes.size() <= report::most_titled_cells;
  for (const NodeFigures& each : nodes) map.columns.push_back(each.name);
  std::map<std::string, size_t> row_of;
  for (const Standing& standing : std::span(standings).first(3)) {
    std::map<std::string, std::vector<size_t>> columns_of;
    for (size_t column = 0; column < nodes.size(); ++column) {
      for (const std::string& id : nodes[column].*standing.ids) columns_of[id].push_back(column);
    }
    for (const auto& [id, columns] : columns_of) {
      if (standing.paint == Paint::unknown && columns.size() == nodes.size()) continue;
      const auto [row, is_new] = row_of.try_emplace(id, map.rows.size());
      if (is_new) map.rows.push_back(id);
      for (const size_t column : columns) {
        map.cells.push_back({row->second, column, standing.paint,
                             is_small ? fmt::format("{} on {}: {}", id, map.columns[column], standing.word) : ""});
      }
    }
  }
  return map;
}

report::Block node_table(const std::vector<NodeFigures>& nodes, bool alarmed) {
  constexpr size_t most_unfolded = 12;
  const auto ids_text = [](const std::vector<std::string>& ids) {
    return ids.empty() ? std::string(no_figure) : listed(ids, 24);
  };
  Table table{"lllll", {"Node", "Platform", "Failed", "Warned", "Unknown"}};
  for (const NodeFigures& each : nodes) {
    if ((each.fail.empty() && each.warn.empty()) == alarmed) continue;
    table.rows.push_back(
        {each.name, each.platform, ids_text(each.fail), ids_text(each.warn), std::to_string(each.unknown.size())});
  }
  std::ranges::stable_partition(table.rows, [](const std::vector<std::string>& row) { return row[2] != no_figure; });
  if ((alarmed && table.rows.size() <= most_unfolded) || nodes.size() == 1) return table;
  return Section{.title = fmt::format("{} with {}", counted(std::ssize(table.rows), "node"),
                                      alarmed ? "a failure or a warning" : "no failure or warning"),
                 .blocks = {std::move(table)},
                 .is_folded = true};
}

}  // namespace

void view(const AuditReport& result, report::Page& page) {
  const node::Figures& figures = result.figures;
  add_key_figures(figures, page);
  page.add(findings_section(result, false));
  page.add(drain_section(figures));
  page.add({"Changes over time", {views::node_changes_table(figures.changes)}, report::Detail::full});
  if (page.has_charts) {
    const bool is_fleet = figures.nodes.size() > 1;
    page.add({"Checks by layer",
              {by_layer(figures.layers)},
              report::Detail::full,
              is_fleet ? "Each check counts once, with its worst status on any node." : ""});
    page.add({is_fleet ? "Checks by node" : "The node",
              {is_fleet ? by_node(figures.nodes) : report::HeatMap(), node_table(figures.nodes, true),
               node_table(figures.nodes, false)},
              report::Detail::full,
              is_fleet ? "Checks that passed everywhere, or that no node could make, have no row." : ""});
  }
  page.add(counts_section(figures));
  if (page.has_charts) return;  // HTML lists every check anyway.
  page.sections.back().blocks.emplace_back(
      report::Paragraph{"--all lists every check, and says what each unchecked one needs.", report::Tone::faint});
}

void full_view(const AuditReport& result, report::Page& page) {
  page.add(findings_section(result, true));
  page.add(drain_section(result.figures));
  page.add({"Changes over time", {views::node_changes_table(result.figures.changes)}});
  page.add(counts_section(result.figures));
}

}  // namespace onpar::audit
