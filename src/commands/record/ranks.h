#pragma once

#include <deque>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "record/options.h"
#include "recording/steps.h"
#include "system/line_socket.h"

// The recorder's end of the module inside the job (plugins/python/onpar_job).
namespace onpar::record {

enum class Phase { starting, step, compile, checkpoint, evaluation, window };
ONPAR_NAMES(Phase, "starting", "step", "compile", "checkpoint", "evaluation", "window")

/// It comes again when the process learns its rank.
struct Hello {
  int64_t pid = 0;
  int64_t stack_signal = 0;  ///< 0 if the job uses that signal itself.
  std::optional<int64_t> rank;
  std::optional<int64_t> local_rank;
  std::optional<int64_t> world_size;

  ONPAR_FIELDS(pid, stack_signal, rank, local_rank, world_size)
};

struct Beat {
  int64_t step = 0;
  Phase phase = Phase::starting;

  ONPAR_FIELDS(step, phase)
};

/// What the tuner's changes have found in a job (plugins/python/onpar_changes).
struct ChangesReport {
  std::set<std::string> acted;
  std::map<std::string, std::string> aside;  ///< With the reason.
  std::set<std::string> traits;              ///< What the job has that a change could act on.

  ONPAR_FIELDS(acted, aside, traits)
};

/// One member is set.
struct FromJob {
  std::optional<Hello> hello;
  std::optional<Beat> beat;
  recording::StepEntry entry;
  std::optional<std::string> refusal;    ///< With a window: why it has no trace.
  std::optional<std::string> aside;      ///< Why the module has stopped observing.
  bool stopped = false;                  ///< It waits at the step of ToJob::stop_after.
  std::optional<ChangesReport> waiting;  ///< A trial waits for ToJob::go.

  ONPAR_FIELDS(hello, beat, entry | flattened, refusal, aside, stopped, waiting)
};

struct WindowOrder {
  int64_t id = 0;  ///< Each is carried out once.
  recording::Purpose purpose = recording::Purpose::timeline;
  int64_t first = 0;  ///< It opens before this step, or as soon after as it can.
  int64_t steps = 0;  ///< The first of them is not kept.
  int64_t most_bytes = 0;

  ONPAR_FIELDS(id, purpose, first, steps, most_bytes)
};

/// For a trial of the tuner's, which waits after its first step.
struct Go {
  int64_t steps = 0;  ///< Until it waits again. With 0 it never does.
  std::optional<std::map<std::string, std::string>> settings;
  std::optional<WindowOrder> window;

  ONPAR_FIELDS(steps, settings | if_set, window | if_set)
};

struct ToJob {
  std::optional<std::vector<WindowOrder>> windows;  ///< They replace those that have not opened.
  std::optional<int64_t> stop_after;
  bool flight_record = false;
  std::optional<Go> go;

  ONPAR_FIELDS(windows | if_set, stop_after | if_set, flight_record | if_set, go | if_set)
};

/// A process of the job that has a model, an optimizer or a process group.
struct RankState {
  LineSocket socket;
  int64_t pid = 0;
  int64_t stack_signal = 0;
  std::optional<int64_t> rank;
  std::optional<int64_t> local_rank;
  std::optional<int64_t> world_size;

  int64_t step = 0;  ///< How many the host has finished. It is at most 0.2 s old, unless the GIL is never released.
  Phase phase = Phase::starting;
  Clock::time_point changed_at = Clock::now();  ///< When the step or the phase last did.
  std::deque<double> recent_ms;                 ///< Of the last 100 steps that the GPU has finished, pauses included.
  std::string aside;                            ///< If set, the module has stopped, and silence means nothing.
  bool is_stopped = false;                      ///< By --stop-after.
  bool has_ended = false;

  std::vector<FromJob> unread;

  /// The kernel's word, since a job in a container of its own numbers its processes differently. 0 if it has none.
  [[nodiscard]] int64_t pid_here() const;
  void order(const ToJob& order) { socket.send(encode(order)); }
};

class Ranks {
 public:
  /// `socket` is the path that the job has in ONPAR_JOB_SOCKET.
  static Result<Ranks> listen(const std::string& socket);

  /// Admits new processes, and takes in what all have sent. It does not wait.
  void hear();

  [[nodiscard]] std::list<RankState>& all() { return all_; }

  /// Every thread's, as faulthandler prints them. It needs no GIL.
  [[nodiscard]] Result<std::string> python_stacks(const RankState& rank,
                                                  milliseconds within = milliseconds(2000)) const;

  /// PyTorch's flight recorder, as JSON. It needs the GIL, which a rank that waits in a collective does not hold.
  [[nodiscard]] Result<std::string> flight_record(RankState& rank, milliseconds within = milliseconds(5000)) const;

  /// Where the rank leaves a file, such as the trace of the window that opened at some step.
  [[nodiscard]] std::string file_of(const RankState& rank, std::string_view name) const;

 private:
  Ranks(std::string socket, Descriptor listener) : socket_(std::move(socket)), listener_(std::move(listener)) {}

  std::string socket_;
  Descriptor listener_;
  std::list<RankState> all_;
};

/// A socket that does not block.
Result<Descriptor> listen_at(const std::string& path);

}  // namespace onpar::record
