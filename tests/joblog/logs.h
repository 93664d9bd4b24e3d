#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "joblog/job_log.h"

namespace onpar::test {

Result<std::optional<joblog::JobLog>> read_text(std::string text, const std::string& pattern = "");

/// The test fails unless the text is a training log.
joblog::JobLog log_of(std::string text, const std::string& pattern = "");
joblog::JobLog corpus_log(const std::string& name);

std::vector<double> times_of(const std::vector<joblog::Step>& steps);
std::vector<int64_t> numbers_of(const std::vector<joblog::Step>& steps);

/// Each as "NUMBER REASON".
std::vector<std::string> left_out_of(const joblog::JobLog& log);

/// The value of a setting, or "(none)".
std::string setting_of(const joblog::JobLog& log, const std::string& name);

/// Constructs a Megatron-LM log whose clock runs with its steps and pauses.
class MegatronLog {
 public:
  MegatronLog& steps(int count, double ms, const std::string& loss = "2.5E+00");
  MegatronLog& line(const std::string& text);
  MegatronLog& checkpoint(double ms);
  MegatronLog& evaluation(double ms);
  MegatronLog& restart(double down_ms, int64_t from_step);

  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] joblog::JobLog read() const { return log_of(text_); }

 private:
  std::string text_;
  int64_t step_ = 0;
  double clock_ms_ = 0;
};

}  // namespace onpar::test
