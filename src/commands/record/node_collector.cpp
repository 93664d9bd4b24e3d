#include <atomic>
#include <bit>
#include <filesystem>
#include <thread>

#include "base/gzip.h"
#include "base/text.h"
#include "node/capture.h"
#include "record/append_file.h"
#include "record/collector.h"
#include "record/gpu_gauges.h"
#include "record/host_gauges.h"
#include "system/environment.h"
#include "system/files.h"
#include "system/host.h"
#include "system/process.h"

namespace onpar::record {
namespace {

using namespace std::chrono_literals;

/// By then a job that loads its GPUs has set up NCCL and bound its threads.
constexpr int samples_until_running = 3;

/// For a job that never loads a GPU that we can see. It is taken again if one does.
constexpr auto longest_wait_for_load = 60s;

/// It is rewritten with its earlier samples thinned out whenever it has grown to its limit.
class SampleFile {
 public:
  explicit SampleFile(std::string path) : path_(std::move(path)), file_(path_) {}

  Result<void> add(recording::Sample sample) {
    constexpr size_t most = 4096;
    const std::string heading = kept_.empty() ? recording::heading_line(host_name()) : "";
    kept_.push_back(std::move(sample));
    if (kept_.size() < most) return file_.append(heading + recording::sample_line(kept_.back()));
    recording::thin_out(kept_, most / 2);
    std::string text = recording::heading_line(host_name());
    for (const recording::Sample& it : kept_) text += recording::sample_line(it);
    file_ = AppendFile(path_);
    return write_file(path_, text);
  }

 private:
  std::string path_;
  AppendFile file_;
  std::vector<recording::Sample> kept_;
};

class NodeCollector {
 public:
  explicit NodeCollector(Assignment& assignment) : assignment_(assignment), files_(FileTree::trusted("")) {}

  void run() {
    const std::jthread once([&] { look_closely(); });
    sample();
  }

 private:
  /// This recorder's job, and those of the other tasks that record into the same folder on this node.
  [[nodiscard]] std::vector<int64_t> job_roots() const {
    std::vector<int64_t> roots{assignment_.brief().job_pid};
    const std::string folder = std::filesystem::path(assignment_.brief().folder.bytes()).parent_path();
    for (const std::string& name : files_.list(folder).value_or(std::vector<std::string>())) {
      Result<Content> content = open_content(fmt::format("{}/{}/{}", folder, name, recording::manifest_name));
      const Result<recording::Manifest> task =
          content ? recording::read_manifest(*content) : tl::unexpected(content.error());
      const bool runs =
          task && !task->exit_code && !task->pid_started.empty() && start_of(files_, task->pid) == task->pid_started;
      if (runs && task->pid != roots.front()) roots.push_back(task->pid);
    }
    return roots;
  }

  void sample() {
    const Result<GpuGauges> gpus = GpuGauges::open();
    if (!gpus) assignment_.report({"samples of the GPUs", gpus.error().message, "Record where nvidia-smi works."});
    HostGauges host(files_);
    SampleFile file(assignment_.file("samples.jsonl"));
    Result<void> written;
    std::vector<int64_t> roots;
    for (int64_t count = 0; count == 0 || assignment_.job_outlasts(milliseconds(assignment_.brief().interval_ms));
         ++count) {
      // The folder may be on a shared file system, and tasks all start at about the same time.
      if (count < 5 || std::has_single_bit(static_cast<uint64_t>(count))) roots = job_roots();
      const JobProcesses job = processes_under(files_, roots);
      recording::Sample sample{.seconds = std::chrono::duration<double>(assignment_.elapsed()).count()};
      host.read(job, sample);
      if (gpus) gpus->read(job, sample);
      const auto is_loaded = [](const auto& gpu) { return recording::is_loaded(gpu.second); };
      if (sample.gpus.empty() || std::ranges::any_of(sample.gpus, is_loaded)) ++samples_at_work_;
      if (written) written = file.add(std::move(sample));
    }
    if (!written) assignment_.report({"some samples", written.error().message, std::string(disk_remedy)});
  }

  void look_closely() {
    bool has_snapshot = false;
    while (samples_at_work_ < samples_until_running && assignment_.job_outlasts(100ms)) {
      if (assignment_.elapsed() > longest_wait_for_load && !std::exchange(has_snapshot, true)) take_snapshot();
    }
    if (!assignment_.job_outlasts(0s)) {
      if (has_snapshot) return;
      take_snapshot();
      return assignment_.report({"the job's processes and a CPU profile",
                                 "the job ended before it had worked for three samples", "Record a longer run."});
    }
    take_snapshot();
    if (!assignment_.brief().wants_profile) return;
    if (!assignment_.job_outlasts(0s))
      return assignment_.report({"a CPU profile", "the job ended first", "Record a longer run."});
    const Result<std::string> stacks = profile();
    if (stacks) return assignment_.save("perf-script.txt.gz", deflate_gzip(*stacks), "a CPU profile");
    assignment_.report(
        {"a CPU profile", stacks.error().message,
         "Install perf (linux-perf or linux-tools), and record as root or with kernel.perf_event_paranoid=0."});
  }

  void take_snapshot() {
    node::CaptureOptions options;
    if (assignment_.job_outlasts(0s)) options = {.pids = job_roots(), .window = 2s};
    Result<node::Snapshot> snapshot = node::take_snapshot(options);
    if (!snapshot && !options.pids.empty()) snapshot = node::take_snapshot({});  // The job has just ended.
    if (!snapshot)
      return assignment_.report({"a snapshot", snapshot.error().message, "Run `onpar snapshot --pid` beside the job."});
    snapshot->name = host_name();  // Not Slurm's name: traces and samples are joined to it by this one.
    assignment_.save("snapshot.json.gz", node::snapshot_bytes(*snapshot), "a snapshot");
  }

  // Only the stacks are kept, since perf.data also holds command lines.
  [[nodiscard]] Result<std::string> profile() const {
    const std::optional<std::string> perf = find_program("perf");
    if (!perf) return error("perf is not installed");
    if (assignment_.brief().scratch.bytes().empty()) return error("there is no temporary folder");
    const std::string data = assignment_.brief().scratch.bytes() + "/perf.data";
    const auto run_perf = [&](std::vector<std::string> words) -> Result<std::string> {
      // Reading symbols on a core that the job wants would slow its steps, and be reported as its jitter.
      words.insert(words.begin(), {"env", "DEBUGINFOD_URLS=", "nice", "-n", "19", *perf});
      Finished run = ONPAR_TRY(run_process({std::move(words), 10min, 256 * mib}));
      if (run.exit_code == 0) return std::move(run.output);
      return error("perf {}", contains(run.errors, "paranoid")
                                  ? "is not permitted to profile the whole system"
                                  : fmt::format("failed, with exit code {}", run.exit_code));
    };
    ONPAR_TRY(run_perf(
        {"record", "-a", "-g", "-F", "49", "--no-buildid", "--no-buildid-cache", "-o", data, "--", "sleep", "4"}));
    return run_perf(
        {"script", "--no-inline", "--no-demangle", "-F", "comm,pid,tid,cpu,time,period,event,ip,sym,dso", "-i", data});
  }

  Assignment& assignment_;
  FileTree files_;
  std::atomic<int> samples_at_work_ = 0;
};

}  // namespace

void collect_node(Assignment& assignment) { NodeCollector(assignment).run(); }

}  // namespace onpar::record
