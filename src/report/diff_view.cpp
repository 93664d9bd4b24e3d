#include "report/diff_view.h"

#include <algorithm>
#include <cmath>

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "report/wording.h"

namespace onpar::report {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::string cell(const Json& change, std::string_view key) { return shortened(value_text(member(change, key)), 32); }

std::string status_text(const Json& change, const std::string& side) {
  const std::optional<double> ms = number_at(member(change, side + "_cost"), "ms_per_step");
  const std::optional<double> percent = number_at(member(change, side + "_cost"), "percent");
  if (ms) return fmt::format("{}, {}", cell(change, side), duration_text(ms));
  return percent ? fmt::format("{}, {:g}%", cell(change, side), *percent) : cell(change, side);
}

Rows figure_rows(std::string heading, const Json& changes, size_t most) {
  std::vector<const Json*> order;
  for (const Json& change : changes) order.push_back(&change);
  if (order.size() > most) {
    std::ranges::stable_sort(order, std::greater(), [](const Json* change) {
      const std::string path = text_at(*change, "path");
      const bool is_headline = !contains(path, "[") || member(*change, "within_noise") == false;
      const double size =
          member(*change, "within_noise") == true ? 0 : std::abs(number_at(*change, "percent").value_or(10));
      return std::pair(is_headline, size);
    });
    order.resize(most);
  }
  Rows rows{{std::move(heading), "Old", "New", "", ""}};
  for (const Json* change : order) {
    const std::optional<double> percent = number_at(*change, "percent");
    rows.push_back({shortened(text_at(*change, "path"), 64), cell(*change, "old"), cell(*change, "new"),
                    percent ? fmt::format("{:+.1f}%", *percent) : "",
                    member(*change, "within_noise") == true ? "within the noise" : ""});
  }
  return rows;
}

}  // namespace

std::string diff_text(const Json& document, TerminalStyle style, size_t most_figures) {
  const Json& diff = member(document, "diff");
  Page page(style);
  page.paragraph(text_at(document, "summary"), 0, Tone::strong);
  page.labelled("Old: ", Tone::faint, text_at(member(diff, "old"), "summary"));
  page.labelled("New: ", Tone::faint, text_at(member(diff, "new"), "summary"));
  const auto table = [&](std::string_view alignment, const Rows& rows) {
    page.gap();
    if (rows.size() > 1) page.table(alignment, rows);
  };
  table("lllrl", figure_rows("Environment", array_at(diff, "environment"), SIZE_MAX));

  Rows winners{{"Collective", "Size", "Old winner", "New winner"}};
  for (const Json& change : array_at(diff, "winners"))
    winners.push_back({text_at(change, "collective"), format_bytes(count_at(change, "bytes")), cell(change, "old"),
                       cell(change, "new")});
  table("lrll", winners);

  Rows findings{{"Finding", "Subject", "Old", "New"}};
  for (const Json& change : array_at(diff, "findings"))
    findings.push_back(
        {text_at(change, "id"), text_at(change, "subject"), status_text(change, "old"), status_text(change, "new")});
  table("llll", findings);

  const Json& figures = array_at(diff, "figures");
  table("lrrrl", figure_rows("Figure", figures, most_figures));
  if (figures.size() > most_figures)
    page.paragraph(fmt::format("--all shows {} more.", figures.size() - most_figures), 0, Tone::faint);
  for (const Json& input : array_at(document, "inputs")) {
    if (const std::string note = text_at(input, "note"); !note.empty())
      page.paragraph(fmt::format("{}: {}.", text_at(input, "name"), note));
  }
  return page.text();
}

}  // namespace onpar::report
