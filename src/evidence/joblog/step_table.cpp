#include "joblog/step_table.h"

#include <algorithm>
#include <set>
#include <span>
#include <utility>

#include "base/quantity.h"
#include "base/units.h"
#include "joblog/heading.h"
#include "joblog/notes.h"

namespace onpar::joblog {
namespace {

/// A cell with its own unit. Clock times and commas are left to the column, which decides what they mean.
std::optional<double> duration_in(std::string_view cell) {
  if (cell.find_first_of(":,") != npos || !std::ranges::any_of(cell, is_digit)) return std::nullopt;
  const Result<double> ms = parse_duration_ms(cell);
  return ms ? std::optional(*ms) : std::nullopt;
}

using Layout = StepTable::Layout;
using Figure = Layout::Figure;

constexpr std::string_view time_words = "time times timing duration latency elapsed dt steptime walltime runtime";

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
  const bool says_time = heading.has(time_words);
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

/// Notes a column that says which step, rank or run a row is about, or what its loss or its work was.
void note_label(const Heading& heading, size_t column, Layout& layout) {
  // Weights & Biases' own "_step" counts the calls that logged.
  if (numbers_steps(heading) && (!layout.step || heading.has("global"))) layout.step = column;
  if (!layout.loss && heading.has("loss") && heading.has_only("loss train training lm per")) layout.loss = column;
  if (!layout.gradient_norm && (heading.has("gnorm gradnorm") || (heading.has("grad gradient") && heading.has("norm"))))
    layout.gradient_norm = column;
  if (heading.has("rank") && heading.has_only("rank global")) layout.rank = column;
  if (!layout.run && heading.has("run experiment trial job name config variant") &&
      heading.has_only("run experiment trial job name config variant id number")) {
    layout.run = column;
  }
  layout.logs_evaluation |= heading.has("eval val valid validation");
  if (heading.has("timestamp")) layout.clock = column;
  if (!layout.data && heading.has("data dataloader loader") && meaning_of(heading.text()).role == Meaning::Role::data) {
    layout.data = column;
    layout.data_ms_per_unit = heading.ms_per_unit();
  }
  const std::optional<WorkColumn> work = work_column(heading, column);
  const auto is_alike = [&](const WorkColumn& other) { return other.name == work->name && other.holds == work->holds; };
  if (work && std::ranges::none_of(layout.work, is_alike)) layout.work.push_back(*work);
}

/// MLflow's "run_id,key,value,step,timestamp", and tables like it.
std::optional<Layout> layout_of_scalars(const std::vector<std::string>& cells, char separator) {
  Layout layout{.separator = separator, .width = cells.size(), .column = cells.size()};
  for (size_t column = 0; column < cells.size(); ++column) {
    const std::string name = lower_case(cells[column]);
    if (name == "key" || name == "metric" || name == "tag" || name == "metric_name") layout.metric = column;
    if (name == "value") layout.column = column;
    if (name == "step") layout.step = column;
    if (name == "timestamp" || name == "wall_time" || name == "wall time") layout.clock = column;
    if (!layout.run &&
        (name == "run" || name == "run_id" || name == "run id" || name == "run_uuid" || name == "run_name"))
      layout.run = column;
  }
  return layout.metric && layout.step && layout.column < cells.size() ? std::optional(layout) : std::nullopt;
}

std::optional<Layout> layout_of(const std::vector<std::string>& cells, char separator, std::string_view run = "") {
  if (std::optional<Layout> layout = layout_of_scalars(cells, separator)) return layout;
  Layout layout{.separator = separator, .width = cells.size()};
  const auto run_of = [](const std::string& cell) { return std::string(Heading::run_in(cell)); };
  const bool has_run = !run.empty() && std::ranges::count(cells, run, run_of) > 0;
  std::optional<Figure> best;
  for (size_t column = 0; column < cells.size(); ++column) {
    const std::string named = run_of(cells[column]);
    if (has_run && !named.empty() && named != run) continue;
    const Heading heading(cells[column] == "_runtime" ? "runtime s" : cells[column]);  // Of Weights & Biases.
    if (heading.has("busbw algbw bandwidth gbps")) return std::nullopt;
    note_label(heading, column, layout);
    const std::optional<Figure> figure = figure_under(heading);
    if (figure && !named.empty() && std::ranges::count(layout.runs, named) == 0) layout.runs.push_back(named);
    if (!figure || (best && figure > best)) continue;
    // A heading with no unit yields to one that has it.
    const bool ties = figure == best && heading.ms_per_unit().has_value() == layout.ms_per_unit.has_value();
    // One run can have several rates, but not the same one twice.
    if (ties && (figure != Figure::rate || heading.rate_words() == Heading(layout.heading).rate_words()))
      layout.rival = cells[column];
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

/// The ms of a cell that has its own unit, or is a date and time.
std::optional<double> ms_in(const std::string& cell, const Layout& layout) {
  constexpr size_t longest_date = 35;
  const bool may_be_clock = layout.step && (layout.figure == Figure::clock || layout.figure == Figure::time_or_clock);
  const std::optional<Stamp> stamp = may_be_clock && cell.size() <= longest_date ? stamp_in(cell) : std::nullopt;
  return stamp ? stamp->ms : duration_in(cell);
}

bool has_time_of_day(std::string_view cell) {
  const size_t colon = cell.find(':');
  return colon != npos && colon > 0 && is_digit(cell[colon - 1]) && has_shape(cell.substr(colon + 1, 2), "99");
}

bool has_date(std::string_view cell) { return cell.find(':') > 6; }

/// Whether the cell under the figure's heading tells when a step ended.
bool is_moment(const std::string& cell, const Layout& layout) {
  return layout.step && has_time_of_day(cell) &&
         (layout.figure == Figure::clock || (layout.figure == Figure::time_or_clock && has_date(cell)));
}

/// Whether the rows bear out a heading. Prose and titles can have the right words too.
bool fits(const Layout& layout, std::span<const TableRow> rows) {
  // A metric's name in the first row would pass for a heading.
  if (rows.empty() || (!layout.metric && layout_of(rows.front().cells, layout.separator))) return false;
  return std::ranges::any_of(rows, [&](const TableRow& row) {
    if (layout.separator == ' ' && row.cells.size() != layout.width) return false;
    return lone_number(row[layout.column]) || ms_in(row[layout.column], layout) ||
           is_moment(row[layout.column], layout);
  });
}

/// A date and time, or Unix time in seconds or ms.
std::optional<Stamp> stamp_of_cell(const std::string& cell) {
  if (cell.empty()) return std::nullopt;
  const std::optional<double> seconds = parse_number(cell);
  if (!seconds) return stamp_in(cell);
  if (*seconds > 1e12 && *seconds < 1e13) return Stamp{*seconds, 1};
  if (*seconds < 1e9 || *seconds > 1e10) return std::nullopt;
  return Stamp{1000 * *seconds, contains(cell, ".") ? 1.0 : 1000.0};
}

std::optional<int64_t> step_number(const std::string& cell, char separator) {
  if (std::ranges::all_of(cell, is_digit)) return count_of(cell);
  // Only a table with decimal commas, and so with semicolons, groups thousands with a point.
  return separator != ';' && contains(cell, ".") ? count_of(cell) : cell_count(cell);
}

tl::unexpected<Error> no_such_run(std::string_view wanted, const std::vector<std::string>& names) {
  return error("it holds no run named '{}', but {}", shortened(wanted, 60), listed(names));
}

}  // namespace

bool StepTable::may_be_heading(std::string_view text) const {
  const Heading words = Heading::of_line(text);
  return words.has({time_words, "timestamp cumulative throughput tps value"}) || words.ms_per_unit();
}

TableReader::Fit StepTable::try_heading(const TableHeading& heading) {
  std::optional<Layout> layout = layout_of(heading.cells, heading.separator, run_name_);
  if (!layout) return Fit::not_this_way;
  // Any separator but the blank settles where the columns are.
  if (!fits(*layout, heading.first_rows())) return heading.separator == ' ' ? Fit::not_this_way : Fit::not_this_line;
  layout_ = *std::move(layout);
  work_.resize(layout_.work.size());
  return Fit::yes;
}

Result<void> StepTable::take_scalar(const TableRow& cells) {
  const std::string& run = cells[layout_.run];
  const std::string& cell = cells[layout_.column];
  const std::optional<int64_t> step = step_number(cells[layout_.step], layout_.separator);
  const std::optional<double> value = is_not_finite(cell) ? NAN : lone_number(cell);
  scalars_.truncated = !cells.ended && cells.cells.size() < layout_.width;
  if (!step || !value || scalars_.truncated || cells[layout_.metric].empty()) {
    ++scalars_.skipped;
    return {};
  }
  const uint32_t number = runs_.try_emplace(run, runs_.size() + 1).first->second;
  if (run_name_.empty() || !layout_.run ? number > 1 : run != run_name_) return {};
  const std::string& time = cells[layout_.clock];
  const Scalars::Point point{*step, *value, stamp_of_cell(time).value_or(Stamp()).ms};
  if (point.wall_ms == 0 && is_spreadsheet_day(lone_number(time).value_or(0)))
    return error("the time '{}' could be in days or in seconds: write it as yyyy-mm-dd hh:mm:ss.000", time);
  if (point.wall_ms == 0 && cells.ended && has_time_of_day(time))
    ONPAR_TRY(take_respelt_time(time, held_scalars_.size()));
  if (respelt_times_) {
    held_scalars_.emplace_back(cells[layout_.metric], point);
  } else {
    scalars_.add(cells[layout_.metric], point);
  }
  return {};
}

Result<void> StepTable::take_row(const TableRow& cells) {
  ended_ = cells.ended;
  if (layout_.metric) return take_scalar(cells);
  const std::string& figure = cells[layout_.column];
  if (std::ssize(rows_) > max_step_lines || cells[0].starts_with('#') || figure == layout_.heading) return {};
  const auto value_in = [](const std::string& cell) {
    return cell.empty() ? Value::absent : is_not_finite(cell) ? Value::not_finite : Value::finite;
  };
  Row& row = rows_.emplace_back(Row{.step = step_number(cells[layout_.step], layout_.separator).value_or(-1),
                                    .line = static_cast<uint32_t>(cells.line),
                                    .index = static_cast<uint32_t>(rows_.size()),
                                    .figure_bytes = static_cast<uint8_t>(std::min<size_t>(figure.size(), UINT8_MAX)),
                                    .loss_is = value_in(cells[layout_.loss]),
                                    .gradient_norm_is = value_in(cells[layout_.gradient_norm])});
  if (layout_.rank)
    row.rank = static_cast<int32_t>(std::min<int64_t>(cell_count(cells[layout_.rank]).value_or(-1), INT32_MAX));
  if (layout_.data)
    row.data = static_cast<float>(std::clamp(lone_number(cells[layout_.data]).value_or(NAN), -1.0, 1e15));
  if (layout_.clock && !is_clock()) ONPAR_TRY(take_stamp(cells));
  for (size_t index = 0; index < work_.size(); ++index)
    work_[index].push_back(figure_of(cells[layout_.work[index].column]).value_or(NAN));
  const bool is_too_wide = cells.cells.size() > layout_.width;
  if (is_too_wide && too_wide_rows_++ == 0) first_too_wide_ = cells.line;
  const bool is_number = figures_.add(is_too_wide ? std::string_view() : figure);
  const std::optional<double> ms = is_number ? std::nullopt : ms_in(figure, layout_);
  if (!is_too_wide && layout_.figure != Figure::rate) row.figure = ms.value_or(NAN);
  const bool is_respelt =
      !is_number && !ms && !is_too_wide && (is_clock() || !layout_.clock) && is_moment(figure, layout_);
  if (is_respelt && cells.ended) ONPAR_TRY(take_respelt_time(figure, row.index));
  const bool has_figure = is_number || ms || is_respelt || lone_number(figure);
  if (!has_figure && !figure.empty()) ++wordy_rows_;
  if (const std::string& run = cells[layout_.run]; !run.empty())
    row.run = runs_.try_emplace(run, runs_.size() + 1).first->second;
  return {};
}

Result<void> StepTable::take_stamp(const TableRow& cells) {
  const std::string& cell = cells[layout_.clock];
  const Stamp stamp = stamp_of_cell(cell).value_or(Stamp{NAN, stamp_tick_ms_});
  if (std::isnan(stamp.ms) && cells.ended && has_time_of_day(cell))
    ONPAR_TRY(take_respelt_time(cell, stamps_ms_.size()));
  if (std::isnan(stamp.ms)) plain_clock_.add(cell);
  stamps_ms_.push_back(stamp.ms);
  stamp_tick_ms_ = std::min(stamp_tick_ms_, stamp.resolution_ms);
  return {};
}

Result<void> StepTable::take_respelt_time(const std::string& cell, size_t row) {
  if (!respelt_times_)
    respelt_times_.emplace(has_date(cell) ? TimeColumn::Origin::calendar : TimeColumn::Origin::any_moment);
  respelt_rows_.push_back(row);
  return respelt_times_->add(cell);
}

/// A spreadsheet's days could also be the seconds of some clock, unless the steps would not fit into those.
Result<void> StepTable::read_days() {
  const auto days = std::exchange(plain_clock_, {}).numbers().value_or(std::vector<std::optional<double>>());
  if (days.empty() || days.size() != rows_.size() ||
      !std::ranges::all_of(days, [](auto day) { return day && is_spreadsheet_day(*day); }))
    return {};
  double steps_ms = 0;
  for (const Row& row : rows_) steps_ms += row.has_figure() ? row.figure : 0;
  const auto [first, last] = std::ranges::minmax(days);
  if (layout_.figure == Figure::rate || 1000 * (*last - *first) > steps_ms / 100) return {};
  std::ranges::transform(days, stamps_ms_.begin(), [](auto day) { return ms_of_spreadsheet_day(*day); });
  return {};
}

Result<void> StepTable::read_stamps() {
  if (!respelt_times_) return read_days();
  const std::vector<double> times = ONPAR_TRY(respelt_times_->milliseconds(TimeUnit::seconds));
  for (size_t at = 0; at < times.size(); ++at) {
    // A day is added, since a clock at zero is no figure.
    const double ms = times[at] + (times.front() < 864e5 ? 864e5 : 0);
    const size_t row = respelt_rows_[at];
    (layout_.metric       ? held_scalars_[row].second.wall_ms
     : stamps_ms_.empty() ? rows_[row].figure
                          : stamps_ms_[row]) = ms;
    if (std::fmod(ms, 1000) != 0) stamp_tick_ms_ = 1;
  }
  return {};
}

Result<void> StepTable::read_figures() {
  // Semicolons separate cells because commas mark decimals, which settles "2,014" seconds. There a point groups
  // thousands as often as not, and a step of 1.101 ms is no likelier than one of 1101.
  using enum NumberColumn::LoneMark;
  const double ms_per_unit = layout_.ms_per_unit.value_or(1000);
  const auto with_semicolons = layout_.ms_per_unit == 1000.0 ? decimal : ms_per_unit < 1000 ? unknown : decimal_point;
  const auto numbers =
      ONPAR_TRY(std::exchange(figures_, {}).numbers(layout_.separator == ';' ? with_semicolons : decimal_point));
  for (size_t index = 0; index < rows_.size(); ++index) {
    const std::optional<double> number = numbers[index];
    if (!number) continue;
    const bool is_unix_ms = layout_.figure == Figure::clock && !layout_.ms_per_unit && *number > 1e12 && *number < 1e13;
    const bool is_unix_time = is_unix_ms || (layout_.figure != Figure::time && *number > 1e9 && *number < 1e10);
    if (layout_.figure != Figure::rate && !layout_.ms_per_unit && !is_unix_time) {
      return error("the heading '{}' gives no unit: rename it step_time_ms or step_time_s",
                   shortened(layout_.heading, 60));
    }
    rows_[index].figure = *number * (layout_.figure == Figure::rate || is_unix_ms ? 1 : ms_per_unit);
  }
  return {};
}

/// Returns a sentence on the others, if there are any and none was chosen.
Result<std::string> StepTable::keep_one_run() {
  std::set<uint32_t> timed;
  for (const Row& row : rows_) {
    if (row.run > 0 && row.has_figure()) timed.insert(row.run);
  }
  // A column with another name in nearly every row names no runs.
  if (!layout_.metric && 2 * timed.size() > rows_.size()) return "";
  std::map<uint32_t, std::string> in_order;
  for (const auto& [name, number] : runs_) {
    if (!name.empty() && (layout_.metric || timed.contains(number))) in_order.emplace(number, shortened(name, 60));
  }
  if (in_order.empty()) return "";
  std::vector<std::string> names;
  names.reserve(in_order.size());
  for (const auto& [number, name] : in_order) names.push_back(name);
  if (!run_name_.empty() && !runs_.contains(run_name_)) return no_such_run(run_name_, names);
  const uint32_t kept = run_name_.empty() ? in_order.begin()->first : runs_.at(run_name_);
  std::erase_if(rows_, [&](const Row& row) { return row.run > 0 && row.run != kept; });
  if (names.size() < 2 || !run_name_.empty()) return "";
  return fmt::format("The table holds {} runs ({}); only the first is used.", names.size(), listed(names, 4));
}

void StepTable::note_nan(Steps& steps) const {
  const auto column = [&](Value Row::* member) {
    std::vector<LoggedValue> values;
    if (std::ranges::find(rows_, Value::not_finite, member) == rows_.end()) return values;
    for (size_t index = 0; index < rows_.size(); ++index) {
      const Row& row = rows_[index];
      const int64_t step = layout_.step ? row.step : static_cast<int64_t>(index) + 1;
      if (step >= 0 && row.*member != Value::absent)
        values.push_back({step, row.*member == Value::not_finite, row.line});
    }
    return values;
  };
  steps.nan = nan_in_columns(column(&Row::loss_is), column(&Row::gradient_norm_is));
}

void StepTable::note_work(std::optional<double> tick_ms, Steps& steps) const {
  const size_t first = rows_.size() - std::min(rows_.size(), work_.empty() ? 0 : Series::most_lines / 4);
  std::vector<StepRecord> records;
  records.reserve(rows_.size() - first);
  for (size_t index = first; index < rows_.size(); ++index) records.push_back(record_of(rows_[index], tick_ms));
  for (size_t column = 0; column < work_.size(); ++column) {
    std::vector<std::optional<double>> cells;
    for (size_t index = first; index < rows_.size(); ++index) {
      const double cell = work_[column][rows_[index].index];
      cells.push_back(std::isnan(cell) ? std::nullopt : std::optional(cell));
    }
    if (const std::optional<double> stated = stated_by(layout_.work[column], cells, records))
      steps.work.emplace_back(layout_.work[column], *stated);
  }
}

/// Editors save a last row with no line break, so it takes more to distrust it: fewer digits than any other, and less.
bool StepTable::last_row_is_cut() const {
  if (ended_ || rows_.size() < 2) return false;
  const Row& last = rows_.back();
  if (!last.has_figure()) return last.figure_bytes == 0;
  const auto is_as_short = [&](const Row& row) {
    return row.has_figure() && (row.figure_bytes <= last.figure_bytes || row.figure <= last.figure);
  };
  if (std::any_of(rows_.begin(), rows_.end() - 1, is_as_short)) return false;
  return layout_.column + 1 == layout_.width || (layout_.loss > layout_.column && last.loss_is == Value::absent);
}

/// Undoes a spreadsheet's sorting. Where a number comes twice, the order tells of a restart and must stay.
void StepTable::sort_if_distinct() {
  if (std::ranges::is_sorted(rows_, {}, &Row::step)) return;
  std::ranges::sort(rows_, {}, &Row::step);
  if (std::ranges::adjacent_find(rows_, {}, &Row::step) != rows_.end()) std::ranges::sort(rows_, {}, &Row::index);
}

/// Whether a column that is called only "time" tells when each step ended, and not how long it took.
bool StepTable::counts_up() const {
  if (rows_.empty()) return false;
  const auto [least, most] = std::ranges::minmax(rows_, {}, &Row::figure);
  if (most.figure > 1e12) return true;  // A date.
  size_t rises = 0;
  size_t falls = 0;
  for (size_t index = 1; index < rows_.size(); ++index) {
    rises += rows_[index].figure > rows_[index - 1].figure ? 1 : 0;
    falls += rows_[index].figure < rows_[index - 1].figure ? 1 : 0;
  }
  if (rises + 1 == rows_.size()) return rises >= 9 || (rises >= 2 && most.figure > 1.5 * least.figure);
  // A coarse clock stands still, and a restart sets it back.
  const auto is_far = [shortest = least.figure](const Row& row) { return row.figure > 2 * shortest; };
  return rises >= 9 && 10 * falls <= rises && 2 * std::ranges::count_if(rows_, is_far) > std::ssize(rows_);
}

/// `tick_ms` is set if the figure is a clock.
StepRecord StepTable::record_of(const Row& row, std::optional<double> tick_ms) const {
  StepRecord record{.line = row.line, .order = row.line};
  if (layout_.step) record.number = row.step;
  if (row.rank >= 0) record.rank = row.rank;
  if (layout_.figure == Figure::rate) {
    record.rate = row.figure;
  } else if (tick_ms) {
    record.stamp = Stamp{row.figure, *tick_ms};
  } else {
    record.ms = row.figure;
    if (!stamps_ms_.empty() && !std::isnan(stamps_ms_[row.index]))
      record.stamp = Stamp{stamps_ms_[row.index], stamp_tick_ms_};
  }
  if (row.data >= 0) record.data_ms = row.data * layout_.data_ms_per_unit.value_or(layout_.ms_per_unit.value_or(1000));
  return record;
}

void StepTable::add_series(Steps& steps) const {
  std::optional<double> tick_ms;
  if (is_clock() || (layout_.figure == Figure::time_or_clock && counts_up())) {
    const auto is_whole_second = [](const Row& row) { return std::abs(std::remainder(row.figure, 1000)) < 1e-3; };
    tick_ms = std::ranges::all_of(rows_, is_whole_second) ? 1000 : 1e-3;
  }
  note_work(tick_ms, steps);
  for (const Row& row : rows_) steps.series.add(record_of(row, tick_ms));
  steps.series.finish();
  if (!std::ranges::is_sorted(rows_, {}, &Row::line)) steps.pauses.clear();
}

Result<std::optional<StepTable::Steps>> StepTable::finish() {
  if (!ONPAR_TRY(end_table())) return std::nullopt;
  if (layout_.metric) {
    ONPAR_TRY(read_stamps());
    for (const auto& [name, point] : held_scalars_) scalars_.add(name, point);
    return Steps{.other_runs = ONPAR_TRY(keep_one_run()), .scalars = std::move(scalars_)};
  }
  if (rows_.empty() || 2 * wordy_rows_ > rows_.size()) return std::nullopt;
  if (std::ssize(rows_) > max_step_lines)
    return error("it has more than the limit of {}", counted(max_step_lines, "row"));
  if (layout_.runs.size() > 1) {
    for (std::string& name : layout_.runs) name = shortened(name, 60);
    if (!run_name_.empty()) return no_such_run(run_name_, layout_.runs);
    return error("it holds the runs {}: choose one with --run-name or --reference-name", listed(layout_.runs));
  }
  if (!layout_.rival.empty()) {
    return error("both '{}' and '{}' could be the {}: keep one of them", shortened(layout_.heading, 60),
                 shortened(layout_.rival, 60), layout_.figure == Figure::rate ? "rate" : "step time");
  }
  if (2 * too_wide_rows_ > rows_.size()) {
    return error(
        "line {} has more cells than the heading: if its commas are decimal commas, separate cells with semicolons",
        first_too_wide_);
  }

  ONPAR_TRY(read_figures());
  ONPAR_TRY(read_stamps());
  Steps steps{.other_runs = ONPAR_TRY(keep_one_run())};
  note_nan(steps);
  steps.series.truncated = last_row_is_cut();
  if (steps.series.truncated) rows_.back().figure = NAN;
  if (layout_.figure == Figure::rate) steps.rate_unit = Heading(layout_.heading).text();
  steps.series.skipped = static_cast<int64_t>(std::erase_if(rows_, [&](const Row& row) {
    return !row.has_figure() || row.figure <= 1e-12 || row.figure >= 1e15 || (layout_.step && row.step < 0);
  }));
  // Every call that logs gets a row and a time, and those with no training loss are an evaluation's.
  if (is_clock() && std::ranges::count(rows_, Value::finite, &Row::loss_is) >= 3) {
    for (const Row& row : rows_) {
      if (row.loss_is == Value::absent && layout_.logs_evaluation)
        steps.pauses.push_back({.kind = PauseKind::evaluation, .line = row.line, .order = row.line});
    }
    std::erase_if(rows_, [](const Row& row) { return row.loss_is == Value::absent; });
  }
  sort_if_distinct();
  add_series(steps);
  rows_.clear();
  work_.clear();
  return steps;
}

}  // namespace onpar::joblog
