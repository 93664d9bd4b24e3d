#include "tune/job/reading.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/statistics.h"
#include "joblog/fields.h"
#include "joblog/reader.h"
#include "joblog/steady.h"
#include "tune/job/candidates.h"

namespace onpar::tune {
namespace {

constexpr double unlike = HUGE_VAL;

/// Takes the number that the text starts with off it.
std::optional<double> take_number(std::string_view& text) {
  double number = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (failure != std::errc()) return std::nullopt;
  text.remove_prefix(end - text.data());
  return number;
}

/// The numbers in `key: 1`, `key=1`, `'key': '1'`, `key 1` and `key: tensor(1)`. The key may end a longer one.
std::vector<double> numbers_after(std::string_view line, std::string_view key) {
  std::vector<double> numbers;
  while (const std::optional<std::string_view> rest = after(line, key)) {
    line = *rest;
    const size_t gap = line.find_first_not_of(" \t:='\"");
    if (gap == 0 || gap == std::string_view::npos) continue;
    line.remove_prefix(gap);
    if (line.starts_with("tensor(")) line = *after(line, "(");
    const std::optional<double> number = take_number(line);
    if (number && (line.empty() || !is_letter(line.front()))) numbers.push_back(*number);
  }
  return numbers;
}

std::optional<int64_t> step_in(std::string_view line) {
  for (const std::string_view key : {"step", "iteration", "iter"}) {
    for (const double number : numbers_after(line, key)) {
      if (number >= 0 && number < 1e15 && number == std::floor(number)) return static_cast<int64_t>(number);
    }
  }
  return std::nullopt;
}

bool speaks_of_resuming(std::string_view line) {
  constexpr std::array phrases{"resuming",          "resumed",
                               "loaded checkpoint", "loading checkpoint from",
                               "restoring states",  "continuing training from"};
  return !contains(line, "not ") &&
         std::ranges::any_of(phrases, [&](const char* phrase) { return contains(line, phrase); });
}

double relative_difference(double first, double second, double least_scale = 0) {
  if (first == second || (std::isnan(first) && std::isnan(second))) return 0;
  if (!std::isfinite(first) || !std::isfinite(second)) return unlike;
  return std::abs(first - second) / std::max({std::abs(first), std::abs(second), least_scale});
}

/// Ranks are ended at different steps, so one list may lack some. What it has must then be in the other.
double difference_in_step(std::span<const double> fewer, std::span<const double> more, double least_scale) {
  if (fewer.size() > more.size()) std::swap(fewer, more);
  const size_t missing = more.size() - fewer.size();
  double largest = 0;
  for (size_t index = 0; index < fewer.size(); ++index) {
    double nearest = unlike;
    for (const double other : more.subspan(index, missing + 1))
      nearest = std::min(nearest, relative_difference(fewer[index], other, least_scale));
    largest = std::max(largest, nearest);
  }
  return largest;
}

class LogReader {
 public:
  explicit LogReader(const JobRequest& request) : request_(request), steps_("trial", request.step_pattern) {}

  void take(const Line& line) {
    steps_.take(line);
    if (const std::optional<std::string_view> said = after(line.text, "onpar: ")) take_proof(*said);
    if (!line.ended && request_.steps) return;  // It may stop inside a number.
    const std::string lower = lower_case(line.text);
    reading_.speaks_of_resuming |= speaks_of_resuming(lower);
    take_metric(line.text);
    // Which steps a progress bar shows depends on the clock.
    if (!contains(lower, "%|")) take_losses(line.text, lower);
  }

  Result<Reading> finish() && {
    for (auto& [step, losses] : reading_.losses)
      std::ranges::sort(losses, [](double left, double right) { return std::strong_order(left, right) < 0; });
    if (std::optional<joblog::JobLog> log = ONPAR_TRY(steps_.finish()); log && !log->steps.empty()) take_steps(*log);
    if (request_.metric) {
      reading_.cost = metrics_.empty() ? std::nullopt : std::optional(median(metrics_));
      reading_.unit = metric_unit_;
      if (reading_.steps == 0) reading_.steps = std::ssize(metrics_);
    }
    return std::move(reading_);
  }

 private:
  void take_proof(std::string_view said) {
    if (said.starts_with("bound")) reading_.proofs.emplace(bind_setting);
    const std::string name(said.substr(0, said.find(' ')));
    if (said.starts_with(name + " is in use")) reading_.proofs.insert(name);
    if (said.starts_with(name + " steps aside")) reading_.stepped_aside.insert(name);
  }

  void take_metric(std::string_view line) {
    const auto match = request_.metric ? request_.metric->match(line) : std::nullopt;
    if (!match) return;
    if (const std::optional<double> ms = joblog::figure_of(match->ms)) metrics_.push_back(*ms);
    if (const std::optional<double> seconds = joblog::figure_of(match->seconds)) metrics_.push_back(1e3 * *seconds);
    if (const std::optional<double> rate = joblog::figure_of(match->rate)) {
      metrics_.push_back(1 / *rate);
      metric_unit_ = "rate";
    }
  }

  void take_losses(std::string_view line, std::string_view lower) {
    std::vector<double> losses = numbers_after(lower, "loss");
    std::optional<int64_t> step = step_in(lower);
    if (auto match = request_.step_pattern ? request_.step_pattern->match(line) : std::nullopt) {
      if (const std::optional<double> loss = take_number(match->loss)) losses = {*loss};
      if (const std::optional<int64_t> number = joblog::count_of(match->step)) step = number;
    }
    if (losses.empty()) return;
    if (step && !reading_.first_step) reading_.first_step = step;
    // Negative, so that they stay apart from the numbered ones.
    const int64_t place = step ? *step : INT64_MIN + unnumbered_[joblog::rank_label(line).value_or(0)]++;
    std::ranges::copy(losses, std::back_inserter(reading_.losses[place]));
  }

  void take_steps(joblog::JobLog& log) {
    if (log.numbered && !reading_.first_step) reading_.first_step = log.steps.front().number;
    size_t wanted = 0;
    for (const joblog::Step& step : log.steps) {
      if (reading_.steps < request_.steps.value_or(INT64_MAX)) ++wanted;
      reading_.steps += step.covers;
    }
    log.steps.resize(wanted);  // A faster trial gets further before it is ended, and all must be timed alike.
    double total = 0;
    double count = 0;
    for (const joblog::Step& step : steady_steps(log).kept) {
      total += step.slowness() * static_cast<double>(step.covers);
      count += static_cast<double>(step.covers);
    }
    if (count > 0) reading_.cost = total / count;
    reading_.unit = log.steps.front().ms ? "ms" : log.rate_unit;
  }

  const JobRequest& request_;
  joblog::Reader steps_;
  Reading reading_;
  std::vector<double> metrics_;
  std::string metric_unit_ = "ms";
  std::map<int64_t, int64_t> unnumbered_;  ///< By rank.
};

}  // namespace

Result<Reading> read_trial_log(ByteSource& log, const JobRequest& request) {
  LogReader reader(request);
  ONPAR_TRY(for_each_line(log, [&](const Line& line) { reader.take(line); }));
  return std::move(reader).finish();
}

double difference_between(const Losses& reference, const Losses& trial, bool cut) {
  if (reference.empty() != trial.empty() || (!cut && reference.size() != trial.size())) return unlike;
  size_t steps = std::min(reference.size(), trial.size());
  if (cut && steps > 1) --steps;  // The two may hold the last one from different ranks.
  if (steps == 0) return 0;
  std::vector<double> sizes;  // Beside a loss that passes through zero, any difference would be large.
  for (const auto& [step, losses] : reference)
    sizes.push_back(std::isfinite(losses.front()) ? std::abs(losses.front()) : 0);
  const double usual = median(sizes);
  double largest = 0;
  auto theirs = trial.begin();
  for (auto ours = reference.begin(); steps > 0; --steps, ++ours, ++theirs) {
    if (ours->first != theirs->first || (!cut && ours->second.size() != theirs->second.size())) return unlike;
    largest = std::max(largest, difference_in_step(ours->second, theirs->second, usual));
  }
  return largest;
}

double difference_between(std::string_view reference, std::string_view trial) {
  double largest = 0;
  while (!reference.empty() && !trial.empty()) {
    if (is_digit(reference.front()) && is_digit(trial.front())) {
      const std::optional<double> ours = take_number(reference);
      const std::optional<double> theirs = take_number(trial);
      if (!ours || !theirs) return unlike;
      largest = std::max(largest, relative_difference(*ours, *theirs));
    } else if (reference.front() == trial.front()) {
      reference.remove_prefix(1);
      trial.remove_prefix(1);
    } else {
      return unlike;
    }
  }
  return reference.empty() && trial.empty() ? largest : unlike;
}

}  // namespace onpar::tune
