#include "trace/replay/simulation.h"

#include <algorithm>
#include <optional>

namespace onpar::trace {
namespace {

constexpr Nanos never = INT64_MIN / 2;

// How many launches the driver lets the host be ahead.
constexpr size_t queue_depth = 1024;

}  // namespace

/// One replay. Its times are on the common clock.
class Simulation::Run {
 public:
  Run(const Simulation& simulation, const Durations& durations, bool is_as_recorded)
      : simulation_(simulation), durations_(durations), traces_path_(is_as_recorded) {
    for (const RankGraph& rank : simulation.ranks_) {
      const std::vector<Task>& tasks = rank.graph->tasks;
      const Step& step = rank.steps.front().step;
      State& state = states_.emplace_back();
      state.host = (is_as_recorded ? step.host.start : step.window.start) + rank.offset;
      state.ends.assign(tasks.size(), never);
      state.last_on_stream.assign(rank.graph->streams.size(), no_index);
      state.queue.assign(queue_depth, never);
      if (!is_as_recorded) continue;
      state.causes.assign(tasks.size(), {0, no_index});
      for (Index index = 0; index < rank.first(); ++index) {
        state.ends[index] = tasks[index].end + rank.offset;
        if (tasks[index].kind == Task::Kind::gpu) state.last_on_stream[tasks[index].stream] = index;
      }
    }
    for (State& state : states_) {
      for (const Index task : state.last_on_stream)
        state.stream_free.push_back(task == no_index ? never : state.ends[task]);
    }
  }

  void go_round() {
    meetings_.assign(simulation_.meeting_sizes_.size(), {});
    for (size_t rank = 0; rank < states_.size(); ++rank) start_round(rank);
    for (bool is_done = false; !is_done;) {
      bool has_moved = false;
      is_done = true;
      for (size_t rank = 0; rank < states_.size(); ++rank) {
        has_moved |= advance(rank);
        is_done &= states_[rank].next == simulation_.ranks_[rank].end();
      }
      if (!is_done && !has_moved) break_deadlock();
    }
    ++round_;
  }

  /// When the host and the GPU are both done.
  [[nodiscard]] Nanos caught_up(size_t rank) const {
    Nanos time = states_[rank].host;
    for (const Nanos free : states_[rank].stream_free) time = std::max(time, free);
    return time;
  }

  [[nodiscard]] std::vector<PathTask> path_through(const GraphStep& step) const {
    const std::vector<Nanos>& ends = states_.front().ends;
    if (step.first_task == step.end_task) return {};
    const auto last = std::max_element(ends.begin() + step.first_task, ends.begin() + step.end_task);
    const Nanos start = *last - step.step.window.length();
    std::vector<PathTask> path;
    Nanos until = *last;
    for (Member at{0, static_cast<Index>(last - ends.begin())}; at.task != no_index && until > start;) {
      const Member cause = states_[at.rank].causes[at.task];
      const Nanos from = cause.task == no_index ? start : std::max(start, states_[cause.rank].ends[cause.task]);
      if (from < until) path.push_back({at.rank, at.task, {from - start, until - start}});
      until = std::min(until, from);
      at = cause;
    }
    std::ranges::reverse(path);
    return path;
  }

 private:
  /// The earliest that a task can go on, and the task that decides it.
  struct Ready {
    Nanos time = never;
    Member cause{0, no_index};

    void after(Nanos other, Member task) {
      if (other > time) *this = {other, task};
    }
  };

  struct Meeting {
    size_t arrived = 0;
    Ready last;
  };

  struct State {
    Index next = 0;
    Nanos host = 0;
    Index last_on_host = no_index;
    std::vector<Nanos> ends;
    std::vector<Member> causes;
    std::vector<Nanos> stream_free;
    std::vector<Index> last_on_stream;
    std::vector<Nanos> queue;  // A ring of the ends of the latest launches.
    size_t launches = 0;
    std::optional<Ready> waiting;  // At a meeting.
  };

  // Work from before the first step stands for the same work at the end of the round before.
  void start_round(size_t rank) {
    const RankGraph& own = simulation_.ranks_[rank];
    State& state = states_[rank];
    state.next = own.first();
    std::vector<Nanos> last_ends(state.stream_free.size(), never);
    for (Index index = own.first(); round_ > 0 && index-- > 0;) {
      const Task& task = own.graph->tasks[index];
      if (task.kind != Task::Kind::gpu) continue;
      last_ends[task.stream] = std::max(last_ends[task.stream], task.end);
      state.ends[index] = std::max(never, state.stream_free[task.stream] - (last_ends[task.stream] - task.end));
    }
  }

  // Inlined, a task's `Ready` stays in registers.
  [[gnu::flatten]] bool advance(size_t rank) {
    const RankGraph& own = simulation_.ranks_[rank];
    State& state = states_[rank];
    const Index before = state.next;
    const bool was_waiting = state.waiting.has_value();
    for (const Index end = own.end(); state.next < end; ++state.next) {
      const Task& task = own.graph->tasks[state.next];
      const Nanos duration = durations_.by_rank[rank][state.next];
      if (task.kind != Task::Kind::gpu) {
        run_on_host(rank, task, duration);
      } else if (!run_on_gpu(rank, task, duration)) {
        break;
      }
    }
    return state.next != before || was_waiting != state.waiting.has_value();
  }

  void run_on_host(size_t rank, const Task& task, Nanos duration) {
    const RankGraph& own = simulation_.ranks_[rank];
    State& state = states_[rank];
    Ready done{state.host, {rank, state.last_on_host}};
    if (task.kind == Task::Kind::paced && duration > 0) {
      const Nanos origin = own.steps.front().step.host.start;
      const Nanos since = task.end - origin + round_ * (own.steps.back().step.host.end - origin);
      const auto made = static_cast<Nanos>(durations_.loader_scale * static_cast<double>(since));
      done.time = std::max(done.time + std::min(duration, millisecond), origin + own.offset + made);
    } else if (duration != Durations::removed) {
      done.time += duration;
      for (const Edge& edge : task.kind == Task::Kind::wait ? own.graph->edges_of(state.next) : std::span<const Edge>())
        done.after(state.ends[edge.from] + edge.lag, {rank, edge.from});
    }
    state.host = state.ends[state.next] = done.time;
    state.last_on_host = state.next;
    if (traces_path_) state.causes[state.next] = done.cause;
  }

  /// False while other ranks have yet to come.
  bool run_on_gpu(size_t rank, const Task& task, Nanos duration) {
    const RankGraph& own = simulation_.ranks_[rank];
    State& state = states_[rank];
    Ready ready = state.waiting ? *state.waiting : ready_for(rank, task, duration == Durations::removed);
    if (const Membership membership = own.memberships.empty() ? Membership() : own.memberships[state.next];
        membership.meeting != no_index) {
      Meeting& meeting = meetings_[membership.meeting];
      if (!state.waiting) {
        ++meeting.arrived;
        meeting.last.after(ready.time, ready.cause);
      }
      if (membership.waits && meeting.arrived < simulation_.meeting_sizes_[membership.meeting]) {
        state.waiting = ready;
        return false;
      }
      if (membership.waits) ready.after(meeting.last.time, meeting.last.cause);
    }
    finish(rank, task, ready, std::max<Nanos>(0, duration));
    return true;
  }

  Ready ready_for(size_t rank, const Task& task, bool is_removed) {
    const StepGraph& graph = simulation_.graph(rank);
    State& state = states_[rank];
    Ready ready{state.stream_free[task.stream] + (is_removed ? 0 : task.stream_lag),
                {rank, state.last_on_stream[task.stream]}};
    for (const Edge& edge : graph.edges_of(state.next))
      ready.after(state.ends[edge.from] + edge.lag, {rank, edge.from});
    if (is_removed) return ready;
    if (!task.is_launched) {
      // Nothing says when the first work of its stream was asked for.
      if (ready.time < never / 2) ready.time = task.end - task.duration + simulation_.ranks_[rank].offset;
      return ready;
    }
    if (task.starts_launch && !traces_path_) {
      state.host = std::max(state.host, state.queue[state.launches % queue_depth]);
      state.queue[state.launches++ % queue_depth] = ready.time;
    }
    ready.after(state.host + task.launch_lag, {rank, state.last_on_host});
    return ready;
  }

  void finish(size_t rank, const Task& task, const Ready& ready, Nanos duration) {
    State& state = states_[rank];
    state.waiting.reset();
    state.stream_free[task.stream] = state.ends[state.next] = ready.time + duration;
    state.last_on_stream[task.stream] = state.next;
    if (traces_path_) state.causes[state.next] = ready.cause;
  }

  // Ranks may launch exchanges in other orders, on other streams. The first to end then takes as long as it did.
  void break_deadlock() {
    std::optional<Member> first;
    for (size_t rank = 0; rank < states_.size(); ++rank) {
      const Member member{rank, states_[rank].next};
      if (states_[rank].waiting && (!first || simulation_.end_of(member) < simulation_.end_of(*first))) first = member;
    }
    State& state = states_[first->rank];
    const Task& task = simulation_.task_of(*first);
    const Nanos waited = task.duration - simulation_.recorded_.by_rank[first->rank][first->task];
    const Ready ready = *state.waiting;
    finish(first->rank, task, ready, waited + std::max<Nanos>(0, durations_.by_rank[first->rank][first->task]));
    ++state.next;
  }

  const Simulation& simulation_;
  const Durations& durations_;
  bool traces_path_;
  int64_t round_ = 0;
  std::vector<State> states_;
  std::vector<Meeting> meetings_;
};

double Simulation::measured_ms() const {
  double ms = 0;
  for (const RankGraph& rank : ranks_) {
    for (const GraphStep& each : rank.steps) ms += to_ms(each.step.window.length());
  }
  return ms / static_cast<double>(ranks_.size() * step_count());
}

Simulation::Unchanged Simulation::unchanged(int64_t step_number) const {
  Run run(*this, recorded_, true);
  run.go_round();
  double late_ms = 0;
  for (size_t index = 0; index < ranks_.size(); ++index) {
    const RankGraph& rank = ranks_[index];
    Nanos recorded_end = rank.steps.front().step.host.start;
    for (const Task& task : std::span(rank.graph->tasks).first(rank.end()))
      recorded_end = std::max(recorded_end, task.end);
    late_ms += to_ms(run.caught_up(index) - rank.offset - recorded_end);
  }
  const std::span<const GraphStep> all = steps(0);
  const auto step = std::ranges::find(all, step_number, [](const GraphStep& each) { return each.step.number; });
  return {measured_ms() + late_ms / static_cast<double>(ranks_.size() * step_count()),
          run.path_through(step == all.end() ? all.back() : *step)};
}

double Simulation::steady_ms(const Durations& durations) const {
  Run run(*this, durations, false);
  run.go_round();
  std::vector<Nanos> first_ends(ranks_.size());
  for (size_t rank = 0; rank < ranks_.size(); ++rank) first_ends[rank] = run.caught_up(rank);
  run.go_round();
  double ms = 0;
  for (size_t rank = 0; rank < ranks_.size(); ++rank) ms += to_ms(run.caught_up(rank) - first_ends[rank]);
  return ms / static_cast<double>(ranks_.size() * step_count());
}

}  // namespace onpar::trace
