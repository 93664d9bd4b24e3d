#include "accept/child.h"

#include <csignal>
#include <filesystem>
#include <thread>

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/text.h"
#include "system/descriptor.h"
#include "system/environment.h"
#include "system/spawning.h"

namespace onpar::accept {
namespace {

Words environment_with(const Variables& variables) {
  Words entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!variables.contains(std::string(text.substr(0, text.find('='))))) entries.emplace_back(text);
  }
  for (const auto& [name, value] : variables) {
    if (!value.empty()) entries.push_back(fmt::format("{}={}", name, value));
  }
  return entries;
}

}  // namespace

Result<Child> Child::start(const ChildLaunch& launch) {
  Words command = launch.command;
  const std::optional<std::string> program = contains(command[0], "/") ? command[0] : find_program(command[0]);
  if (!program) return error("cannot run {}: it is not on the PATH", command[0]);
  Words entries = environment_with(launch.variables);
  const std::vector<char*> arguments = pointers_to(command);
  const std::vector<char*> environment = pointers_to(entries);
  const std::string complaint = fmt::format("onpar: cannot run {}\n", *program);
  const Descriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));

  const pid_t pid = fork();
  if (pid < 0) return error("cannot run {}: {}", command[0], system_reason());
  if (pid == 0) {
    setpgid(0, 0);
    std::signal(SIGTERM, SIG_DFL);
    std::signal(SIGPIPE, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(nothing.number(), STDIN_FILENO);
    dup2(launch.output, STDOUT_FILENO);
    dup2(launch.output, STDERR_FILENO);
    if (launch.directory.empty() || chdir(launch.directory.c_str()) == 0)
      execve(program->c_str(), arguments.data(), environment.data());
    std::ignore = write(STDERR_FILENO, complaint.data(), complaint.size());
    _exit(127);
  }
  setpgid(pid, pid);
  return Child(pid);
}

Child::~Child() {
  if (pid_ == 0) return;
  signal(SIGKILL);
  for (int wait = 0; wait < 100 && !exit_code(); ++wait) std::this_thread::sleep_for(std::chrono::milliseconds(2));
}

std::optional<int> Child::exit_code() {
  if (int status = 0; !exit_code_ && waitpid(pid_, &status, WNOHANG) == pid_)
    exit_code_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  return exit_code_;
}

void Child::signal(int number) {
  // Only SIGKILL goes to the whole group: srun, mpirun and record each end their own children in good order.
  if (!exit_code()) kill(number == SIGKILL ? -pid_ : pid_, number);
}

std::string own_program() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored);
}

}  // namespace onpar::accept
