#include <csignal>
#include <filesystem>
#include <thread>

#include <sys/stat.h>

#include "base/text.h"
#include "record/collector.h"
#include "record/command.h"
#include "record/environment.h"
#include "record/job.h"
#include "record/output_log.h"
#include "record/processes.h"
#include "record/short_run.h"
#include "system/environment.h"
#include "system/files.h"
#include "system/host.h"
#include "system/launchers.h"
#include "system/node_claim.h"
#include "system/worker_process.h"

namespace onpar::record {
namespace {

using namespace std::chrono_literals;

/// Slurm kills a cancelled step after 30 s.
constexpr auto time_to_finish = 25s;

using CollectorProcess = WorkerProcess<Channel<FromCollector, ToCollector>>;

struct Collector {
  std::string_view name;
  std::string_view gathers;
  void (*collect)(Assignment&);
};

void collect_job(Assignment& assignment) {
  StepProgress progress;
  std::jthread timed;
  if (assignment.brief().ranks != Traced::none) timed = std::jthread([&] { collect_timeline(assignment, progress); });
  collect_steps(assignment, progress);
}

constexpr Collector node_collector{"node", "some of the node's evidence", collect_node};
constexpr Collector job_collector{"job", "some of the job's steps and timelines", collect_job};

void tell(std::string_view text) {
  std::ignore = write_all(STDERR_FILENO, fmt::format("onpar: {}\n", printable(text)));
}

/// FOLDER/HOST/taskN. A name that is taken gets a number, so that nothing is ever overwritten.
Result<std::string> make_task_folder(const std::string& folder) {
  std::error_code failure;
  const std::string host = std::filesystem::absolute(folder, failure).lexically_normal() / host_name();
  if (!failure) std::filesystem::create_directories(host, failure);
  if (failure) return error("{}", failure.message());
  std::optional<int64_t> task;
  for (const LauncherVariables& names : launcher_variables) {
    if (!task) task = parse_integer(environment_variable(names.rank).value_or(""));
  }
  for (int copy = 1;; ++copy) {
    std::string path = fmt::format("{}/task{}{}", host, task.value_or(0), copy == 1 ? "" : fmt::format(".{}", copy));
    if (mkdir(path.c_str(), 0777) == 0) return path;
    if (errno != EEXIST) return error("{}", system_reason());
  }
}

/// Held by one recorder of a folder on each node.
Descriptor claim_node(const std::string& task_folder) {
  const std::string host_folder = std::filesystem::path(task_folder).parent_path();
  return claim_on_node(fmt::format("onpar-record-{:x}", std::hash<std::string>()(host_folder)));
}

class Recording {
 public:
  Recording(Options options, std::string folder)
      : options_(std::move(options)),
        folder_(std::move(folder)),
        claim_(claim_node(folder_)),
        scratch_(TemporaryFolder::create()) {}

  /// Before the job starts.
  void prepare(Environment& environment) {
    environment.ask_for_prompt_output();
    if (ShortRun::is_guarded(options_) && scratch_) short_run_.emplace(options_, scratch());
    note(environment.ask_for_nccl_log(short_run_ ? scratch() : folder_));
    if (!short_run_) environment.ask_for_flight_dumps(folder_);
    if (claim_) start(node_collector);
    note(environment.load_job_module(scratch()));
    if (scratch_) start(job_collector);
    if (options_.timeline.ranks == Traced::one && !claim_) options_.timeline.ranks = Traced::none;
    if (options_.timeline.ranks == Traced::none) return;
    const std::optional<recording::Gap> gap = environment.inject_timeline_library(scratch());
    note(gap);
    if (gap) options_.timeline.ranks = Traced::none;
  }

  /// Without the module, nothing would stop the job.
  [[nodiscard]] Result<void> add_to(Spawn& job) const {
    if (options_.stop_after && !job.variables.contains("ONPAR_JOB_SOCKET"))
      return error("--stop-after: the job's steps cannot be counted. Set TMPDIR to a local folder that has room");
    if (short_run_) short_run_->apply(job);
    return {};
  }

  Result<int> follow(Job& job, const Environment& environment) {
    Secrets secrets(environment_with(environment.added()), options_.job);
    manifest_.host = host_name();
    manifest_.program = base_name(options_.job.front());
    secrets.mask(manifest_.program);
    manifest_.started_at = time_stamp(std::chrono::system_clock::now());
    manifest_.pid = job.pid();
    manifest_.pid_started = start_of(FileTree::trusted(""), job.pid());
    std::ignore = save_manifest();
    for (CollectorProcess& worker : workers_) worker.channel().send(Brief::of(options_, folder_, scratch(), job.pid()));

    OutputLog log(folder_ + "/output.log", std::move(secrets));
    int exit_code = job.run([&](size_t stream, std::string_view bytes) { log.add(stream, bytes); },
                            [&] {
                              if (hear_collectors()) std::ignore = save_manifest();
                              return ending_.has_value();
                            });
    if (ending_ && ending_->is_planned) {
      exit_code = 0;
      manifest_.stopped_after = options_.stop_after;
    }
    manifest_.exit_code = exit_code;
    finish_collectors(job);
    if (std::optional<std::string> loss = log.finish())
      manifest_.gaps.push_back({"some of the job's output", *std::move(loss), std::string(disk_remedy)});
    if (const Result<void> saved = save_manifest(); !saved) tell(saved.error().message);
    if (short_run_) ONPAR_TRY(short_run_->finish(folder_));
    if (short_run_) tell("what the job wrote was discarded, because of --stop-after.");
    for (const recording::Gap& gap : manifest_.gaps) {
      if (options_.is_for_diagnose) break;  // Its answer lists them.
      if (claim_ || gap.remedy == disk_remedy)
        tell(fmt::format("the recording lacks {}: {}. {}", gap.what, gap.why, gap.remedy));
    }
    if (claim_)
      tell((options_.is_for_diagnose ? "recorded in " : "recorded. Next: onpar diagnose ") +
           shell_word(options_.folder));
    return exit_code;
  }

  /// For a job that never started.
  void discard() const {
    rmdir(folder_.c_str());
    rmdir(std::filesystem::path(folder_).parent_path().c_str());
  }

 private:
  [[nodiscard]] std::string scratch() const { return scratch_ ? scratch_->path() : ""; }

  [[nodiscard]] Result<void> save_manifest() const {
    return write_file(fmt::format("{}/{}", folder_, recording::manifest_name), recording::manifest_text(manifest_));
  }

  void note(std::optional<recording::Gap> gap) {
    if (gap) manifest_.gaps.push_back(*std::move(gap));
  }

  void note_failure(const Collector& collector, std::string why) {
    manifest_.gaps.push_back({std::string(collector.gathers), std::move(why),
                              "Run `onpar audit`, which names a driver or a file that hangs."});
  }

  void start(const Collector& collector) {
    auto worker =
        CollectorProcess::start({{"/proc/self/exe", std::string(worker_command_name), std::string(collector.name)}});
    if (!worker) return note_failure(collector, worker.error().message);
    workers_.push_back(*std::move(worker));
    collectors_.push_back(&collector);
  }

  /// Whether any had something to say.
  bool hear_collectors() {
    bool has_heard = false;
    for (CollectorProcess& worker : workers_) {
      while (std::optional<FromCollector> message = worker.channel().receive()) {
        has_heard = true;
        if (const auto* gap = std::get_if<recording::Gap>(&*message)) note(*gap);
        if (const auto* notice = std::get_if<Notice>(&*message)) tell(notice->text);
        if (const auto* end = std::get_if<EndJob>(&*message); end != nullptr && !manifest_.exit_code) ending_ = *end;
      }
    }
    return has_heard;
  }

  void finish_collectors(const Job& job) {
    for (CollectorProcess& worker : workers_) worker.channel().send(JobEnded{manifest_.exit_code != 0});
    Clock::time_point deadline = Clock::now() + time_to_finish;
    for (size_t index = 0; index < workers_.size(); ++index) {
      CollectorProcess& worker = workers_[index];
      while (!worker.status() && Clock::now() < deadline) {
        if (job.is_interrupted()) deadline = Clock::now();
        std::this_thread::sleep_for(10ms);
      }
      hear_collectors();
      const std::optional<ExitStatus> ending = worker.status();
      if (ending != ExitStatus())
        note_failure(*collectors_[index],
                     ending ? "its collector ended with " + ending->text() : "its collector had not finished");
    }
    workers_.clear();
  }

  Options options_;
  std::string folder_;
  Descriptor claim_;
  Result<TemporaryFolder> scratch_;
  std::optional<ShortRun> short_run_;
  recording::Manifest manifest_;
  std::optional<EndJob> ending_;
  std::vector<CollectorProcess> workers_;
  std::vector<const Collector*> collectors_;  // Of each worker.
};

}  // namespace

Result<int> record(const Options& options) {
  if (options.allow_writes && !options.stop_after) return error("--allow-writes is for --stop-after");
  ONPAR_TRY(ShortRun::check(options));
  Environment environment;
  std::optional<Recording> recording;
  if (Result<std::string> folder = make_task_folder(options.folder)) {
    // A limit on the size of files must fail our writes, and is the job's own affair.
    const auto before = std::signal(SIGXFSZ, SIG_IGN);
    recording.emplace(options, *std::move(folder)).prepare(environment);
    std::signal(SIGXFSZ, before);
  } else if (options.stop_after || options.is_for_diagnose) {
    return error("{}: {}. {}", options.folder, folder.error().message,
                 options.is_for_diagnose ? "Name another folder with --record-to" : "Name another folder with -o");
  } else {
    tell(fmt::format("{}: {}. The job runs without being recorded.", options.folder, folder.error().message));
  }

  Spawn spawn{.command = options.job, .variables = environment.added()};
  const Result<void> is_ready = recording ? recording->add_to(spawn) : Result<void>();
  Result<Job> job = is_ready ? Job::start(std::move(spawn)) : tl::unexpected(is_ready.error());
  if (!job && recording) recording->discard();
  if (!job) return tl::unexpected(job.error());
  Result<int> exit_code = recording ? recording->follow(*job, environment)
                                    : job->run([](size_t, std::string_view) {}, [] { return false; });
  recording.reset();
  if (!options.is_for_diagnose) job->reraise_signal();
  return exit_code;
}

Result<void> run_collector(std::string_view name) {
  const std::unique_ptr<Assignment> assignment = ONPAR_TRY(Assignment::receive());
  (name == node_collector.name ? node_collector : job_collector).collect(*assignment);
  return {};
}

}  // namespace onpar::record
