#include "report/html/parts.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"

namespace onpar::report::html {
namespace {

constexpr size_t longest_cell = 600;

Markup cell(Name name, char alignment, const std::string& text) {
  if (alignment == 's') return element(name, badge(text));
  if (alignment == 'r') return styled(name, "number", shortened(text, longest_cell));
  constexpr size_t longest_unwrapped = 24;
  return text.size() > longest_unwrapped ? styled(name, "prose", shortened(text, longest_cell)) : element(name, text);
}

}  // namespace

Markup section(std::string_view title, std::string_view lead, const Markup& content) {
  if (content.empty()) return {};
  return element("section", element("h2", title) + (lead.empty() ? Markup() : styled("p", "lead", lead)) + content);
}

Markup folded(std::string_view label, const Markup& content) {
  return content.empty() ? Markup() : styled("details", "fold", element("summary", label) + content);
}

Markup badge(std::string_view status) {
  if (status == "pass") return styled("span", "badge pass", "✓ Pass");
  if (status == "fail") return styled("span", "badge fail", "✕ Fail");
  if (status == "warn") return styled("span", "badge warn", "▲ Warn");
  if (status == "not_applicable") return styled("span", "badge absent", "– N/A");
  return styled("span", "badge unknown", "? Unknown");
}

Markup note(std::string_view text) { return styled("p", "note", text); }

Markup table(const Table& content, size_t most_rows) {
  if (content.rows.empty()) return {};
  Markup heading;
  for (size_t column = 0; column < content.heading.size(); ++column) {
    heading += cell("th", content.alignment[column] == 'r' ? 'r' : 'l', content.heading[column]);
  }
  const size_t shown = std::min(content.rows.size(), most_rows);
  Markup body;
  for (const std::vector<std::string>& row : std::span(content.rows).first(shown)) {
    Markup cells;
    for (size_t column = 0; column < row.size(); ++column) cells += cell("td", content.alignment[column], row[column]);
    body += element("tr", cells);
  }
  Markup whole = element("div", {{"class", "scroll"}, {"tabindex", "0"}},
                         element("table", element("thead", element("tr", heading)) + element("tbody", body)));
  if (const auto left_out = static_cast<int64_t>(content.rows.size() - shown); left_out > 0) {
    whole += note(counted(left_out, "more row") + " in the result file.");
  }
  return whole;
}

Markup definitions(std::span<const certificate::Term> terms) {
  Markup items;
  for (const certificate::Term& term : terms) {
    items += element("dt", shortened(term.label, 80)) + element("dd", shortened(term.text, 2000));
  }
  return items.empty() ? items : element("dl", items);
}

}  // namespace onpar::report::html
