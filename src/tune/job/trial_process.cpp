#include "tune/job/trial_process.h"

#include <algorithm>
#include <chrono>
#include <csignal>
#include <thread>

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/text.h"
#include "system/file_tree.h"
#include "system/spawning.h"

namespace onpar::tune {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using namespace std::chrono_literals;

double seconds_since(Clock::time_point start) { return Seconds(Clock::now() - start).count(); }

Result<pid_t> start(const TrialLaunch& launch) {
  std::vector<std::string> command = launch.command;
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!launch.variables.contains(std::string(split(*entry, '=').front()))) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : launch.variables) entries.push_back(fmt::format("{}={}", name, value));
  const std::vector<char*> arguments = pointers_to(command);
  const std::vector<char*> environment = pointers_to(entries);
  const Descriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  const Descriptor log(open(launch.log.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600));
  if (!log) return error("{}: cannot write it: {}", launch.log, system_reason());

  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t child = fork();
  if (child < 0) return error("cannot start a trial: {}", system_reason());
  if (child > 0) return child;
  setsid();
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  dup2(nothing.number(), STDIN_FILENO);
  dup2(log.number(), STDOUT_FILENO);
  dup2(log.number(), STDERR_FILENO);
  execve(arguments[0], arguments.data(), environment.data());
  _exit(127);
}

/// Reaps those that have ended. As a subreaper, this process inherits every orphan of the trial.
bool has_children() {
  pid_t ended = 0;
  while ((ended = waitpid(-1, nullptr, WNOHANG)) > 0) {
  }
  return ended == 0;
}

void kill_children() {
  const FileTree files = FileTree::trusted("");
  for (const std::string& name : files.list("/proc").value_or(std::vector<std::string>())) {
    const std::optional<int64_t> pid = parse_integer(name);
    if (!pid) continue;
    const std::string status = files.read("/proc/" + name + "/stat", 1024).value_or("");
    const std::vector<std::string_view> fields = words(std::string_view(status).substr(status.rfind(')') + 1));
    if (fields.size() > 1 && parse_integer(fields[1]) == getpid()) kill(static_cast<pid_t>(*pid), SIGKILL);
  }
}

void end_all(pid_t group, double grace_s) {
  constexpr double stuck_s = 5;  // A process inside a driver survives SIGKILL.
  if (!has_children()) return;
  kill(-group, SIGTERM);
  const Clock::time_point asked = Clock::now();
  while (has_children() && seconds_since(asked) < grace_s + stuck_s) {
    if (seconds_since(asked) >= grace_s) kill_children();
    std::this_thread::sleep_for(5ms);
  }
}

}  // namespace

Result<TrialExit> run_trial_process(const TrialLaunch& launch) {
  const Clock::time_point started = Clock::now();
  const pid_t child = ONPAR_TRY(start(launch));
  TrialExit exit;
  int status = 0;
  while (exit.kind == TrialExit::Kind::exited && waitpid(child, &status, WNOHANG) == 0) {
    const double seconds = seconds_since(started);
    if (seconds > launch.timeout_s) exit.kind = TrialExit::Kind::timed_out;
    if (launch.should_end()) exit.kind = TrialExit::Kind::ended_by_us;
    // Fine enough to time the job to a thousandth, and no finer, since the job may want this core.
    std::this_thread::sleep_for(Seconds(std::clamp(seconds / 1000, 0.0003, 0.05)));
  }
  exit.seconds = seconds_since(started);
  exit.code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  end_all(child, launch.grace_s);
  return exit;
}

}  // namespace onpar::tune
