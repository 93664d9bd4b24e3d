#include "trace/steps/steps.h"

#include <cmath>

#include "base/statistics.h"
#include "trace/steps/marks.h"
#include "trace/steps/period.h"

namespace onpar::trace {
namespace {

template <typename Unwanted>
void leave_out(Steps& steps, std::string_view reason, const Unwanted& is_unwanted) {
  std::erase_if(steps.kept, [&](const Step& step) {
    if (!is_unwanted(step)) return false;
    steps.left_out.push_back({step.number, std::string(reason)});
    return true;
  });
}

std::vector<double> times_of(const std::vector<Step>& steps) {
  std::vector<double> times(steps.size());
  std::ranges::transform(steps, times.begin(), [](const Step& step) { return to_ms(step.window.length()); });
  return times;
}

// The recording or the file may end inside the last step, and the recording may begin inside the first.
void leave_out_stubs(Steps& steps, bool truncated) {
  const bool ends_in_work = !steps.kept.empty() && steps.kept.back().event_count > 0;
  leave_out(steps, "no GPU work", [](const Step& step) { return step.event_count == 0 || step.window.empty(); });
  if (steps.kept.empty() || steps.found_by == kernel_period) return;

  const Step last = steps.kept.back();
  if (steps.kept.size() == 1) {
    if (truncated && !ends_in_work) leave_out(steps, "incomplete", [](const Step&) { return true; });
    return;
  }
  const size_t fewest =
      std::ranges::min_element(std::span(steps.kept).first(steps.kept.size() - 1), {}, &Step::event_count)->event_count;
  // With only two steps, the first may be the odd one: it may hold the start-up.
  const double share = static_cast<double>(last.event_count) / static_cast<double>(fewest);
  if (share < (truncated ? 1.0 : steps.kept.size() > 2 ? 0.8 : 0.2)) {
    leave_out(steps, "incomplete", [&](const Step& step) { return step.number == last.number; });
  }
  if (steps.kept.size() > 2 &&
      2 * steps.kept[0].event_count < std::min(steps.kept[1].event_count, steps.kept[2].event_count)) {
    leave_out(steps, "incomplete", [first = steps.kept[0].number](const Step& step) { return step.number == first; });
  }
}

void leave_out_warm_up(Steps& steps) {
  const std::vector<double> times = times_of(steps.kept);
  size_t count = warm_up_count(times);
  // After a cold start the GPU is rested, and runs the next steps above its sustained clock.
  if (times.size() >= 8 && times.front() > 2 * median(times)) count = std::max<size_t>(count, 3);
  if (count == 0) return;
  // A job that is past its first steps, and has run an ordinary one, is warm: a slow step after that is a pause.
  constexpr int64_t first_warm_step = 3;
  const double typical = median(std::span(times).subspan(count));
  if (steps.kept.front().number >= first_warm_step && std::abs(times.front() - typical) < 0.05 * typical) return;
  leave_out(steps, "warm-up", [first = steps.kept[count].number](const Step& step) { return step.number < first; });
}

}  // namespace

Steps find_steps(const DeviceView& device, std::optional<StepWindow> window, bool truncated) {
  Steps steps;
  for (const auto find : {steps_from_named_ranges, steps_from_kernel_period, steps_from_repeated_ranges}) {
    steps = find(device);
    if (!steps.found_by.empty()) break;
  }
  leave_out_stubs(steps, truncated);
  if (window) {
    leave_out(steps, "outside --steps", [&](const Step& step) { return !window->contains(step.number); });
  } else {
    leave_out_warm_up(steps);
  }
  std::ranges::sort(steps.left_out, {}, &LeftOutStep::number);
  return steps;
}

}  // namespace onpar::trace
