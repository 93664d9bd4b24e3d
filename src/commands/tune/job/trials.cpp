#include "tune/job/trials.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <filesystem>

#include <sys/stat.h>

#include "base/text.h"
#include "certificate/encoding.h"
#include "system/command_words.h"
#include "system/files.h"
#include "tune/job/candidates.h"
#include "tune/job/launcher.h"
#include "tune/job/stepping.h"
#include "tune/stored.h"

namespace onpar::tune {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

/// Another order of summing moves a BF16 loss by about this much in a short run. More is a different result.
constexpr double rounding_limit = 1e-3;

/// Changes whenever the file is written, so that an earlier trial's output cannot pass for this one's.
std::string stamp_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return "";
  return fmt::format("{} {}.{}", status.st_ino, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

/// Changes whenever a recorder saves a timeline.
std::string timeline_stamps(const std::string& recording) {
  std::string stamps;
  for (const std::string& path : files_under(recording).value_or(std::vector<std::string>())) {
    if (path.ends_with("/timeline.json.gz")) stamps += stamp_of(path);
  }
  return stamps;
}

bool ends_in_nan(const Losses& losses) {
  return !losses.empty() &&
         !std::ranges::all_of(losses.rbegin()->second, [](double loss) { return std::isfinite(loss); });
}

Observation failure(Ending ending, std::string reason) { return {.ending = ending, .reason = std::move(reason)}; }

/// Beyond this, a difference that a change makes would be lost among those of plain runs.
constexpr double widest_spread = 0.025;

/// Training amplifies any difference, so every trial is compared over the same early steps.
constexpr int64_t compared_steps = 20;

/// What the module inside the job saw of a trial.
struct SteppedRun {
  static constexpr std::string_view format = "onpar.tune-steps/1";

  double ms = 0;
  int64_t steps = 0;
  std::optional<int64_t> peak_bytes;
  std::vector<std::vector<std::optional<double>>> losses;  ///< By rank and step. Null is NaN.

  ONPAR_FIELDS(ms, steps, peak_bytes, losses)
};

/// Leads the job through a trial, and gives the place of its first timed step.
size_t step_through(LiveJob& job, const JobRequest& request, const Settings& settings) {
  const int64_t settling = std::min(settling_steps, request.steps.value_or(INT64_MAX) / 2);
  if (!job.await()) return 0;
  if (request.has_own_measure()) job.advance({});
  if (!warm_up(job, settling - 1)) return static_cast<size_t>(settling);
  Stretch stretch = long_stretch(job.last_step_ms(), loader_workers(job, settings));
  if (request.steps) stretch = {std::min(stretch.unseen, *request.steps / 4), 0};
  const size_t first = job.rows().size() + static_cast<size_t>(stretch.unseen);
  job.advance({.steps = request.steps ? std::max<int64_t>(*request.steps - settling, 1) : stretch.steps()});
  return first + 2 <= job.rows().size() ? first : static_cast<size_t>(settling);
}

std::optional<SteppedRun> stepped_run(const LiveJob& job, size_t first, const JobRequest& request) {
  const std::optional<Pace> pace = pace_of(std::span(job.rows()).subspan(std::min(first, job.rows().size())));
  if (!pace || job.is_unsteerable()) return std::nullopt;
  SteppedRun run{.ms = pace->ms, .steps = std::ssize(job.rows())};
  for (const auto& [rank, rows] : job.rows_by_rank()) {
    std::vector<std::optional<double>>& losses = run.losses.emplace_back();
    for (const recording::StepRow& row : rows) {
      if (row.peak_bytes > 0) run.peak_bytes = std::max(run.peak_bytes.value_or(0), row.peak_bytes);
      if (row.loss_is_nan || (row.loss && row.number <= request.steps.value_or(compared_steps)))
        losses.push_back(row.loss);
    }
  }
  return run;
}

void add_steps(const SteppedRun& run, const JobRequest& request, Reading& reading) {
  reading.stepped_ranks = std::ssize(run.losses);
  reading.peak_bytes = run.peak_bytes;
  if (!request.metric && !request.step_pattern)
    std::tie(reading.cost, reading.unit, reading.steps) = std::tuple(run.ms, "ms", run.steps);
  Losses losses;
  for (const std::vector<std::optional<double>>& of_rank : run.losses) {
    for (size_t step = 0; step < of_rank.size(); ++step)
      losses[static_cast<int64_t>(step)].push_back(of_rank[step].value_or(NAN));
  }
  if (!losses.empty()) reading.losses = std::move(losses);
}

}  // namespace

std::string fault_of(const TrialExit& exit) {
  if (exit.kind == TrialExit::Kind::timed_out)
    return "it was still running after " + format_duration(1e3 * exit.seconds);
  return exit.code == 0 ? "" : fmt::format("it ended with exit code {}", exit.code);
}

double Trials::tolerance(Tier tier) const { return std::max(request_.tolerance_of(tier), spread_allowance * spread_); }

void Trials::note_spread(const Settings& settings, const Observation& seen) {
  if (settings.empty()) spread_ = std::max(spread_, seen.difference);
}

std::string Trials::place_of(size_t number) const { return fmt::format("{}/trials/{}", folder_, number); }

std::string Trials::measure() const {
  if (request_.metric) return "metric";
  return first_ && first_->cost ? "step time" : "wall time";
}

std::string Trials::output_check() const {
  if (spread_ > std::max(widest_spread, request_.tolerance.value_or(0))) return "unchecked";
  if (!request_.same_output.empty()) return "file";
  return first_ && !first_->losses.empty() ? "losses" : "unchecked";
}

Result<Reading> Trials::read(const std::string& place) const {
  const std::string path = place + "/output.log";
  Content log = ONPAR_TRY(about(path, open_content(path)));
  Reading reading = ONPAR_TRY(about(path, read_trial_log(log, request_)));
  if (is_regular_file(place + "/steps.json"))
    add_steps(ONPAR_TRY(read_stored<SteppedRun>(place + "/steps.json")), request_, reading);
  return reading;
}

Result<void> Trials::recall_first(double seconds) {
  first_ = ONPAR_TRY(read(place_of(1)));
  first_seconds_ = seconds;
  return {};
}

Result<TrialLaunch> Trials::prepare(const std::string& place, const JobRequest& request, const Settings& settings) {
  std::error_code ignored;
  guard::discard(place);
  fs::remove_all(place, ignored);
  const std::string trial_dir = ONPAR_TRY(make_folder(place + "/dir"));
  ONPAR_TRY(write_script(place + "/launch.sh", launcher_text(request, settings, folder_)));
  auto should_end = [this, place, next_look = Clock::now()](bool is_led) mutable {
    if (should_stop_()) return true;
    const Clock::time_point now = Clock::now();
    if (!request_.steps || now < next_look || is_led) return false;
    const Result<Reading> reading = read(place);
    next_look = Clock::now() + std::max<Clock::duration>(std::chrono::milliseconds(50), 50 * (Clock::now() - now));
    return reading && reading->steps >= *request_.steps;
  };
  const double usual_timeout_s = first_ ? 30 + 5 * first_seconds_ : HUGE_VAL;
  return TrialLaunch{.job = {.command = {"/bin/sh", place + "/launch.sh"},
                             .variables = {{"TRIAL_DIR", trial_dir}, {"PYTHONUNBUFFERED", "1"}},
                             .grace_s = first_ ? std::clamp(first_seconds_, 1.0, 15.0) : 5},
                     .place = place,
                     .timeout_s = request_.trial_timeout_s.value_or(usual_timeout_s),
                     .should_end = should_end,
                     .follows_steps = !request_.only_knobs && (!first_ || is_stepped())};
}

Result<void> Trials::change_host(const Settings& settings) {
  const std::vector<HostWrite> writes = writes_for(host_, settings);
  return writes.empty() ? Result<void>() : journal_->apply(writes);
}

Result<TrialExit> Trials::finish(LiveJob& job) {
  const TrialExit exit = job.finish();
  waited_s_ += job.waited_s();
  if (journal_ != nullptr) ONPAR_TRY(journal_->restore());
  return exit;
}

Result<TrialExit> Trials::run_to_end(const TrialLaunch& launch, const Settings& settings) {
  const Result<std::unique_ptr<LiveJob>> job = LiveJob::start(launch);
  if (!job && journal_ != nullptr) ONPAR_TRY(journal_->restore());
  if (!job) return tl::unexpected(job.error());
  const size_t first_timed = step_through(**job, request_, settings);
  const TrialExit exit = ONPAR_TRY(finish(**job));
  if (const std::optional<SteppedRun> run = stepped_run(**job, first_timed, request_))
    ONPAR_TRY(write_file(launch.place + "/steps.json", stored_text(*run)));
  return exit;
}

Result<Trials::Running> Trials::start_screening(size_t number, const Settings& settings) {
  Running running{fmt::format("{}/trials/screen-{}", folder_, number)};
  Settings screening = settings;
  screening[std::string(screening_setting)] = "on";
  TrialLaunch launch = ONPAR_TRY(prepare(running.place, request_, screening));
  launch.should_end = [this](bool /*is_led*/) { return should_stop_(); };
  running.writes = std::make_unique<TrialWrites>(running.place);
  protection_.apply(launch.job, running.place, "");
  Result<std::unique_ptr<LiveJob>> job = change_host(settings).and_then([&] { return LiveJob::start(launch); });
  if (!job && journal_ != nullptr) ONPAR_TRY(journal_->restore());
  running.job = ONPAR_TRY(std::move(job));
  return running;
}

Result<TrialExit> Trials::finish(Running& running) {
  const TrialExit exit = ONPAR_TRY(finish(*running.job));
  ONPAR_TRY(protection_.accept(guard::report_of(running.place)));
  return exit;
}

std::optional<Observation> Trials::fault_in(const TrialExit& exit, const Reading& reading,
                                            const Settings& settings) const {
  if (std::string fault = fault_of(exit); !fault.empty())
    return failure(exit.kind == TrialExit::Kind::timed_out ? Ending::hung : Ending::crashed, std::move(fault));
  if (ends_in_nan(reading.losses)) return failure(Ending::crashed, "its last loss is not a finite number");
  // A change may itself move the first logged step, but then the baseline has shown that it does not resume.
  if (first_ && settings.empty() && first_->first_step && reading.first_step > first_->first_step) {
    return failure(Ending::resumed, fmt::format("it began at step {}, and the first trial at step {}",
                                                *reading.first_step, *first_->first_step));
  }
  if (first_ && reading.speaks_of_resuming && !first_->speaks_of_resuming)
    return failure(Ending::resumed, "its log speaks of resuming, and the first trial's does not");
  if (!reading.cost && request_.metric) return failure(Ending::crashed, "no line of its log matches --metric");
  if (!reading.cost && request_.step_pattern && !request_.metric)
    return failure(Ending::crashed, "--step-pattern finds no step time in its log");
  if (!reading.cost && first_ && first_->cost)
    return failure(settings.empty() ? Ending::resumed : Ending::crashed, "it logged no steps, and the first trial did");
  if (is_stepped() && reading.stepped_ranks != rank_count())
    return failure(Ending::crashed, "its steps could not be followed, and the first trial's could");
  if (request_.steps && reading.steps == 0)
    return failure(Ending::crashed, "its log shows no steps for --steps to count");
  for (const auto& [name, value] : settings) {
    if (reading.stepped_aside.contains(name)) return failure(Ending::no_effect, name + " stepped aside");
    const bool gives_proof = name == bind_setting || is_made_by_module(name);
    if (gives_proof && value != "off" && value != unset_value && !reading.proofs.contains(name))
      return failure(Ending::no_effect, name + " found nothing to act on in this job");
  }
  return std::nullopt;
}

Result<double> Trials::file_difference(const std::string& path) const {
  const std::string reference = place_of(1) + "/output";
  if (ONPAR_TRY(about(path, certificate::sha256_of_file(path))) ==
      ONPAR_TRY(about(reference, certificate::sha256_of_file(reference))))
    return 0;
  const Result<std::string> ours = read_text(reference);
  const Result<std::string> theirs = read_text(path);
  const double difference = ours && theirs ? difference_between(*ours, *theirs) : HUGE_VAL;
  return difference > 0 ? difference : HUGE_VAL;  // Equal numbers in other bytes are still not bit for bit.
}

Result<Observation> Trials::judge_output(const Reading& reading, const std::string& file, bool is_plain) const {
  double difference = 0;
  if (!file.empty()) difference = ONPAR_TRY(file_difference(file));
  if (file.empty() && !first_->losses.empty())
    difference = difference_between(first_->losses, reading.losses, request_.steps || is_stepped());
  // A stepped job's tiers are judged after its search, and may then be asked for one by one.
  const double allowed = tolerance(is_stepped() ? Tier::exact : request_.allowed);
  if (difference <= allowed || (is_plain && std::isfinite(difference))) return Observation{.difference = difference};
  const std::string_view what = file.empty() ? "its losses differ" : "its output differs";
  if (std::isinf(difference)) return failure(Ending::changed_output, fmt::format("{} from the first trial's", what));
  return Observation{.ending = difference <= rounding_limit ? Ending::rounded : Ending::changed_output,
                     .difference = difference,
                     .reason = fmt::format("{} from the first trial's by up to {:.2g} of the value", what, difference)};
}

/// `output` is where the file of --same-output lies: "" if there is no such flag, and nothing if it was not written.
Result<Observation> Trials::observe(const std::string& place, const TrialExit& exit, const Settings& settings,
                                    const std::optional<std::string>& output) {
  const Result<Reading> reading = read(place);
  if (!reading) return failure(Ending::crashed, reading.error().message);
  if (std::optional<Observation> fault = fault_in(exit, *reading, settings)) {
    if (fault->ending == Ending::no_effect) fault->cost = reading->cost.value_or(0);
    return *std::move(fault);
  }
  if (!output)
    return failure(first_ ? Ending::changed_output : Ending::crashed, "it did not write the file of --same-output");
  if (!first_) {
    std::error_code problem;
    if (!output->empty() && !fs::copy_file(*output, place + "/output", problem))
      return error("{}: cannot keep a copy: {}", request_.same_output, problem.message());
    first_ = *reading;
    first_seconds_ = exit.seconds;
  }
  Observation seen = ONPAR_TRY(judge_output(*reading, *output, settings.empty()));
  seen.peak_bytes = reading->peak_bytes;
  seen.cost = first_->cost ? reading->cost.value_or(0) : 1e3 * exit.seconds;
  return seen;
}

Result<std::optional<Observation>> Trials::run(size_t number, const Settings& settings) {
  const std::string place = place_of(number);
  TrialLaunch launch = ONPAR_TRY(prepare(place, request_, settings));
  const TrialWrites writes(place);
  const std::string file = filled_in(request_.same_output, request_, settings, *launch.job.variables.at("TRIAL_DIR"));
  const std::string stamp = stamp_of(file);
  protection_.apply(launch.job, place, file);
  if (const Result<void> changed = change_host(settings); !changed) {
    ONPAR_TRY(journal_->restore());
    return failure(Ending::no_effect, changed.error().message);
  }
  const TrialExit exit = ONPAR_TRY(run_to_end(launch, settings));
  if (exit.kind == TrialExit::Kind::ended_by_us && should_stop_()) return std::nullopt;
  const guard::Report report = guard::report_of(place);
  if (!ONPAR_TRY(protection_.accept(report))) return run(number, settings);

  std::optional<std::string> output = report.watched_file.empty() ? file : report.watched_file;
  if (!file.empty() && (!is_regular_file(*output) || stamp_of(*output) == stamp)) output.reset();
  Observation seen = ONPAR_TRY(observe(place, exit, settings, output));
  seen.seconds = exit.seconds;
  return seen;
}

Result<std::string> Trials::record(const std::string& name, const Settings& settings) {
  constexpr double recorder_grace_s = 30;
  const std::string place = fmt::format("{}/trials/{}", folder_, name);
  std::string recording = place + "/recording";
  std::error_code ignored;
  Words recorder{fs::read_symlink("/proc/self/exe", ignored), "record", "-o", recording, "--"};
  // The trial's own guard is around it.
  if (is_stepped()) recorder.insert(recorder.end() - 1, {"--stop-after", "20", "--allow-writes"});
  JobRequest recorded = request_;  // A recorder sees only its own node, so under srun each task has one.
  const std::optional<size_t> task = task_in(request_.command);
  if (task)
    recorded.command.insert(recorded.command.begin() + static_cast<ptrdiff_t>(*task), recorder.begin(), recorder.end());
  TrialLaunch launch = ONPAR_TRY(prepare(place, recorded, settings));
  const TrialWrites writes(place);
  protection_.apply(launch.job, place, "");
  if (!task) launch.job.command.insert(launch.job.command.begin(), recorder.begin(), recorder.end());

  // A timeline from before the job had its steps may show only its start.
  const auto latest = Clock::now() + std::chrono::duration<double>(first_seconds_ + recording_extra_s);
  launch.should_end = [this, latest, recording, has_its_steps = launch.should_end,
                       early = std::optional<std::string>()](bool /*is_led*/) mutable {
    if (!early && has_its_steps(is_stepped())) early = timeline_stamps(recording);
    return should_stop_() || (early && (Clock::now() >= latest || timeline_stamps(recording) != *early));
  };
  launch.job.grace_s = recorder_grace_s;
  launch.timeout_s += recorder_grace_s;
  if (const Result<void> changed = change_host(settings); !changed) {
    ONPAR_TRY(journal_->restore());
    return tl::unexpected(changed.error());
  }
  launch.follows_steps = false;
  ONPAR_TRY(run_to_end(launch, settings));
  if (!ONPAR_TRY(protection_.accept(guard::report_of(place)))) return record(name, settings);
  return recording;
}

}  // namespace onpar::tune
