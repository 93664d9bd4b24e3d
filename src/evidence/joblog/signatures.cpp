#include "joblog/signatures.h"

#include <algorithm>
#include <array>
#include <functional>

#include <fmt/core.h>

#include "base/text.h"
#include "base/units.h"

namespace onpar::joblog {
namespace {

/// "WorkNCCL(SeqNum=4210, OpType=ALLREDUCE, ..., Timeout(ms)=600000)"
bool name_the_collective(const Hit& hit, Ending& ending) {
  const std::string_view operation = field(hit.after, "OpType");
  const std::optional<int64_t> sequence = count_of(field(hit.after, "SeqNum"));
  const std::optional<double> ms = figure_of(field(hit.after, "Timeout(ms)"));
  if (operation.empty() || operation.size() > 40 || !std::ranges::all_of(operation, is_word_byte) || !ms) return true;
  ending.what = fmt::format("the collective {}{} timed out after {}", operation,
                            sequence ? fmt::format(" (sequence number {})", *sequence) : "", format_duration(*ms));
  return true;
}

bool take_exit(std::optional<int64_t> code, Ending& ending) {
  const std::optional<Ending> told = ending_of_exit(code.value_or(0), ending.role);
  if (told) ending = *told;
  return told.has_value();
}

std::optional<int64_t> integer_after(const Hit& hit) {
  std::string_view value = first_value(hit.after);
  if (value.ends_with('.')) value.remove_suffix(1);
  return parse_integer(value);
}

bool read_exit_code(const Hit& hit, Ending& ending) { return take_exit(integer_after(hit), ending); }

/// These launchers report the process that ended first, so its SIGTERM came from outside.
bool read_first_exit(const Hit& hit, Ending& ending) {
  if (!read_exit_code(hit, ending)) return false;
  if (ending.role == Role::terminated) ending.role = Role::stop;
  return true;
}

bool read_signal_number(const Hit& hit, Ending& ending) {
  const std::optional<int64_t> number = integer_after(hit);
  return number > 0 && number < 32 && take_exit(-*number, ending);
}

/// As strsignal() or Python words it.
bool take_signal_name(std::string_view text, Ending& ending) {
  constexpr auto codes = std::to_array<std::pair<std::string_view, int>>({{"Hangup", -1},
                                                                          {"Interrupt", -2},
                                                                          {"SIGINT", -2},
                                                                          {"Aborted", -6},
                                                                          {"SIGABRT", -6},
                                                                          {"Bus error", -7},
                                                                          {"SIGBUS", -7},
                                                                          {"Killed", -9},
                                                                          {"SIGKILL", -9},
                                                                          {"User defined signal 1", -10},
                                                                          {"Segmentation fault", -11},
                                                                          {"SIGSEGV", -11},
                                                                          {"User defined signal 2", -12},
                                                                          {"Terminated", -15},
                                                                          {"SIGTERM", -15}});
  const auto* const known = std::ranges::find_if(codes, [&](const auto& code) { return contains(text, code.first); });
  return known != codes.end() && take_exit(known->second, ending);
}

bool read_signal_name(const Hit& hit, Ending& ending) { return take_signal_name(hit.after, ending); }

/// "srun: error: gpu001: tasks 0-7: Aborted (core dumped)". Its other errors are no end of the job.
bool read_srun_task(const Hit& hit, Ending& ending) {
  if (!contains(hit.after, ": task")) return false;
  if (contains(hit.after, "Out Of Memory")) {
    ending = {FailureKind::host_limit, Role::cause, "Slurm reports a task as out of memory"};
    return true;
  }
  const std::optional<std::string_view> code = after(hit.after, "Exited with exit code ");
  return code ? read_exit_code({.after = *code}, ending) : take_signal_name(hit.after, ending);
}

/// "*** JOB 48211 ON gpu001 CANCELLED AT 2026-12-01T02:21:40 DUE TO TIME LIMIT ***"
bool read_slurm_reason(const Hit& hit, Ending& ending) {
  // srun cancels its own step when a task aborts, in the very words that scancel gets.
  if (contains(hit.before, "*** STEP ") && !contains(hit.after, "DUE TO"))
    ending.what = "Slurm cancelled its step, by request or because a task aborted";
  if (contains(hit.after, "NODE FAILURE")) ending = {FailureKind::hardware, Role::cause, "Slurm lost one of its nodes"};
  if (contains(hit.after, "TASK FAILURE")) ending = {FailureKind::error, Role::exit, "Slurm saw a task fail"};
  if (contains(hit.after, "TIME LIMIT")) ending.what = "it reached its time limit";
  if (contains(hit.after, "PREEMPTION")) ending.what = "it was preempted";
  if (contains(hit.after, "REQUEUE")) ending.what = "it was requeued";
  return true;
}

/// "Killed" alone, or "run.sh: line 5: 1234 Killed      python train.py".
bool is_shell_report(const Hit& hit, Ending& /*ending*/) {
  return hit.after.empty() ? words(hit.before).size() <= 2
                           : hit.after.starts_with("  ") && contains(hit.before, ": line ");
}

/// The end of a traceback, and not `except KeyboardInterrupt:` in its source lines.
bool is_raised(const Hit& hit, Ending& /*ending*/) {
  return !contains_any(hit.before, {"except", "raise", "isinstance"});
}

bool is_training_loss(const Hit& hit, Ending& /*ending*/) {
  const std::string word = lower_case(hit.before.substr(hit.before.size() - std::min<size_t>(hit.before.size(), 12)));
  return !contains_any(word, {"val", "test", "best", "stop", "check", "_on_"}) &&
         (hit.after.empty() || !is_word_byte(hit.after.front()));
}

/// After these, every call of the process fails.
constexpr auto sticky_cuda_errors = std::to_array<std::string_view>(
    {"an illegal memory access", "device-side assert", "unspecified launch failure", "an illegal instruction",
     "misaligned address", "the launch timed out", "uncorrectable ECC error", "uncorrectable NVLink error"});

std::string_view sticky_error_in(std::string_view text) {
  const auto* const known =
      std::ranges::find_if(sticky_cuda_errors, [&](std::string_view error) { return contains(text, error); });
  return known == sticky_cuda_errors.end() ? "" : *known;
}

bool is_fatal_cuda_error(const Hit& hit, Ending& ending) {
  if (contains(hit.after, "driver shutting down")) ending.role = Role::echo;
  if (const std::string_view known = sticky_error_in(hit.after); !known.empty())
    ending.what += fmt::format(" ({})", known);
  return !contains(hit.after, "no error");
}

bool is_sticky_cuda_error(const Hit& hit, Ending& ending) {
  return !sticky_error_in(hit.after).empty() && is_fatal_cuda_error(hit, ending);
}

/// "Timeout (0:10:00)!", before the stacks.
bool is_faulthandler_dump(const Hit& hit, Ending& /*ending*/) {
  const size_t end = hit.after.find(")!");
  return end != npos && end >= 7 && hit.after.find_first_not_of("0123456789:.") == end;
}

/// "wandb: ERROR Run 0jbbwa4t errored:"
bool is_errored_run(const Hit& hit, Ending& /*ending*/) {
  const std::vector<std::string_view> before = words(hit.before);
  return std::ranges::count(std::span(before).last(std::min<size_t>(before.size(), 2)), "Run") > 0 &&
         (contains(hit.before, "wandb") || hit.after.starts_with(':'));
}

/// Not a sentence that goes on, as in a sample of generated text.
bool is_no_prose(const Hit& hit, Ending& /*ending*/) {
  const bool goes_on = hit.after.size() > 1 && hit.after[0] == ' ' && hit.after[1] >= 'a' && hit.after[1] <= 'z';
  return !goes_on || contains_any(hit.after.substr(0, 12), {" at ", " in ", " encountered", " detected"});
}

/// glog's level F, as in "F0520 07:01:02.1 7 x.cc:4]" or ": F x.cc:4]", aborts the process.
bool is_fatal_level(const Hit& hit, Ending& /*ending*/) {
  return std::ranges::any_of(words(hit.before), [](std::string_view word) {
    return word == "F" || (word.size() >= 5 && word[word.size() - 5] == 'F' && count_of(word.substr(word.size() - 4)));
  });
}

/// Timeouts and lost peers are told by signs of their own.
bool is_own_xla_error(const Hit& hit, Ending& /*ending*/) {
  return !contains_any(hit.after, {"DEADLINE_EXCEEDED", "UNAVAILABLE"});
}

/// LSF's report on the whole job.
bool read_job_exit(const Hit& hit, Ending& ending) { return trim(hit.before).empty() && read_exit_code(hit, ending); }

/// "trainer-1 exited with code 139", from docker compose.
bool read_container_exit(const Hit& hit, Ending& ending) {
  return words(hit.before).size() == 1 && read_exit_code(hit, ending);
}

/// Whether the text is no more than the ranks and times that launchers and collectors put before a line.
bool is_line_label(std::string_view text) {
  if (text.ends_with("  ") || text == " " || text.ends_with('\t')) return false;
  std::string letters(text);
  std::erase_if(letters, std::not_fn(is_letter));
  std::string_view rest = letters;
  for (const std::string_view word : {"T", "Z", "stderr", "stdout", "default", "rank"}) {
    if (rest.starts_with(word)) rest.remove_prefix(word.size());
  }
  return rest.empty() && !contains_any(text, {"#", "\"", "'", "`", "- ", "* "});
}

std::span<const Signature> signature_table() {
  using enum FailureKind;
  using enum Outlived;
  constexpr Role cause = Role::cause;
  constexpr Role crash = Role::error;
  constexpr Role timeout = Role::timeout;
  constexpr Role ended = Role::exit;
  constexpr Role stop = Role::stop;
  constexpr Role echo = Role::echo;
  constexpr FailureKind fault = FailureKind::error;
  constexpr FailureKind not_a_number = FailureKind::nan;
  constexpr std::string_view no_gpu_memory = "an allocation on the GPU failed";
  constexpr std::string_view no_host_memory = "an allocation of host memory failed";
  constexpr std::string_view oom_killer = "the OOM killer ended a process";
  constexpr std::string_view timed_out = "a collective timed out";
  constexpr std::string_view peer_gone = "another rank went away";
  constexpr std::string_view cuda_failed = "CUDA reported an error";
  constexpr std::string_view mpi_failed = "an MPI call failed";
  constexpr std::string_view bad_heap = "a process corrupted its memory";
  constexpr std::string_view met_nan = "it met NaN or an infinity";
  constexpr std::string_view nan_loss = "its loss is NaN";

  static constexpr auto table = std::to_array<Signature>({
      {"CUDA out of memory", gpu_memory, cause, by_a_step, no_gpu_memory},
      {"HIP out of memory", gpu_memory, cause, by_a_step, no_gpu_memory},
      {"torch.OutOfMemoryError: ", gpu_memory, cause, by_a_step, no_gpu_memory},
      {"cuda.OutOfMemoryError: ", gpu_memory, cause, by_a_step, no_gpu_memory},
      {"CUDA error: out of memory", gpu_memory, cause, by_a_step, no_gpu_memory},
      {"CUDA Error: out of memory", gpu_memory, cause, by_a_step, no_gpu_memory},
      {"Cuda failure 2 'out of memory", gpu_memory, cause, by_a_step, no_gpu_memory},
      {"Cuda failure 'out of memory", gpu_memory, cause, by_a_step, no_gpu_memory},
      {"CUBLAS_STATUS_ALLOC_FAILED", gpu_memory, cause, by_a_step, no_gpu_memory},
      {"RESOURCE_EXHAUSTED: Out of memory", gpu_memory, cause, by_a_step, no_gpu_memory},
      {"OOM when allocating tensor", gpu_memory, cause, by_a_step, no_gpu_memory},

      {"oom-kill event", host_limit, cause, by_restart, oom_killer},
      {"oom_kill event", host_limit, cause, by_restart, oom_killer},
      {"OOMKilled", host_limit, cause, by_restart, oom_killer,
       [](const Hit& hit, Ending& /*ending*/) { return !contains(hit.after, "false"); }},
      {"Exceeded job memory limit", host_limit, cause, by_restart, "Slurm found it above its memory limit"},
      {"TERM_MEMLIMIT", host_limit, cause, by_restart, "LSF found it above its memory limit"},
      {"PBS: job killed: mem ", host_limit, cause, by_restart, "PBS found it above its memory limit"},
      {"PBS: job killed: vmem ", host_limit, cause, by_restart, "PBS found it above its memory limit"},
      {"due to the node running low on memory", host_limit, cause, by_a_step, oom_killer},
      {"The node was low on resource: ", host_limit, cause, by_a_step, "Kubernetes evicted it from a full node"},
      {"DefaultCPUAllocator: can't allocate", host_limit, cause, by_a_step, no_host_memory},
      {"DefaultCPUAllocator: not enough", host_limit, cause, by_a_step, no_host_memory},
      {"[Errno 12] Cannot allocate", host_limit, cause, by_output, no_host_memory},
      {"std::bad_alloc", host_limit, cause, by_a_step, no_host_memory},
      {"insufficient shared memory (shm)", host_limit, cause, by_a_step, "it ran out of shared memory"},
      {"[Errno 28] No space left", host_limit, cause, by_output, "a disk is full"},
      {"[Errno 122] Disk quota", host_limit, cause, by_output, "a disk quota is used up"},

      {"uncorrectable ECC error encountered", hardware, cause, by_restart, "a GPU had an uncorrectable ECC error"},
      {"uncorrectable NVLink error detected", hardware, cause, by_restart, "a GPU had an uncorrectable NVLink error"},
      {"GPU is lost.  Reboot", hardware, cause, by_a_step, "a GPU fell off the bus"},
      {"srun: error: Node failure on", hardware, cause, by_restart, "Slurm lost one of its nodes"},

      {"found NaN in local", not_a_number, cause, by_a_step, met_nan},
      {"found Inf in local", not_a_number, cause, by_a_step, met_nan},
      {"Encountered nan values", not_a_number, cause, by_a_step, met_nan},
      {"returned nan values in its", not_a_number, cause, by_a_step, met_nan},
      {"oss is not finite", not_a_number, cause, by_a_step, met_nan},
      {"loss scale already at minimum", not_a_number, cause, by_a_step, "its gradients overflow at any loss scale"},
      {"oss is nan", not_a_number, cause, by_a_step, nan_loss, is_training_loss},
      {"oss is NaN", not_a_number, cause, by_a_step, nan_loss, is_training_loss},
      {"oss: nan", not_a_number, cause, by_a_step, nan_loss, is_training_loss},
      {"oss=nan", not_a_number, cause, by_a_step, nan_loss, is_training_loss},
      {"oss = nan", not_a_number, cause, by_a_step, nan_loss, is_training_loss},
      {"oss nan", not_a_number, cause, by_a_step, nan_loss, is_training_loss},
      {"oss': nan", not_a_number, cause, by_a_step, nan_loss, is_training_loss},
      {"oss\": NaN", not_a_number, cause, by_a_step, nan_loss, is_training_loss},

      {"Detected mismatch between collectives", mismatch, cause, by_a_step, "its ranks called different collectives"},

      {"CUDA error: ", fault, crash, by_a_step, cuda_failed, is_fatal_cuda_error},
      {"CUDA warning: ", fault, crash, by_a_step, cuda_failed, is_sticky_cuda_error},
      {"CUDA driver error: ", fault, crash, by_a_step, cuda_failed, is_fatal_cuda_error},
      {"Cuda failure ", fault, crash, by_a_step, cuda_failed, is_sticky_cuda_error},
      {"HIP error: ", fault, crash, by_a_step, "HIP reported an error", is_fatal_cuda_error},
      {"Memory access fault by GPU", fault, crash, by_restart, "a GPU had a memory access fault"},
      {"Segmentation fault", fault, crash, by_restart, "a process got SIGSEGV", is_no_prose},
      {"an illegal memory access was encountered", fault, crash, by_a_step, "CUDA reported an illegal memory access"},
      {"CUDA_ERROR_ILLEGAL_ADDRESS", fault, crash, by_a_step, "CUDA reported an illegal memory access"},
      {"CUDA_ERROR_LAUNCH_FAILED", fault, crash, by_a_step, cuda_failed},
      {"cudaErrorIllegalAddress", fault, crash, by_a_step, "CUDA reported an illegal memory access"},
      {"cudaErrorIllegalInstruction", fault, crash, by_a_step, cuda_failed},
      {"cudaErrorMisalignedAddress", fault, crash, by_a_step, cuda_failed},
      {"cudaErrorLaunchFailure", fault, crash, by_a_step, cuda_failed},
      {"cudaErrorLaunchTimeout", fault, crash, by_a_step, cuda_failed},
      {"cudaErrorAssert", fault, crash, by_a_step, cuda_failed},
      {"Triton Error [CUDA]: ", fault, crash, by_a_step, cuda_failed},
      {"Error: cuDNN error: ", fault, crash, by_a_step, "cuDNN reported an error"},
      {"] Assertion `", fault, crash, by_restart, "an assertion failed in a kernel",
       [](const Hit& hit, Ending& /*ending*/) { return contains(hit.before, "thread: ["); }},
      {"Assertion failed", fault, crash, by_output, "an assertion failed", is_no_prose},
      {": Assertion `", fault, crash, by_a_step, "an assertion failed",
       [](const Hit& hit, Ending& /*ending*/) { return contains(hit.after, "' failed"); }},
      {"XlaRuntimeError: ", fault, crash, by_a_step, "XLA reported an error", is_own_xla_error},
      {"JaxRuntimeError: ", fault, crash, by_a_step, "XLA reported an error", is_own_xla_error},
      {"] Check failed: ", fault, crash, by_restart, "a library failed a fatal check", is_fatal_level},
      {"HW Exception by GPU", fault, crash, by_restart, "a GPU hung or was reset"},
      {"error : HSA_STATUS_ERROR", fault, crash, by_restart, "ROCm aborted a queue"},
      {"*** SIGSEGV received", fault, crash, by_restart, "a process got SIGSEGV"},
      {"*** SIGBUS received", fault, crash, by_restart, "a process got SIGBUS"},
      {"Illegal instruction", fault, crash, by_restart, "a process got SIGILL", is_shell_report},
      {"Floating point exception", fault, crash, by_restart, "a process got SIGFPE", is_shell_report},
      {"double free or corruption", fault, crash, by_restart, bad_heap},
      {"corrupted double-linked list", fault, crash, by_restart, bad_heap},
      {"free(): invalid ", fault, crash, by_restart, bad_heap},
      {"malloc(): corrupted ", fault, crash, by_restart, bad_heap},
      {"munmap_chunk(): invalid ", fault, crash, by_restart, bad_heap},
      {"corrupted size vs. prev_size", fault, crash, by_restart, bad_heap},
      {"*** stack smashing detected", fault, crash, by_restart, bad_heap},
      {" errored", fault, crash, by_a_step, "Weights & Biases saw the run fail", is_errored_run},
      {"Fatal Python error: ", fault, echo, by_restart, "Python met a fatal error"},

      {"caught collective operation timeout", hang, timeout, by_restart, timed_out, name_the_collective},
      {"due to a collective timeout", hang, timeout, by_restart, timed_out},
      {"NCCL operation timed out", hang, timeout, by_restart, timed_out},
      {"Timeout at NCCL work", hang, timeout, by_restart, timed_out},
      {"milliseconds before timing out", hang, timeout, by_restart, timed_out},
      {"watchdog got stuck for", hang, timeout, by_restart, "PyTorch's watchdog got stuck"},
      {"Heartbeat monitor timed out", hang, timeout, by_restart, "PyTorch's watchdog got stuck"},
      {"ms for recv operation to complete", hang, timeout, by_a_step, timed_out},
      {"ms for send operation to complete", hang, timeout, by_a_step, timed_out},
      {"failed to pass monitoredBarrier", hang, timeout, by_a_step, "a barrier timed out"},
      {"DEADLINE_EXCEEDED: Barrier timed out", hang, timeout, by_a_step, "a barrier timed out"},
      {"Exiting to ensure a consistent program state", hang, timeout, by_restart, "an XLA rendezvous timed out"},
      {" and may be stuck", hang, timeout, by_recovery, "XLA's threads are stuck in a rendezvous",
       [](const Hit& hit, Ending& /*ending*/) { return contains(hit.line, "has been waiting"); }},
      {"Timeout (", hang, timeout, by_output, "Python's faulthandler timed out", is_faulthandler_dump},
      {"DeepEP timeout check failed", hang, timeout, by_restart, "a DeepEP barrier timed out"},
      {"DataLoader timed out after", hang, timeout, by_a_step, "its data loader timed out"},

      {"failed (exitcode: ", fault, ended, by_restart, "", read_first_exit},
      {"exits with return code = ", fault, ended, by_restart, "", read_first_exit},
      {"terminated with signal ", fault, ended, by_restart, "", read_signal_name},
      {"terminated with exit code ", fault, ended, by_restart, "", read_exit_code},
      {"is killed by signal: ", fault, ended, by_a_step, "", read_signal_name},
      {"exited on signal ", fault, ended, by_restart, "", read_signal_number},
      {"died from signal ", fault, ended, by_restart, "", read_signal_number},
      {"srun: error: ", fault, ended, by_restart, "", read_srun_task},
      {"exited with non-zero status", fault, ended, by_restart, "mpirun saw a process fail"},
      {"MPI_ABORT was invoked", fault, ended, by_restart, "a rank called MPI_Abort"},
      {"application called MPI_Abort", fault, ended, by_restart, "a rank called MPI_Abort"},
      {"*** An error occurred in MPI_", fault, ended, by_restart, mpi_failed},
      {"Fatal error in PMPI_", fault, ended, by_restart, mpi_failed},
      {"Fatal error in MPI_", fault, ended, by_restart, mpi_failed},
      {"BAD TERMINATION OF ONE", fault, ended, by_restart, "mpiexec saw a process fail"},
      {" exited with code ", fault, ended, by_a_step, "", read_container_exit},
      {"Bus error", fault, ended, by_a_step, "a process got SIGBUS", is_shell_report},
      {" Killed", killed, ended, by_a_step, "a process got SIGKILL", is_shell_report},

      {" CANCELLED AT ", scheduler, stop, by_restart, "Slurm cancelled it", read_slurm_reason},
      {"srun: Job step aborted", scheduler, Role::terminated, by_restart, "Slurm cancelled it"},
      {"srun: forcing job termination", scheduler, stop, by_restart, "it was interrupted"},
      {"PBS: job killed: walltime", scheduler, stop, by_restart, "it reached its time limit"},
      {"TERM_RUNLIMIT", scheduler, stop, by_restart, "it reached its time limit"},
      {"TERM_OWNER", scheduler, stop, by_restart, "its owner ended it"},
      {"TERM_PREEMPT", scheduler, stop, by_restart, "it was preempted"},
      {"KeyboardInterrupt", scheduler, stop, by_restart, "it was interrupted", is_raised},
      {" death signal, shutting down", scheduler, stop, by_restart, "its launcher was told to end"},
      {"SignalException: Process ", scheduler, stop, by_restart, "its launcher was told to end"},
      {"Main process received SIG", scheduler, stop, by_restart, "its launcher was told to end"},
      {"eceived SIGTERM", scheduler, Role::terminated, by_restart, "a process got SIGTERM"},
      {"SIGTERM received", scheduler, Role::terminated, by_restart, "a process got SIGTERM"},
      {" Terminated", scheduler, Role::terminated, by_a_step, "a process got SIGTERM", is_shell_report},

      {"terminate called ", fault, echo, by_restart, "a C++ exception was not caught"},
      {"Aborted", fault, echo, by_a_step, "a process got SIGABRT", is_shell_report},
      {"*** SIGABRT received", fault, echo, by_restart, "a process got SIGABRT"},
      {"Exited with exit code ", fault, echo, by_restart, "", read_job_exit},
      {"JAX distributed service detected fatal", fault, echo, by_restart, peer_gone},
      {"ActorDiedError: ", fault, echo, by_a_step, "a Ray actor died"},
      {"Error executing job with overrides", fault, echo, by_a_step, "Hydra saw the job fail"},
      {"W&B process to finish... ", fault, echo, by_a_step, "Weights & Biases saw the run fail",
       [](const Hit& hit, Ending& /*ending*/) { return contains(hit.after, "(failed 1)"); }},
      {"(core dumped)", fault, echo, by_restart, "a process dumped core"},
      {"ChildFailedError: ", fault, echo, by_restart, "torchrun saw a process fail"},
      {"detected by watchdog at work", fault, echo, by_restart, "PyTorch's watchdog saw a collective fail"},
      {"watchdog thread terminated with", fault, echo, by_restart, "PyTorch's watchdog saw a collective fail"},
      {"RuntimeError: NCCL Error ", fault, echo, by_a_step, "NCCL reported an error"},
      {"distributed.DistStoreError: ", fault, echo, by_a_step, "its ranks could not meet"},
      {"ncclRemoteError: ", fault, echo, by_a_step, peer_gone},
      {"remote process exited or there was", fault, echo, by_a_step, peer_gone},
      {"ncclSystemError: ", fault, echo, by_a_step, "NCCL reported a system error"},
      {"ncclInternalError: ", fault, echo, by_a_step, "NCCL reported an internal error"},
      {"ncclUnhandledCudaError: ", fault, echo, by_a_step, "NCCL reported a CUDA error"},
  });
  return table;
}

}  // namespace

std::span<const Signature> signatures() { return signature_table(); }

Mention mention_of(const Signature& signature, const Hit& hit) {
  const std::string_view before = hit.before;
  const std::string_view start = trim(before);
  const bool may_be_caught = signature.outlived != Outlived::by_restart;
  if (start.starts_with('#') || start.starts_with("+ ") || contains_any(before, {"grep ", "echo ", " ....."}) ||
      (may_be_caught && contains_any(before, {"print(", "raise "}))) {
    return Mention::idle;
  }
  const bool opens_docker_line = before.ends_with(R"("log":")");
  const bool is_quoted = !before.empty() && contains("'\"`|", before.substr(before.size() - 1));
  if (is_quoted && !opens_docker_line && !before.ends_with("instance of '"))
    return contains_any(before, {"['", "[\"", " if "}) || start.starts_with("if ") ? Mention::idle : Mention::reported;
  return may_be_caught && contains(before, "Warning: ") ? Mention::reported : Mention::none;
}

bool reports_cuda_error(const Signature& signature, const Hit& hit, bool is_any) {
  const std::string_view message = hit.line.substr(hit.before.size());
  if (signature.kind == FailureKind::gpu_memory) return is_any;
  if (!contains_any(signature.phrase, {"CUDA", "HIP ", "cuDNN", "illegal memory", "uncorrectable"})) return false;
  return !sticky_error_in(message).empty() ||
         (is_any && contains_any(message, {"_STATUS_", "CUDA_ERROR_", "invalid ", "unknown error", "no kernel image",
                                           "busy or unavailable", "initialization error", "too many resources"}));
}

std::optional<Ending> read_signature(const Signature& signature, const Hit& hit) {
  Ending ending{signature.kind, signature.role, std::string(signature.what)};
  if (signature.refine != nullptr && !signature.refine(hit, ending)) return std::nullopt;
  return ending;
}

std::optional<std::string_view> exception_in(std::string_view line) {
  constexpr size_t reach = 300;
  constexpr size_t longest_name = 60;
  if (contains_any(line, {"File \"", "raise ", "except "})) return std::nullopt;
  for (std::string_view word : words(line.substr(0, reach))) {
    const bool has_message = word.ends_with(':');
    if (!has_message && !line.ends_with(word)) continue;
    if (has_message) word.remove_suffix(1);
    const auto start = std::find_if_not(word.rbegin(), word.rend(), is_word_byte).base();
    const std::string_view name(start, word.end());
    if ((name.ends_with("Error") || name.ends_with("Exception")) && name.size() <= longest_name) return name;
  }
  return std::nullopt;
}

std::optional<std::string_view> lone_exception_in(std::string_view line) {
  if (!contains_any(line, {"Error", "Exception", "StopIteration"})) return std::nullopt;
  if (trim(line) == "StopIteration") return "StopIteration";
  const std::optional<std::string_view> name = exception_in(line);
  if (!name || *name == "Error") return std::nullopt;
  std::string_view label = line.substr(0, name->data() - line.data());
  const std::string_view message = line.substr(label.size() + name->size());
  while (!label.empty() && (is_word_byte(label.back()) || label.back() == '.')) label.remove_suffix(1);
  // "MeanSquaredError: 0.02" is a metric, and "KeyError: 3" is not.
  const std::string_view value = message.empty() ? message : first_value(message.substr(1));
  const bool is_metric = contains(value, ".") && parse_number(value);
  const bool goes_on = contains_any(message, {"etrying", "kipping", "gnoring", "alling back"});
  return is_line_label(label) && !is_metric && !goes_on ? name : std::nullopt;
}

}  // namespace onpar::joblog
