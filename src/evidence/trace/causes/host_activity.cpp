#include "trace/causes/host_activity.h"

#include "base/text.h"
#include "trace/vocabulary.h"

namespace onpar::trace {
namespace {

// Eager PyTorch launches every 5 to 100 us, and a millisecond without a launch is a stall. Between the two the share
// rises evenly, so that a pause near the edge cannot jump from one cause to another between two runs.
constexpr Nanos longest_dispatch = 400 * microsecond;
constexpr Nanos shortest_stall = 1200 * microsecond;

// After the queue has been emptied, the GPU waits for each of the next launches until the host is ahead again.
constexpr int launches_to_refill = 32;

constexpr Nanos far = INT64_MAX / 2;

bool is_python(std::string_view name) { return contains(name, ".py("); }

}  // namespace

double stall_share_of(Nanos pause) {
  return std::clamp(to_ms(pause - longest_dispatch) / to_ms(shortest_stall - longest_dispatch), 0.0, 1.0);
}

bool is_staged(const GpuEvent& event) {
  return event.pageable && (event.direction == Direction::device_to_host || event.bytes >= smallest_bulk_copy);
}

Cause cause_of_copy(const GpuEvent& copy) {
  const bool is_small = copy.bytes > 0 ? copy.bytes < smallest_bulk_copy : copy.time.length() < 10 * microsecond;
  if (is_small && copy.direction == Direction::device_to_host) return Cause::host_sync;
  return copy.pageable ? Cause::pageable_copy : Cause::exposed_transfer;
}

HostActivity::HostActivity(const DeviceView& device) : device_(device) {
  for (const GpuEvent& event : device.events) {
    const ApiCall* launch = device.launch_of(event);
    if (launch != nullptr && is_compute(event.work) && !drives_gpu(launch->thread)) threads_.push_back(launch->thread);
  }
  if (threads_.empty()) return;
  find_pauses();
  find_long_spans();
  find_stretches();
  follow_drains();
}

void HostActivity::find_pauses() {
  pauses_ = find_named_pauses(device_, threads_);
  std::vector<Interval> all;
  std::vector<Interval> loading;
  for (const NamedPause& pause : pauses_) {
    all.push_back(pause.time);
    if (pause.cause != Cause::input_stall) continue;
    // The DataLoader's own range says whether it has workers.
    if (loading.empty() || (pause.name.starts_with("enumerate(") && !loader_name_.starts_with("enumerate(")))
      loader_name_ = shortened(pause.name, 120);
    loading.push_back(pause.time);
  }
  named_ = IntervalSet(std::move(all));
  loading_ = IntervalSet(std::move(loading));
}

std::span<const NamedPause> HostActivity::named_pauses(Interval window) const {
  if (window.empty() || pauses_.empty()) return {};
  return {std::ranges::upper_bound(pauses_, window.start, {}, [](const NamedPause& it) { return it.time.end; }),
          std::ranges::lower_bound(pauses_, window.end, {}, [](const NamedPause& it) { return it.time.start; })};
}

const NamedPause* HostActivity::named_at(Nanos time) const {
  const std::span<const NamedPause> found = named_pauses({time, time + 1});
  return found.empty() ? nullptr : found.data();
}

void HostActivity::find_long_spans() {
  const auto consider = [&](const auto& spans) {
    for (const auto& span : spans) {
      if (span.time.length() <= longest_dispatch / 2 || !drives_gpu(span.thread)) continue;
      // The mark of a whole step says nothing about a pause in it.
      const std::string_view name = device_.names[span.name];
      if (!name.starts_with("ProfilerStep") &&
          !name.substr(0, name.find_last_not_of("0123456789") + 1).ends_with("step "))
        long_spans_.push_back({span.time, span.name, span.thread});
    }
  };
  consider(device_.process.ranges);
  consider(device_.process.frames);
  consider(device_.process.calls);
}

void HostActivity::find_stretches() {
  const Process& process = device_.process;
  std::vector<const GpuEvent*> launched(process.calls.size());
  for (const GpuEvent& event : process.gpu) {
    if (event.launch != no_index) launched[event.launch] = &event;
  }
  const std::vector<bool> waits = device_.names.map(waits_for_gpu);

  stretches_.reserve(process.gpu.size());
  Nanos previous_end = -far;
  const auto add = [&](HostCall host_call, Nanos until) {
    host_call.pause = {previous_end, std::max(previous_end, until)};
    host_call.stall_share = stall_share_of(host_call.pause.length() - named_.length_within(host_call.pause));
    if (host_call.call != nullptr && !host_call.blocks && !host_call.waits_for_its_kernel())
      host_call.call_stall_share = stall_share_of(host_call.call->time.length());
    previous_end = host_call.end();
    stretches_.push_back(host_call);
    stretch_ends_.push_back(previous_end);
  };
  for (size_t index = 0; index < process.calls.size(); ++index) {
    const ApiCall& call = process.calls[index];
    const GpuEvent* event = launched[index];
    const bool blocks = waits[call.name] || (event != nullptr && is_staged(*event));
    if ((event != nullptr || blocks) && drives_gpu(call.thread)) {
      add({.call = &call, .launched = event, .blocks = blocks}, call.time.start);
    }
  }
  add({}, far);
}

double HostActivity::launching_idle_ms(const HostCall& host_call) const {
  const Interval whole{host_call.pause.start, host_call.end()};
  const Nanos idle = whole.length() - device_.compute_or_comm.length_within(whole) - named_.length_within(whole);
  return std::max(0.0, to_ms(idle) - host_call.stalled_ms(whole));
}

// Without its waits the host would be ahead by the time that it spent in them, so they can cost no more than that.
// A host that is behind anyway waits for nothing, and the idle time after such a call is not the call's doing.
void HostActivity::follow_drains() {
  double lead_ms = 0;
  Index drain = no_index;
  Cause cause = Cause::launch_bound;
  int launches_since = 0;
  for (Index index = 0; index < stretches_.size(); ++index) {
    HostCall& host_call = stretches_[index];
    if (host_call.blocks) {
      // A blocking copy is an asynchronous one and then a wait, and the wait is the copy's doing.
      const auto is_copy = [](const HostCall& each) {
        return each.launched != nullptr && each.launched->work == Work::copy;
      };
      const bool follows_copy =
          index > 0 && is_copy(stretches_[index - 1]) && host_call.pause.length() < 100 * microsecond;
      const Index origin = !is_copy(host_call) && follows_copy ? index - 1 : index;
      const GpuEvent* copy = is_copy(stretches_[origin]) ? stretches_[origin].launched : nullptr;
      const bool is_bulk =
          copy != nullptr && cause_of_copy(*copy) != Cause::host_sync && copy->direction != Direction::device_to_device;
      cause = is_bulk ? cause_of_copy(*copy) : Cause::host_sync;
      drain = is_bulk ? origin : index;
      launches_since = 0;
      lead_ms += to_ms(host_call.call->time.length());
    } else if (drain != no_index) {
      lead_ms = std::max(0.0, lead_ms - launching_idle_ms(host_call));
      if (lead_ms == 0) drain = no_index;
    }
    if (drain == no_index) continue;
    host_call.cause = cause;
    host_call.drained_by = drain;
    const bool queue_held = host_call.blocks && device_.compute.contains(host_call.end());
    if (queue_held || ++launches_since > launches_to_refill) drain = no_index;
  }
}

const HostCall& HostActivity::host_call_at(Nanos time) const {
  const size_t index = std::ranges::upper_bound(stretch_ends_, time) - stretch_ends_.begin();
  return stretches_[std::min(index, stretches_.size() - 1)];
}

bool HostActivity::has_python_frames() const { return std::ranges::count(device_.names.map(is_python), true) > 0; }

std::string HostActivity::running_during(Interval pause) const {
  struct Innermost {
    std::string_view name;
    Nanos length = INT64_MAX;
  } any, python;
  for (const HostSpan& span : long_spans_) {
    if (span.time.clipped(pause).length() <= pause.length() / 2) continue;
    const std::string_view name = device_.names[span.name];
    if (span.time.length() < any.length) any = {name, span.time.length()};
    if (span.time.length() < python.length && is_python(name)) python = {name, span.time.length()};
  }
  if (python.name.empty() || python.name == any.name) return shortened(any.name, 120);
  return shortened(any.name, 120) + " in " + shortened(python.name, 120);
}

std::string_view HostActivity::operator_around(const ApiCall& call) const {
  const HostSpan* outermost = nullptr;
  for (const HostSpan& frame : device_.process.frames) {
    if (frame.thread != call.thread || !frame.time.contains(call.time.start)) continue;
    if (!device_.names[frame.name].starts_with("aten::")) continue;
    if (outermost == nullptr || frame.time.length() > outermost->time.length()) outermost = &frame;
  }
  return outermost == nullptr ? "" : device_.names[outermost->name];
}

}  // namespace onpar::trace
