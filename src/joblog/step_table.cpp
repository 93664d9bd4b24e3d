#include "joblog/step_table.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/table.h"
#include "base/units.h"
#include "joblog/notes.h"

namespace onpar::joblog {
namespace {

using Layout = StepTable::Layout;
using Figure = Layout::Figure;

/// The heading and the first rows must be among this many lines that hold any text.
constexpr size_t opening_lines = 40;
constexpr size_t longest_opening_line = 16 * kib;
constexpr size_t longest_heading = 120;

/// Stands for a table of one column, whose cells may hold commas and blanks.
constexpr char no_separator = '\n';

bool is_one_of(std::string_view word, std::string_view choices) {
  for (size_t at = choices.find(word); at != std::string_view::npos; at = choices.find(word, at + 1)) {
    const size_t end = at + word.size();
    if ((at == 0 || choices[at - 1] == ' ') && (end == choices.size() || choices[end] == ' ')) return true;
  }
  return false;
}

/// The words of a heading in lower case: "StepTime (ms)" has three, and a slash reads as "per".
class Heading {
 public:
  explicit Heading(std::string_view text) {
    // Weights & Biases puts the name of the run first.
    if (const size_t dash = text.rfind(" - "); dash != std::string_view::npos && text.size() - dash > 10)
      text.remove_prefix(dash + 3);
    std::string spaced;
    char last = ' ';
    for (const char byte : text.substr(0, longest_heading)) {
      if (last >= 'a' && last <= 'z' && byte >= 'A' && byte <= 'Z') spaced += ' ';
      const bool is_micro = byte == '\xB5' || byte == '\xBC';  // The last byte of either way to write it.
      spaced += byte == '/' ? " per " : is_micro ? "u" : std::string(1, is_word_byte(byte) && byte != '_' ? byte : ' ');
      last = byte;
    }
    for (const std::string_view word : words(spaced)) words_.push_back(lower_case(word));
  }

  [[nodiscard]] bool has(std::string_view choices) const {
    return std::ranges::any_of(words_, [&](const std::string& word) { return is_one_of(word, choices); });
  }

  [[nodiscard]] bool has_only(std::string_view choices) const {
    return std::ranges::all_of(words_, [&](const std::string& word) { return is_one_of(word, choices); });
  }

  [[nodiscard]] bool is_per_second() const {
    const auto per_second = [](const std::string& first, const std::string& second) {
      return first == "per" && is_one_of(second, "s sec second");
    };
    return std::ranges::adjacent_find(words_, per_second) != words_.end();
  }

  [[nodiscard]] std::optional<double> ms_per_unit() const {
    if (has("ms msec msecs millis millisecond milliseconds")) return 1;
    if (has("us usec usecs micros microsecond microseconds")) return 1e-3;
    if (has("ns nsec nanosecond nanoseconds")) return 1e-6;
    if (has("s sec secs second seconds")) return 1000;
    return has("minute minutes") ? std::optional(60'000.0) : std::nullopt;
  }

  [[nodiscard]] std::string text() const { return join(words_, " "); }

 private:
  std::vector<std::string> words_;
};

bool numbers_steps(const Heading& heading) {
  return heading.has("step iter iteration") &&
         heading.has_only("step iter iteration global train trainer training per number num no nr id index idx");
}

/// What a column could give. The order is that of preference.
std::optional<Figure> figure_under(const Heading& heading) {
  if (heading.has("min max std data load loading loader forward fwd backward bwd optimizer opt comm eval val "
                  "validation checkpoint save wait eta remaining")) {
    return std::nullopt;
  }
  const bool says_time = heading.has("time times timing duration latency elapsed dt steptime walltime runtime");
  if (!says_time && (heading.is_per_second() || heading.has("throughput tps"))) {
    return heading.has("tokens tok samples images img sequences steps it throughput tps") ? std::optional(Figure::rate)
                                                                                          : std::nullopt;
  }
  if (heading.has("timestamp cumulative")) return Figure::clock;
  if (!says_time && !heading.ms_per_unit()) return std::nullopt;
  if (heading.has("step steps steptime iter iteration it batch")) return Figure::time;
  const bool is_plain = heading.has_only(
      "time times timing duration latency elapsed dt walltime runtime wall clock total relative train in per "
      "ms msec millis milliseconds us usec microseconds ns nanoseconds s sec secs seconds minutes");
  return is_plain ? std::optional(Figure::time_or_clock) : std::nullopt;
}

std::vector<std::string> cells_of(std::string_view text, char separator) {
  std::vector<std::string> cells = table_cells(text, separator);
  while (cells.size() > 1 && cells.back().empty()) cells.pop_back();
  return cells;
}

std::optional<Layout> layout_of(std::string_view text, char separator) {
  if (text.starts_with('#')) text.remove_prefix(1);  // As NumPy writes a heading.
  const std::vector<std::string> cells = cells_of(text, separator);
  Layout layout{.separator = separator, .width = cells.size()};
  std::optional<Figure> best;
  for (size_t column = 0; column < cells.size(); ++column) {
    const Heading heading(cells[column]);
    if (heading.has("busbw algbw bandwidth gbps")) return std::nullopt;
    if (!layout.step && numbers_steps(heading)) layout.step = column;
    if (!layout.loss && heading.has("loss") && heading.has_only("loss train training lm per")) layout.loss = column;
    if (heading.has("rank") && heading.has_only("rank global")) layout.rank = column;
    const std::optional<Figure> figure = figure_under(heading);
    if (!figure || (best && figure > best)) continue;
    // A heading with no unit yields to one that has it.
    const bool ties = figure == best && heading.ms_per_unit().has_value() == layout.ms_per_unit.has_value();
    if (ties && figure != Figure::rate) layout.rival = cells[column];
    if (figure == best && (ties || layout.ms_per_unit)) continue;
    best = figure;
    layout.column = column;
    layout.figure = *figure;
    layout.heading = cells[column];
    layout.ms_per_unit = heading.ms_per_unit();
    layout.rival.clear();
  }
  // A lone column of "seconds" can be nothing else. Among others, it needs step numbers beside it.
  const bool stands_alone = cells.size() == 1 && best == Figure::time_or_clock && layout.ms_per_unit;
  if (!best || (best != Figure::time && !layout.step && !stands_alone)) return std::nullopt;
  return layout;
}

bool is_numeric(const std::string& cell) {
  const Result<std::vector<std::optional<double>>> numbers = column_numbers({cell});
  return !numbers || numbers->front() || parse_duration_ms(cell);
}

/// Whether the rows bear out a heading. Prose and titles can have the right words too.
bool fits(const Layout& layout, std::span<const std::pair<std::string, int64_t>> rows) {
  if (rows.empty() || layout_of(rows.front().first, layout.separator)) return false;
  return std::ranges::any_of(rows.first(std::min<size_t>(rows.size(), 5)), [&](const auto& row) {
    const std::vector<std::string> cells = cells_of(row.first, layout.separator);
    if (layout.separator == ' ' && cells.size() != layout.width) return false;
    return layout.column < cells.size() && is_numeric(cells[layout.column]);
  });
}

std::optional<int64_t> step_number(std::string cell, char separator) {
  // Only a table with decimal commas, and so with semicolons, groups thousands with a point.
  const bool points_group = separator == ';' && cell.size() > 4 && cell[cell.size() - 4] == '.';
  std::erase_if(cell, [&](char byte) {
    return byte == ' ' || byte == '\'' || (byte & 0x80) != 0 || (points_group && byte == '.');
  });
  const std::optional<int64_t> number = count_of(cell);
  std::ranges::replace(cell, ',', '.');
  return number ? number : count_of(cell);
}

/// Whether a column that is called only "time" tells when each step ended, and not how long it took.
bool counts_up(const std::vector<Sighting>& rows) {
  const auto stalls = [](const Sighting& first, const Sighting& second) { return second.ms <= first.ms; };
  if (rows.size() < 3 || std::ranges::adjacent_find(rows, stalls) != rows.end()) return false;
  return rows.size() >= 10 || *rows.back().ms > 1.5 * *rows.front().ms || *rows.front().ms > 1e12;
}

void turn_into_stamps(std::vector<Sighting>& rows) {
  const bool whole_seconds = std::ranges::all_of(
      rows, [](const Sighting& row) { return count_of(std::to_string(*row.ms / 1000)).has_value(); });
  for (Sighting& row : rows) {
    row.stamp = Stamp{*row.ms, whole_seconds ? 1000 : 1e-3};
    row.ms.reset();
  }
}

/// Undoes a spreadsheet's sorting. Where a number comes twice, the order tells of a restart and must stay.
void sort_if_distinct(std::vector<Sighting>& rows) {
  std::vector<Sighting> sorted = rows;
  std::ranges::stable_sort(sorted, {}, &Sighting::number);
  if (std::ranges::adjacent_find(sorted, {}, &Sighting::number) == sorted.end()) rows = std::move(sorted);
}

}  // namespace

void StepTable::keep(const Line& line) {
  if (std::ranges::none_of(line.text, is_word_byte)) return;
  ended_ = line.ended;
  if (layout_) return add_row(line.text, line.number);
  opening_.emplace_back(line.text.substr(0, longest_opening_line), line.number);
  if (opening_.size() == opening_lines) find_heading();
}

void StepTable::find_heading() {
  const std::string separators = std::string(table_separators) + no_separator;
  for (size_t index = 0; index < opening_.size() && !layout_; ++index) {
    const std::string& text = opening_[index].first;
    const auto rows = std::span(std::as_const(opening_)).subspan(index + 1);
    for (const char separator : separators) {
      if (separator != no_separator && text.find(separator) == std::string::npos) continue;
      std::optional<Layout> layout = layout_of(text, separator);
      const bool fitting = layout && fits(*layout, rows);
      // Blanks also part the words of one heading, but any other separator settles where the columns are.
      if (layout && !fitting && separator != ' ') break;
      if (!fitting) continue;
      layout_ = std::move(layout);
      for (const auto& [row, line] : rows) add_row(row, line);
      break;
    }
  }
  ruled_out_ = !layout_;
  opening_.clear();
}

void StepTable::add_row(std::string_view text, int64_t line) {
  if (std::ssize(rows_) > max_step_lines || text.starts_with('#')) return;
  const std::vector<std::string> cells = cells_of(text, layout_->separator);
  const auto cell = [&](std::optional<size_t> column) {
    return column && *column < cells.size() ? cells[*column] : "";
  };
  Row row{cell(layout_->column),        cell(layout_->step), cell(layout_->loss), cell(layout_->rank), line,
          cells.size() > layout_->width};
  if (row.figure != layout_->heading) rows_.push_back(std::move(row));
}

/// In ms, unless they are rates.
Result<std::vector<std::optional<double>>> StepTable::figures() const {
  std::vector<std::string> cells;
  cells.reserve(rows_.size());
  for (const Row& row : rows_) cells.push_back(row.too_wide ? "" : row.figure);
  // Semicolons separate cells because commas mark decimals, which settles "2,014" seconds.
  const bool has_points = std::ranges::any_of(cells, [](const std::string& cell) { return contains(cell, "."); });
  if (layout_->separator == ';' && layout_->ms_per_unit == 1000.0 && !has_points) {
    for (std::string& cell : cells) std::ranges::replace(cell, ',', '.');
  }
  // There a point groups thousands as often as not, and a step of 1.101 ms is no likelier than one of 1101.
  const auto may_be_grouped = [](const std::string& cell) {
    return cell.size() == 5 && cell[1] == '.' && cell[0] != '0';
  };
  const auto settles_it = [&](const std::string& cell) {
    return cell.find_first_of(".,") != std::string::npos && !may_be_grouped(cell);
  };
  const auto doubtful = std::ranges::find_if(cells, may_be_grouped);
  if (layout_->separator == ';' && layout_->ms_per_unit.value_or(1000) < 1000 && doubtful != cells.end() &&
      std::ranges::none_of(cells, settles_it)) {
    return error("'{0}' could be {0} or {1}{2}: write the numbers with no grouping, or separate the cells with commas",
                 *doubtful, doubtful->front(), doubtful->substr(2));
  }
  std::vector<std::optional<double>> values = ONPAR_TRY(column_numbers(cells));
  if (layout_->figure == Figure::rate) return values;

  for (size_t index = 0; index < values.size(); ++index) {
    std::optional<double>& value = values[index];
    if (!value) {
      if (const Result<double> ms = parse_duration_ms(cells[index])) value = *ms;
      continue;
    }
    const bool is_unix_time = layout_->figure != Figure::time && *value > 1e9 && *value < 1e10;
    if (!layout_->ms_per_unit && !is_unix_time) {
      return error("the heading '{}' gives no unit: rename it step_time_ms or step_time_s",
                   shortened(layout_->heading, 60));
    }
    *value *= layout_->ms_per_unit.value_or(1000);
  }
  return values;
}

/// Editors save a last row with no line break, so it takes more to distrust it: fewer digits than any other, and less.
bool StepTable::last_row_is_cut(const std::vector<std::optional<double>>& values) const {
  if (ended_ || rows_.size() < 2) return false;
  if (!values.back()) return rows_.back().figure.empty();
  for (size_t index = 0; index + 1 < rows_.size(); ++index) {
    if (values[index] && (rows_[index].figure.size() <= rows_.back().figure.size() || values[index] <= values.back()))
      return false;
  }
  return layout_->column + 1 == layout_->width || (layout_->loss > layout_->column && rows_.back().loss.empty());
}

Result<std::optional<StepTable::Steps>> StepTable::finish() {
  if (!layout_ && !ruled_out_) find_heading();
  const auto numeric =
      std::ranges::count_if(rows_, [](const Row& row) { return row.figure.empty() || is_numeric(row.figure); });
  if (!layout_ || 2 * numeric < std::ssize(rows_) || rows_.empty()) return std::nullopt;
  if (std::ssize(rows_) > max_step_lines)
    return error("it has more than the limit of {}", counted(max_step_lines, "row"));
  if (!layout_->rival.empty()) {
    return error("both '{}' and '{}' could be the step time: keep one of them", shortened(layout_->heading, 60),
                 shortened(layout_->rival, 60));
  }
  if (2 * std::ranges::count_if(rows_, &Row::too_wide) > std::ssize(rows_)) {
    return error(
        "line {} has more cells than the heading: if its commas are decimal commas, separate cells with semicolons",
        std::ranges::find_if(rows_, &Row::too_wide)->line);
  }

  std::vector<std::optional<double>> values = ONPAR_TRY(figures());
  Steps steps;
  steps.series.truncated = last_row_is_cut(values);
  if (steps.series.truncated) values.back().reset();
  const bool is_rate = layout_->figure == Figure::rate;
  if (is_rate) steps.rate_unit = Heading(layout_->heading).text();

  std::vector<Sighting> sightings;
  for (size_t index = 0; index < rows_.size(); ++index) {
    const Row& row = rows_[index];
    Sighting sighting{.number = step_number(row.step, layout_->separator),
                      .loss = parse_number(row.loss),
                      .rank = count_of(row.rank),
                      .line = row.line};
    if (!steps.first_nan && is_not_finite(row.loss))
      steps.first_nan = NotANumber{"loss", sighting.number.value_or(index + 1), row.line};
    if (values[index] > 1e-12 && values[index] < 1e15 && (sighting.number || !layout_->step)) {
      (is_rate ? sighting.rate : sighting.ms) = values[index];
      sightings.push_back(sighting);
    } else {
      ++steps.series.skipped;
    }
  }
  sort_if_distinct(sightings);
  if (layout_->figure == Figure::clock || (layout_->figure == Figure::time_or_clock && counts_up(sightings))) {
    turn_into_stamps(sightings);
  }
  for (const Sighting& sighting : sightings) steps.series.add(sighting);
  return steps;
}

}  // namespace onpar::joblog
