#include "joblog/logs.h"

#include <stdexcept>

#include "joblog/reader.h"
#include "joblog/steady.h"
#include "support/locations.h"
#include "support/results.h"
#include "support/scratch.h"

namespace onpar::test {

using joblog::JobLog;
using joblog::Step;

Result<std::optional<JobLog>> read_text(std::string text, const std::string& pattern) {
  std::optional<joblog::StepPattern> compiled;
  if (!pattern.empty()) compiled = ONPAR_TRY(joblog::StepPattern::compile(pattern));
  joblog::Reader reader("job.log", compiled);
  MemorySource source(std::move(text));
  ONPAR_TRY(for_each_line(source, [&](const Line& line) { reader.take(line); }));
  return reader.finish();
}

JobLog log_of(std::string text, const std::string& pattern) {
  std::optional<JobLog> log = value_of(read_text(std::move(text), pattern));
  if (!log) throw std::runtime_error("not read as a training log");
  return *log;
}

JobLog corpus_log(const std::string& name) { return log_of(content_of(corpus_file("traces/logs/" + name))); }

std::vector<double> times_of(const std::vector<Step>& steps) {
  std::vector<double> times;
  times.reserve(steps.size());
  for (const Step& step : steps) times.push_back(step.ms.value_or(0));
  return times;
}

std::vector<int64_t> numbers_of(const std::vector<Step>& steps) {
  std::vector<int64_t> numbers;
  numbers.reserve(steps.size());
  for (const Step& step : steps) numbers.push_back(step.number);
  return numbers;
}

std::vector<std::string> left_out_of(const JobLog& log) {
  std::vector<std::string> texts;
  for (const LeftOutStep& step : joblog::steady_steps(log).left_out) {
    texts.push_back(fmt::format("{} {}", step.number, step.reason));
  }
  return texts;
}

std::string setting_of(const JobLog& log, const std::string& name) {
  for (const joblog::Setting& setting : log.settings) {
    if (setting.name == name) return setting.value;
  }
  return "(none)";
}

MegatronLog& MegatronLog::steps(int count, double ms, const std::string& loss) {
  for (int index = 0; index < count; ++index) {
    clock_ms_ += ms;
    const auto clock = static_cast<int64_t>(clock_ms_);
    line(fmt::format(
        " [2026-03-01 {:02}:{:02}:{:02}.{:03}] iteration {:8}/    5000 | consumed samples: 96 | elapsed time per "
        "iteration (ms): {:.1f} | global batch size:    32 | lm loss: {} | loss scale: 1.0 | grad norm: 1.5 |",
        clock / 3'600'000, clock / 60'000 % 60, clock / 1000 % 60, clock % 1000, ++step_, ms, loss));
  }
  return *this;
}

MegatronLog& MegatronLog::line(const std::string& text) {
  text_ += text + "\n";
  return *this;
}

MegatronLog& MegatronLog::checkpoint(double ms) {
  clock_ms_ += ms;
  line(fmt::format("saving checkpoint at iteration {:7} to /checkpoints", step_));
  return line(fmt::format("    save-checkpoint ................................: ({:.2f}, {:.2f})", ms - 1, ms));
}

MegatronLog& MegatronLog::evaluation(double ms) {
  clock_ms_ += ms;
  line(fmt::format("    evaluate .......................................: ({:.2f}, {:.2f})", ms - 1, ms));
  return line(fmt::format(" validation loss at iteration {} | lm loss value: 2.6E+00 |", step_));
}

MegatronLog& MegatronLog::restart(double down_ms, int64_t from_step) {
  clock_ms_ += down_ms;
  step_ = from_step;
  return line("[before the start of training step] datetime: 2026-03-01 00:00:00");
}

}  // namespace onpar::test
