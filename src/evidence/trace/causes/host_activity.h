#pragma once

#include <string>
#include <vector>

#include "trace/causes/host_pauses.h"
#include "trace/causes/step_breakdown.h"
#include "trace/device_view.h"

namespace onpar::trace {

/// A copy below this size moves a result or a flag. It costs a wait, not bandwidth.
inline constexpr int64_t smallest_bulk_copy = int64_t{64} * 1024;

/// The cause that the time of a copy belongs to, when something waits for it.
Cause cause_of_copy(const GpuEvent& copy);

/// How much of a pause between two launches is a stall, and not the work of launching.
double stall_share_of(Nanos pause);

/// Whatever its call's name says, a copy to pageable memory returns when it is done, and a large one from it nearly so.
bool is_staged(const GpuEvent& event);

/// One call that launches work or waits for it, and the pause since the call before.
struct HostCall {
  Interval pause;
  const ApiCall* call = nullptr;  ///< Null for the time after the last call.
  const GpuEvent* launched = nullptr;
  bool blocks = false;
  double stall_share = 0;             ///< How much of the pause is a stall, and not the work of launching.
  double call_stall_share = 0;        ///< The same for a launch that hangs, as one does while it loads its kernel.
  Cause cause = Cause::launch_bound;  ///< Of a wait during the rest of the pause.
  Index drained_by = no_index;        ///< The stretch whose call emptied the queue, if that is the cause.

  [[nodiscard]] Nanos end() const { return call == nullptr ? pause.end : std::max(pause.end, call->time.end); }

  [[nodiscard]] bool waits_for_its_kernel() const {
    return launched != nullptr && launched->work == Work::kernel && launched->time.end <= call->time.end;
  }

  /// How much of a time is a stall.
  [[nodiscard]] double stalled_ms(Interval time) const {
    const Nanos in_call = time.clipped({pause.end, end()}).length();
    return stall_share * to_ms(time.clipped(pause).length()) + call_stall_share * to_ms(in_call);
  }
};

/// What the threads that launch a process's kernels were doing, at any time.
class HostActivity {
 public:
  explicit HostActivity(const DeviceView& device);

  /// They cover all time, in order. Empty if the trace has no launches.
  [[nodiscard]] std::span<const HostCall> stretches() const { return stretches_; }
  [[nodiscard]] const HostCall& host_call_at(Nanos time) const;

  [[nodiscard]] bool drives_gpu(ThreadId thread) const { return std::ranges::count(threads_, thread) > 0; }

  [[nodiscard]] const IntervalSet& named() const { return named_; }
  [[nodiscard]] std::span<const NamedPause> named_pauses(Interval window) const;
  [[nodiscard]] const NamedPause* named_at(Nanos time) const;

  /// Calls `inside(part, pause)` and `outside(part)` with the consecutive parts of the window.
  template <typename Inside, typename Outside>
  void partition(Interval window, const Inside& inside, const Outside& outside) const {
    for (const NamedPause& pause : named_pauses(window)) {
      if (pause.time.start > window.start) outside(Interval{window.start, pause.time.start});
      inside(pause.time.clipped(window), pause);
      window.start = pause.time.end;
    }
    if (!window.empty()) outside(window);
  }

  [[nodiscard]] const IntervalSet& loading() const { return loading_; }
  [[nodiscard]] const std::string& loader_name() const { return loader_name_; }

  [[nodiscard]] bool has_python_frames() const;

  /// The Python frame, range, operator or call that filled most of a pause. Empty if the trace shows none.
  [[nodiscard]] std::string running_during(Interval pause) const;

  /// The outermost operator around a call, such as "aten::item". Empty if the trace shows none.
  [[nodiscard]] std::string_view operator_around(const ApiCall& call) const;

 private:
  void find_pauses();
  [[nodiscard]] double launching_idle_ms(const HostCall& host_call) const;
  void find_long_spans();
  void find_stretches();
  void follow_drains();

  const DeviceView& device_;
  std::vector<ThreadId> threads_;
  std::vector<NamedPause> pauses_;
  IntervalSet named_;
  IntervalSet loading_;
  std::string loader_name_;
  std::vector<HostSpan> long_spans_;  // Those that could fill most of a stall.
  std::vector<HostCall> stretches_;
  std::vector<Nanos> stretch_ends_;  // A search of these stays in the cache.
};

}  // namespace onpar::trace
