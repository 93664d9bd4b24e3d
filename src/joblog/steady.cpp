#include "joblog/steady.h"

#include <algorithm>
#include <span>

namespace onpar::joblog {
namespace {

bool starts_up(const Step& step) { return step.unfit == "warm-up" || step.unfit == "restart"; }

/// How many of an attempt's first lines come before it settles.
size_t unsettled_lines(std::span<const Step> attempt) {
  std::vector<double> times;
  std::vector<size_t> indices;
  for (size_t index = 0; index < attempt.size(); ++index) {
    if (!attempt[index].unfit.empty() && !starts_up(attempt[index])) continue;
    times.push_back(attempt[index].slowness());
    indices.push_back(index);
  }
  const size_t count = warm_up_count(times);
  return count == 0 ? 0 : indices[count - 1] + 1;
}

}  // namespace

SteadySteps steady_steps(const JobLog& log, std::optional<StepWindow> window) {
  SteadySteps steady;
  for (auto begin = log.steps.begin(); begin != log.steps.end();) {
    const auto end =
        std::find_if(begin, log.steps.end(), [&](const Step& step) { return step.attempt != begin->attempt; });
    const std::span<const Step> attempt(begin, end);
    const size_t unsettled = window ? 0 : unsettled_lines(attempt);
    for (size_t index = 0; index < attempt.size(); ++index) {
      const Step& step = attempt[index];
      if (window && !window->contains(step.number)) continue;
      std::string_view reason = step.unfit;
      if (reason.empty() && index < unsettled) reason = step.attempt == 0 ? "warm-up" : "restart";
      if (reason.empty()) {
        steady.kept.push_back(step);
      } else {
        steady.left_out.push_back({step.number, std::string(reason)});
      }
    }
    begin = end;
  }
  return steady;
}

}  // namespace onpar::joblog
