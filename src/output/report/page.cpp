#include "report/page.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "base/units.h"
#include "report/block_content.h"

namespace onpar::report {
namespace {

constexpr auto acronyms = std::to_array<std::string_view>(
    {"CPU", "CPUs", "CUDA", "E2E", "GPU", "GPUs", "ITL", "KV", "MFU", "NCCL", "NICs", "TPOT", "TTFT"});

Table without_empty_columns(Table table) {
  table.heading.resize(table.alignment.size());
  for (std::vector<std::string>& row : table.rows) row.resize(table.alignment.size());
  for (auto column = std::ssize(table.alignment) - 1; column >= 0; --column) {
    if (!std::ranges::all_of(table.rows, [&](const auto& row) { return row[column].empty(); })) continue;
    for (std::vector<std::string>& row : table.rows) row.erase(row.begin() + column);
    table.heading.erase(table.heading.begin() + column);
    table.alignment.erase(column, 1);
  }
  return table;
}

Facts without_empty_texts(Facts facts) {
  std::erase_if(facts, [](const Fact& fact) { return fact.text.empty(); });
  return facts;
}

}  // namespace

Block::Block(Paragraph content) : content_(new Content{std::move(content)}) {}
Block::Block(Code content) : content_(new Content{std::move(content)}) {}
Block::Block(Facts content) : content_(new Content{without_empty_texts(std::move(content))}) {}
Block::Block(Table content) : content_(new Content{without_empty_columns(std::move(content))}) {}
Block::Block(FindingList content) : content_(new Content{std::move(content)}) {}
Block::Block(BarChart content) : content_(new Content{std::move(content)}) {}
Block::Block(LineChart content) : content_(new Content{std::move(content)}) {}
Block::Block(Roofline content) : content_(new Content{std::move(content)}) {}
Block::Block(HeatMap content) : content_(new Content{std::move(content)}) {}
Block::Block(Timeline content) : content_(new Content{std::move(content)}) {}
Block::Block(Section content) : content_(new Content{std::move(content)}) {}

void Bar::stack(double amount, Paint paint, std::string title) {
  const double from = spans.empty() ? 0 : spans.back().to;
  if (amount > 0) spans.push_back({from, from + amount, paint, std::move(title)});
}

Tone tone_of(Status status) {
  constexpr std::array tones{Tone::bad, Tone::doubtful, Tone::doubtful, Tone::good, Tone::faint};
  return tones[static_cast<size_t>(status)];
}

FindingList open_findings(const Outcome& outcome) {
  FindingList open;
  std::ranges::copy_if(outcome.findings, std::back_inserter(open.findings),
                       [](const Finding& finding) { return finding.status <= Status::unknown; });
  return open;
}

std::string key_text(std::string_view key) {
  std::vector<std::string> parts;
  for (const std::string_view word : split(key, '_')) {
    const auto* const known = std::ranges::find(acronyms, word, lower_case);
    parts.emplace_back(known != acronyms.end() ? *known : word);
  }
  const std::string text = join(parts, " ");
  return text.empty() ? text : upper_case(text.substr(0, 1)) + text.substr(1);
}

std::string cost_text(const Finding& finding) {
  if (!finding.cost) return "";
  const bool is_measured = finding.cost->basis == Cost::Basis::measured;
  const std::string basis = is_measured ? "" : fmt::format(" ({})", name_of(finding.cost->basis));
  if (finding.cost->ms_per_step) return format_duration(*finding.cost->ms_per_step) + " a step" + basis;
  if (!finding.cost->percent) return "";
  const double share = *finding.cost->percent / 100;
  return basis.empty() ? format_share(share) : format_percent(share) + basis;
}

void add_currency(const Outcome& outcome, Page& page) {
  if (outcome.currency.empty()) return;
  for (KeyFigure& tile : page.key_figures) {
    if (tile.is_money) tile.value = in_currency(tile.value, outcome.currency);
  }
  page.add({"", {Paragraph{fmt::format("All money is in {}.", outcome.currency), Tone::faint}}, Detail::summary});
}

std::string_view headline_verdict(const Outcome& outcome) {
  return outcome.verdict == Verdict::pass && !outcome.has_bar ? "done" : name_of(outcome.verdict);
}

std::string caveats_of(const Input& input) {
  std::vector<std::string> caveats;
  if (input.truncated) caveats.emplace_back("cut short, and read as far as it goes");
  if (input.skipped > 0) caveats.push_back(counted(input.skipped, "unreadable record") + " skipped");
  if (!input.note.empty()) caveats.push_back(input.note);
  return join(caveats, "; ");
}

std::string upper_case(std::string_view text) {
  std::string upper(text);
  for (char& letter : upper) letter = letter >= 'a' && letter <= 'z' ? static_cast<char>(letter - 'a' + 'A') : letter;
  return upper;
}

std::string rows_left_out(const Table& table, size_t shown) {
  if (table.rows.size() <= shown) return "";
  return fmt::format("And {} more, which --json lists.", format_count(static_cast<int64_t>(table.rows.size() - shown)));
}

}  // namespace onpar::report
