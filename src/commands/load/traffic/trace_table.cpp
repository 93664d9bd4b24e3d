#include <algorithm>
#include <array>

#include "base/cell_numbers.h"
#include "base/json.h"
#include "base/table.h"
#include "base/text.h"
#include "base/time_column.h"
#include "load/traffic/shape.h"
#include "load/traffic/trace_formats.h"

namespace onpar::load {
namespace {

constexpr int64_t most_title_lines = 20;

size_t column_of(const std::vector<std::string>& names, Field field) {
  const auto found = std::ranges::find(names, field, field_named);
  return found == names.end() ? npos : found - names.begin();
}

bool names_requests(const TableHeading& heading) {
  const std::vector<std::string>& names = heading.cells;
  if (heading.line > most_title_lines || contains(names.front(), "{")) return false;
  if (column_of(names, Field::input) != npos && column_of(names, Field::output) != npos) return true;
  if (heading.separator == ' ' || column_of(names, Field::prompt) == npos) return false;
  // A line of prose can hold the word "text" between two commas.
  const auto known = std::ranges::count_if(names, [](const auto& name) { return field_named(name) != Field::other; });
  const auto is_short = [&](const std::string& name) {
    return words(name).size() <= std::min<size_t>(names.size(), 2);
  };
  return known > 1 || (heading.line == 1 && std::ranges::all_of(names, is_short));
}

class RequestTable final : public TableReader {
 public:
  explicit RequestTable(size_t most) : most_(most) {}

  Result<Trace> finish() {
    const Result<bool> ended = end_table();
    if (trace_.entries.size() < most_) ONPAR_TRY(ended);
    const TimeUnit unit = trace_.input.kind == "burstgpt" ? TimeUnit::seconds
                          : trace_.input.kind == "azure"  ? TimeUnit::days_or_seconds
                                                          : TimeUnit::milliseconds;
    const std::vector<double> times = ONPAR_TRY(times_.milliseconds(unit));
    for (size_t at = 0; at < times.size(); ++at) trace_.entries[at].at_ms = times[at];
    if (empty_ > 0) trace_.input.note = counted(empty_, "failed request") + " of no tokens left out";
    if (has(Field::prompt) || !trace_.is_timed) unused_columns().tell(trace_.input);
    return std::move(trace_);
  }

 private:
  Fit try_heading(const TableHeading& heading) override {
    if (!names_requests(heading)) return Fit::not_this_way;
    names_ = heading.cells;
    for (size_t field = 0; field < columns_.size(); ++field)
      columns_[field] = column_of(names_, static_cast<Field>(field));
    trace_.is_timed = has(Field::time);
    const std::string input = has(Field::prompt) ? "" : lower_case(names_[column(Field::input)]);
    trace_.input.kind = input.empty()                ? "prompts"
                        : contains(input, "context") ? "azure"
                        : contains(input, "request") ? "burstgpt"
                                                     : "mooncake";
    return Fit::yes;
  }

  Result<void> take_row(const TableRow& row) override {
    if (trace_.entries.size() >= most_) return {};
    row_ = &row;
    if (has(Field::prompt) && cell(Field::prompt).empty() && !cell(Field::expected).empty()) ++trace_.input.skipped;
    const Result<void> added = is_footnote() ? Result<void>() : add_row();
    trace_.input.truncated = !added && !row.ended && !trace_.entries.empty();
    if (!added && !trace_.input.truncated) return error("line {}: {}", row.line, added.error().message);
    return {};
  }

  [[nodiscard]] bool holds_prose() const override { return has(Field::prompt); }
  [[nodiscard]] size_t column(Field field) const { return columns_[static_cast<size_t>(field)]; }
  [[nodiscard]] bool has(Field field) const { return column(field) != npos; }
  [[nodiscard]] std::string_view cell(Field field) const { return (*row_)[column(field)]; }

  [[nodiscard]] UnusedNames unused_columns() const {
    UnusedNames unused;
    for (size_t at = 0; at < names_.size(); ++at) {
      if (std::ranges::count(columns_, at) == 0 || at == column(Field::messages)) unused.add(names_[at]);
    }
    return unused;
  }

  /// Or a total.
  [[nodiscard]] bool is_footnote() const {
    if (has(Field::prompt)) return cell(Field::prompt).empty() || lower_case(cell(Field::prompt)) == "total";
    const auto has_digit = [](std::string_view text) { return std::ranges::any_of(text, is_digit); };
    if (lower_case(*std::ranges::find_if_not(row_->cells, &std::string::empty)).starts_with("total")) return true;
    if (has_digit(cell(Field::input)) || has_digit(cell(Field::output))) return false;
    return cell(Field::time).empty() || !is_digit(cell(Field::time).front());
  }

  [[nodiscard]] Result<int32_t> tokens(Field field) const {
    const std::optional<int64_t> count = cell_count(cell(field));
    if (count && *count <= most_tokens) return static_cast<int32_t>(*count);
    return error("{} is '{}', not a number of tokens up to {}", names_[column(field)], shortened(cell(field), 40),
                 format_count(most_tokens));
  }

  Result<void> read_prompt(TraceEntry& entry) const {
    for (const Field field : {Field::prompt, Field::expected}) ONPAR_TRY(require_utf8(cell(field)));
    OwnPrompt prompt{.json = json_string(cell(Field::prompt))};
    if (!cell(Field::cap).empty()) prompt.output_cap = ONPAR_TRY(tokens(Field::cap));
    if (!cell(Field::output).empty()) entry.output_tokens = ONPAR_TRY(tokens(Field::output));
    if (!cell(Field::expected).empty()) prompt.expected = {Expectation::Kind::text, std::string(cell(Field::expected))};
    if (!cell(Field::expected_json).empty()) {
      ONPAR_TRY(about("expected_json", parse_json(cell(Field::expected_json))));
      prompt.expected = {Expectation::Kind::json, std::string(cell(Field::expected_json))};
    }
    entry.prompt = std::make_shared<OwnPrompt>(std::move(prompt));
    return {};
  }

  Result<void> read_lengths(TraceEntry& entry) const {
    entry.input_tokens = ONPAR_TRY(tokens(Field::input));
    entry.output_tokens = ONPAR_TRY(tokens(Field::output));
    std::string ids(cell(Field::blocks));
    std::ranges::replace_if(ids, [](char byte) { return contains("[],;", {&byte, 1}); }, ' ');
    for (const std::string_view word : words(ids)) {
      const std::optional<int64_t> id = parse_integer(word);
      if (!id) return error("hash_ids is not a list of whole numbers");
      entry.blocks.push_back(*id);
    }
    return {};
  }

  Result<void> add_row() {
    if (row_->cells.size() > names_.size())
      return error("it has {} cells, and the header has {}", row_->cells.size(), names_.size());
    TraceEntry entry;
    ONPAR_TRY(has(Field::prompt) ? read_prompt(entry) : read_lengths(entry));
    if (!entry.prompt && (entry.input_tokens == 0 || entry.output_tokens == 0)) {
      ++empty_;
      return {};
    }
    if (trace_.is_timed) ONPAR_TRY(times_.add(cell(Field::time)));
    trace_.entries.push_back(std::move(entry));
    return {};
  }

  size_t most_;
  std::vector<std::string> names_;
  std::array<size_t, static_cast<size_t>(Field::other)> columns_{};
  const TableRow* row_ = nullptr;
  TimeColumn times_;
  int64_t empty_ = 0;
  Trace trace_;
};

}  // namespace

bool starts_table_trace(std::string_view head) {
  RequestTable table(0);
  MemorySource source{std::string(head)};
  return for_each_line(source, [&](const Line& line) { table.take(line); }) && table.end_table().value_or(true);
}

Result<Trace> read_table_trace(ByteSource& source, size_t most) {
  RequestTable table(most);
  ONPAR_TRY(for_each_line(source, [&](const Line& line) { table.take(line); }));
  return table.finish();
}

}  // namespace onpar::load
