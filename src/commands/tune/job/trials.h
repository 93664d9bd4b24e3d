#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "tune/host/settings.h"
#include "tune/job/live_job.h"
#include "tune/job/protection.h"
#include "tune/job/reading.h"

namespace onpar::tune {

/// The recorder waits for steady steps before it takes a timeline, so a recording may outlast --steps by this much.
inline constexpr double recording_extra_s = 15;

/// A trial's output may differ by this many times what plain runs do, since a few of those understate it.
inline constexpr double spread_allowance = 4;

/// Why a run is of no use, or nothing.
std::string fault_of(const TrialExit& exit);

/// Runs the job under given settings, and holds each run against the first. Trial N lives in FOLDER/trials/N.
class Trials {
 public:
  struct Running {
    std::string place;
    std::unique_ptr<TrialWrites> writes;
    std::unique_ptr<LiveJob> job;
  };

  /// `journal` may be null if `host` is empty.
  Trials(const JobRequest& request, std::string folder, std::span<const HostChange> host, Journal* journal,
         Protection& protection, std::function<bool()> should_stop)
      : request_(request),
        folder_(std::move(folder)),
        host_(host),
        journal_(journal),
        protection_(protection),
        should_stop_(std::move(should_stop)) {}

  /// Nothing if it was stopped. An error is the tuner's own trouble, or a job that it refuses to repeat.
  Result<std::optional<Observation>> run(size_t number, const Settings& settings);

  /// For a search that resumes: reads trial 1 again.
  Result<void> recall_first(double seconds);

  /// Also for a trial that an earlier call ran.
  void note_spread(const Settings& settings, const Observation& seen);

  /// A run in which any change can be switched on.
  Result<Running> start_screening(size_t number, const Settings& settings);
  Result<TrialExit> finish(Running& running);

  /// Whether the module inside the job has followed its steps, and those of how many ranks. Known after trial 1.
  [[nodiscard]] bool is_stepped() const { return first_ && first_->stepped_ranks > 0; }
  [[nodiscard]] int64_t rank_count() const { return first_ ? first_->stepped_ranks : 0; }

  /// The largest relative difference between the outputs of plain runs.
  [[nodiscard]] double spread() const { return spread_; }
  [[nodiscard]] double tolerance(Tier tier) const;
  [[nodiscard]] double waited_s() const { return waited_s_; }

  /// Runs the job under `onpar record`, and gives the recording's folder.
  Result<std::string> record(const std::string& name, const Settings& settings);

  /// "step time", "metric" or "wall time", and its unit. Known after trial 1.
  [[nodiscard]] std::string measure() const;
  [[nodiscard]] std::string unit() const { return first_ && first_->cost ? first_->unit : "ms"; }

  /// "file", "losses" or "unchecked".
  [[nodiscard]] std::string output_check() const;

 private:
  [[nodiscard]] std::string place_of(size_t number) const;
  [[nodiscard]] Result<Reading> read(const std::string& place) const;
  Result<TrialLaunch> prepare(const std::string& place, const JobRequest& request, const Settings& settings);
  Result<void> change_host(const Settings& settings);
  Result<TrialExit> finish(LiveJob& job);
  Result<TrialExit> run_to_end(const TrialLaunch& launch, const Settings& settings);
  Result<Observation> observe(const std::string& place, const TrialExit& exit, const Settings& settings,
                              const std::optional<std::string>& output);
  [[nodiscard]] std::optional<Observation> fault_in(const TrialExit& exit, const Reading& reading,
                                                    const Settings& settings) const;
  [[nodiscard]] Result<double> file_difference(const std::string& path) const;
  [[nodiscard]] Result<Observation> judge_output(const Reading& reading, const std::string& file, bool is_plain) const;

  const JobRequest& request_;
  std::string folder_;
  std::span<const HostChange> host_;
  Journal* journal_;
  Protection& protection_;
  std::function<bool()> should_stop_;
  std::optional<Reading> first_;
  double first_seconds_ = 0;
  double spread_ = 0;
  double waited_s_ = 0;
};

}  // namespace onpar::tune
