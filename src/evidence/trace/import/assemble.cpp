#include "trace/import/assemble.h"

#include <array>
#include <map>
#include <ranges>
#include <tuple>
#include <vector>

#include "base/text.h"
#include "trace/import/link_operators.h"
#include "trace/trace.h"
#include "trace/vocabulary.h"

namespace onpar::trace {
namespace {

// ROCm's profiler now and then gives a kernel an end that is far too late. Length alone proves nothing, since a kernel
// can really hang; but then all that was queued behind it waits too.

/// By event, the latest that it can have ended.
using LatestEnds = std::map<Index, Nanos>;

/// The next two events of a stream. A dependent launch starts before its predecessor ends, so only ends tell.
using Followers = std::array<std::optional<Interval>, 2>;

bool outlasts(const GpuEvent& event, const Followers& followers, bool has_dependent_launch) {
  constexpr Nanos rounding = 100 * microsecond;
  const std::optional<Interval>& last = has_dependent_launch && followers[1] ? followers[1] : followers[0];
  return last && event.time.end > std::max(last->end, followers[0]->end) + rounding;
}

LatestEnds ends_by_stream_order(const Process& process, const Names& names) {
  struct Stream {
    Followers next;
    Followers of_later_launches;  // The branches of one graph may run side by side.
    int64_t correlation = 0;
  };
  const bool is_rocm = !process.calls.empty() && names[process.calls.front().name].starts_with("hip");
  std::map<std::pair<int32_t, int32_t>, Stream> streams;
  LatestEnds ends;
  for (const GpuEvent& event : std::views::reverse(process.gpu)) {
    Stream& stream = streams[{event.device, event.stream}];
    if (event.correlation == 0 || event.correlation != stream.correlation) stream.of_later_launches = stream.next;
    stream.correlation = event.correlation;
    Interval time = event.time;
    if (outlasts(event, stream.of_later_launches, !is_rocm)) {
      time.end = stream.next[0]->start;
      ends.emplace(static_cast<Index>(&event - process.gpu.data()), time.end);
    }
    stream.next = {time, stream.next[0]};
  }
  return ends;
}

// The last event of a stream has no follower, but the host may have seen the whole GPU finish.
void add_ends_by_synchronisation(const Process& process, const Names& names, LatestEnds& ends) {
  constexpr Nanos clock_skew = 10 * millisecond;
  if (process.gpu.front().device != process.gpu.back().device) return;
  const std::vector<bool> waits = names.map([](std::string_view name) { return name.ends_with("DeviceSynchronize"); });
  std::vector<Interval> syncs;
  for (const ApiCall& call : process.calls) {
    if (waits[call.name]) syncs.push_back(call.time);
  }
  for (Index index = 0; index < process.gpu.size(); ++index) {
    const GpuEvent& event = process.gpu[index];
    if (event.time.length() < clock_skew || event.launch == no_index) continue;
    const auto sync = std::ranges::lower_bound(syncs, process.calls[event.launch].time.end, {}, &Interval::start);
    if (sync == syncs.end() || sync->end < event.time.start) continue;
    if (event.time.end - sync->end > std::max(clock_skew, event.time.length() / 2)) ends.emplace(index, sync->end);
  }
}

/// Shortens the GPU events that the rest of the trace proves to have ended sooner, and lists them as they were.
/// The events must be in order, and tied to their launches.
std::vector<GpuEvent> shorten_overlong_events(Process& process, const Names& names) {
  if (process.gpu.empty()) return {};
  LatestEnds ends = ends_by_stream_order(process, names);
  add_ends_by_synchronisation(process, names, ends);
  if (ends.empty()) return {};

  struct Kernel {
    int64_t overlong = 0;
    int64_t ordinary = 0;
    Nanos longest_ordinary = 0;
  };
  std::vector<Kernel> kernels(names.size());
  for (Index index = 0; index < process.gpu.size(); ++index) {
    Kernel& kernel = kernels[process.gpu[index].name];
    const bool is_overlong = ends.contains(index);
    ++(is_overlong ? kernel.overlong : kernel.ordinary);
    if (!is_overlong) kernel.longest_ordinary = std::max(kernel.longest_ordinary, process.gpu[index].time.length());
  }

  std::vector<GpuEvent> shortened;
  for (const auto& [index, latest_end] : ends) {
    GpuEvent& event = process.gpu[index];
    const Kernel& kernel = kernels[event.name];
    // A kernel that mostly runs over others does so in truth: the trace has put two streams under one number.
    if (kernel.overlong > kernel.ordinary + 1) continue;
    shortened.push_back(event);
    event.time.end = latest_end;
    if (kernel.ordinary > 0) event.time.end = std::min(latest_end, event.time.start + kernel.longest_ordinary);
  }
  return shortened;
}

constexpr auto by_start = [](const auto& event) { return event.time.start; };

template <typename Events, typename Key>
void order(Events& events, const Key& key) {
  if (!std::ranges::is_sorted(events, {}, key)) std::ranges::stable_sort(events, {}, key);
}

// Kineto clamps a start that it cannot convert to 0, and a lost end stamp makes a duration overflow.
int64_t drop_impossible_times(Process& process) {
  Interval starts{INT64_MAX, INT64_MIN};
  const auto each_list = [&](const auto& visit) {
    return visit(process.gpu) + visit(process.calls) + visit(process.ranges) + visit(process.frames);
  };
  const size_t count = each_list([&](const auto& events) {
    for (const auto& event : events) {
      if (event.time.start == 0) continue;
      starts = {std::min(starts.start, event.time.start), std::max(starts.end, event.time.start)};
    }
    return events.size();
  });
  if (starts.end < starts.start || count < 2) return 0;

  const bool zero_is_impossible = starts.start > 600 * second;
  const Nanos longest = starts.length() + 600 * second;
  return static_cast<int64_t>(each_list([&](auto& events) {
    return std::erase_if(events, [&](const auto& event) {
      return (event.time.start == 0 && zero_is_impossible) || event.time.length() > longest;
    });
  }));
}

struct KernelKind {
  Work work = Work::kernel;
  Direction direction = Direction::other;
  bool pageable = false;
};

void classify(Process& process, const Names& names, const ImportOptions& options) {
  std::vector<std::optional<KernelKind>> kinds(names.size());
  for (GpuEvent& event : process.gpu) {
    std::optional<KernelKind>& kind = kinds[event.name];
    if (!kind) {
      const std::string_view name = names[event.name];
      kind = {work_of_kernel(name, options.communication_patterns), direction_of_copy(name),
              contains(name, "Pageable")};
    }
    if (event.work == Work::kernel) event.work = kind->work;
    if (event.work != Work::copy) continue;
    event.direction = kind->direction;
    event.pageable = kind->pageable;
  }
}

void link_launches(Process& process) {
  std::vector<std::pair<int64_t, Index>> calls;
  calls.reserve(process.calls.size());
  for (const ApiCall& call : process.calls) calls.emplace_back(call.correlation, static_cast<Index>(calls.size()));
  order(calls, std::identity());
  auto found = calls.begin();
  for (GpuEvent& event : process.gpu) {
    // Kernels mostly run in the order of their launches.
    const std::pair wanted(event.correlation, Index{0});
    constexpr ptrdiff_t nearby = 8;
    const bool is_near = calls.end() - found > nearby && *found < wanted && wanted <= found[nearby];
    found = is_near ? std::lower_bound(found, found + nearby, wanted) : std::ranges::lower_bound(calls, wanted);
    if (event.correlation != 0 && found != calls.end() && found->first == event.correlation)
      event.launch = found->second;
  }
}

// Older PyTorch says only "nccl:all_to_all" on the host, and runs it as a kernel named SendRecv.
void add_collectives_from_ranges(Process& process, const Names& names) {
  const std::vector<bool> names_one =
      names.map([](std::string_view name) { return name.starts_with("nccl") && !collective_operation(name).empty(); });
  for (const auto* spans : {&process.ranges, &process.frames}) {
    for (const HostSpan& span : *spans) {
      if (names_one[span.name]) process.collectives.push_back({.on_host = span, .operation = span.name});
    }
  }
}

void link_collectives(Process& process) {
  std::vector<Index> on_host;
  for (Index index = 0; index < process.collectives.size(); ++index) {
    if (!process.collectives[index].on_host.time.empty()) on_host.push_back(index);
  }
  const auto start_of = [&](Index index) { return process.collectives[index].on_host.time.start; };
  order(on_host, start_of);

  constexpr int deepest_nesting = 6;
  for (GpuEvent& event : process.gpu) {
    if (event.work != Work::communication || event.collective != no_index || event.launch == no_index) continue;
    const ApiCall& launch = process.calls[event.launch];
    auto candidate = std::ranges::upper_bound(on_host, launch.time.start, {}, start_of);
    for (int tried = 0; tried < deepest_nesting && candidate != on_host.begin(); ++tried) {
      const Collective& around = process.collectives[*--candidate];
      if (around.on_host.thread != launch.thread || !around.on_host.time.contains(launch.time.start)) continue;
      if (event.collective == no_index || around.group_size > 0) event.collective = *candidate;
    }
  }
}

}  // namespace

void assemble(Trace& trace, const ImportOptions& options) {
  for (Process& process : trace.processes) {
    trace.skipped += drop_impossible_times(process);
    classify(process, trace.names, options);
    order(process.gpu, [](const GpuEvent& event) { return std::tuple(event.device, event.time.start); });
    order(process.calls, by_start);
    order(process.ranges, by_start);
    link_launches(process);
    process.overlong = shorten_overlong_events(process, trace.names);
    add_collectives_from_ranges(process, trace.names);
    link_collectives(process);
    link_operators(process, trace.names);
  }
}

void note_fact(std::string& fact, std::string_view value) {
  constexpr size_t longest = 80;
  value = trim(value);
  if (value.size() <= longest && value.find_first_of("=/\\\n") == std::string_view::npos) fact = printable(value);
}

}  // namespace onpar::trace
