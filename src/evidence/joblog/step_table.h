#pragma once

#include <cmath>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/cell_numbers.h"
#include "base/table.h"
#include "base/time_column.h"
#include "joblog/divergence.h"
#include "joblog/job_log.h"
#include "joblog/scalars.h"
#include "joblog/series.h"
#include "joblog/work_columns.h"

namespace onpar::joblog {

/// Reads a table of step times, as a script, a spreadsheet, TensorBoard or Weights & Biases saves it.
class StepTable final : public TableReader {
 public:
  /// Where the figures are, by the heading.
  struct Layout {
    enum class Figure { time, time_or_clock, rate, clock };

    char separator = ',';
    size_t width = 0;
    size_t column = 0;
    Figure figure = Figure::time;
    std::string heading;
    std::string rival;  ///< The heading of another column with as good a claim.
    std::optional<double> ms_per_unit;
    std::optional<size_t> step, loss, gradient_norm, rank, run;
    std::optional<size_t> clock;  ///< Time stamps beside the figure.
    std::vector<WorkColumn> work;
    bool logs_evaluation = false;
    std::optional<size_t> data;  ///< The wait for input.
    std::optional<double> data_ms_per_unit;
    std::optional<size_t> metric;   ///< Names what `column` holds in each row, as in MLflow's export.
    std::vector<std::string> runs;  ///< Where each has columns of its own, as in Weights & Biases' export of a chart.
  };

  struct Steps {
    Series series;
    std::string rate_unit;
    NanInTable nan;
    std::string other_runs;  ///< A sentence, if the table holds several and none was chosen.
    std::vector<Pause> pauses;
    std::optional<Scalars> scalars;  ///< In place of the series, for a table with a row for each logged value.
    std::vector<std::pair<WorkColumn, double>> work;
  };

  /// Of a table that holds several runs, the named one is read.
  explicit StepTable(std::string run_name = "") : run_name_(std::move(run_name)) {}

  /// Nothing if the file is no such table.
  Result<std::optional<Steps>> finish();

 private:
  enum class Value : char { absent, finite, not_finite };

  /// Kept small, as there may be millions. What a row lacks is NaN or negative.
  struct Row {
    double figure = NAN;  ///< In ms, unless it is a rate. Plain numbers wait until their column is read.
    int64_t step = -1;
    float data = NAN;
    int32_t rank = -1;
    uint32_t line = 0;
    uint32_t index = 0;  ///< Into the stamps and the columns of work.
    uint32_t run = 0;    ///< From 1, or 0 for a row that names none.
    uint8_t figure_bytes = 0;
    Value loss_is = Value::absent;
    Value gradient_norm_is = Value::absent;

    [[nodiscard]] bool has_figure() const { return !std::isnan(figure); }
  };

  Fit try_heading(const TableHeading& heading) override;
  Result<void> take_row(const TableRow& cells) override;
  Result<void> take_stamp(const TableRow& cells);
  Result<void> take_respelt_time(const std::string& cell, size_t row);
  Result<void> read_figures();
  Result<void> read_stamps();
  Result<void> read_days();
  Result<std::string> keep_one_run();
  Result<void> take_scalar(const TableRow& cells);
  void sort_if_distinct();
  [[nodiscard]] bool counts_up() const;
  [[nodiscard]] bool is_clock() const {
    return layout_.figure == Layout::Figure::clock || layout_.heading == "_runtime";
  }
  void add_series(Steps& steps) const;
  [[nodiscard]] StepRecord record_of(const Row& row, std::optional<double> tick_ms) const;
  [[nodiscard]] bool may_be_heading(std::string_view text) const override;
  void note_nan(Steps& steps) const;
  void note_work(std::optional<double> tick_ms, Steps& steps) const;
  [[nodiscard]] bool last_row_is_cut() const;

  Layout layout_;
  std::string run_name_;
  std::deque<Row> rows_;
  std::vector<std::deque<double>> work_;  ///< As in the layout.
  std::deque<double> stamps_ms_;          ///< Empty if the table has none.
  Scalars scalars_;
  double stamp_tick_ms_ = 1000;
  std::optional<TimeColumn> respelt_times_;  ///< Those that a spreadsheet wrote, which only the whole column decides.
  std::vector<size_t> respelt_rows_;
  std::deque<std::pair<std::string, Scalars::Point>> held_scalars_;  ///< From the first of those times on.
  NumberColumn figures_, plain_clock_;
  std::map<std::string, uint32_t> runs_;
  size_t wordy_rows_ = 0;  ///< With something else in the place of the figure.
  size_t too_wide_rows_ = 0;
  int64_t first_too_wide_ = 0;
  bool ended_ = true;
};

}  // namespace onpar::joblog
