#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/result.h"
#include "record/ranks.h"
#include "system/files.h"
#include "system/process.h"
#include "system/stopwatch.h"

namespace onpar::tune {

struct TrialLaunch {
  Spawn job;
  std::string place;  ///< The trial's folder. Both of its streams go to output.log there.
  double timeout_s = 0;
  std::function<bool(bool is_led)> should_end;  ///< Asked often. A job is led while it waits for orders.
  bool follows_steps = false;
};

struct TrialExit {
  enum class Kind { exited, timed_out, ended_by_us };

  Kind kind = Kind::exited;
  int code = 0;  ///< As a shell gives it.
  double seconds = 0;
};

/// One run of the job. With the module inside it, it waits after its first step and then goes on only when told.
/// Nothing that it started outlives it, even in a session of its own, as torchrun's ranks are.
class LiveJob {
 public:
  using Rows = std::vector<recording::StepRow>;

  static Result<std::unique_ptr<LiveJob>> start(const TrialLaunch& launch);
  LiveJob(TrialLaunch launch, Result<TemporaryFolder> scratch)
      : launch_(std::move(launch)), scratch_(std::move(scratch)) {}

  /// Until every rank waits. False once the job is over.
  bool await();
  bool advance(const record::Go& order);
  TrialExit finish();

  /// Of the first rank, and of all.
  [[nodiscard]] const Rows& rows() const;
  [[nodiscard]] const std::map<int64_t, Rows>& rows_by_rank() const { return rows_; }
  [[nodiscard]] double last_step_ms() const { return rows().empty() ? 0 : rows().back().ms; }
  [[nodiscard]] const recording::Facts& facts() const { return facts_; }
  [[nodiscard]] const record::ChangesReport& changes() const { return changes_; }
  [[nodiscard]] const std::vector<std::string>& traces() const { return traces_; }  ///< Of the last order.

  /// Whether it has ranks that cannot be reached from here, or its module has stepped aside.
  [[nodiscard]] bool is_unsteerable() const { return is_unsteerable_; }
  [[nodiscard]] double waited_s() const { return waited_s_; }

 private:
  void hear();
  void take(record::RankState& rank, const record::FromJob& message);
  void order_all(const record::Go& order);
  [[nodiscard]] bool is_led() const { return !rows_.empty() && !runs_free_ && !is_unsteerable_; }
  [[nodiscard]] bool have_all_arrived() const;
  void take_turn();

  TrialLaunch launch_;
  Result<TemporaryFolder> scratch_;
  std::optional<record::Ranks> ranks_;
  std::optional<Process> tree_;
  Stopwatch running_;
  std::optional<TrialExit> exit_;
  std::vector<record::RankState*> waiting_;
  std::map<int64_t, Rows> rows_;
  recording::Facts facts_;
  record::ChangesReport changes_;
  std::vector<std::string> traces_;
  bool runs_free_ = false;
  bool is_unsteerable_ = false;
  Descriptor turn_;
  double waited_s_ = 0;
};

}  // namespace onpar::tune
