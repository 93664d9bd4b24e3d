#include "accept/task/task.h"

#include <condition_variable>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include <fcntl.h>

#include "accept/child.h"
#include "accept/host_list.h"
#include "accept/saved.h"
#include "base/gzip.h"
#include "base/json.h"
#include "base/text.h"
#include "system/descriptor.h"
#include "system/environment.h"
#include "system/files.h"
#include "system/write_all.h"

namespace onpar::accept {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr auto time_to_end = 5s;

Result<Seat> completed(Seat seat) {
  const bool is_slurm = seat.engine == Engine::slurm;
  if (seat.index < 0) {
    const char* name = is_slurm ? "SLURM_PROCID" : "JOB_COMPLETION_INDEX";
    seat.index = parse_integer(environment_variable(name).value_or("")).value_or(-1);
    if (seat.index < 0) return error("{} is not set", name);
  }
  if (seat.node.empty()) seat.node = environment_variable(is_slurm ? "SLURMD_NODENAME" : "ONPAR_NODE").value_or("");
  if (!is_node_name(seat.node)) return error("the launcher does not say which node this is");
  if (seat.leader.empty() && is_slurm) {
    const Words nodes = ONPAR_TRY(expand_hosts(environment_variable("SLURM_STEP_NODELIST").value_or("")));
    if (!nodes.empty()) seat.leader = nodes[0];
  }
  return seat;
}

std::string working_directory(const Order& order) {
  return order.directory.empty() && is_folder(order.home) ? order.home : order.directory;
}

Result<Json> probe(Task& task) {
  const Order& order = task.order();
  const std::string path =
      order.environment.contains("PATH") ? order.environment.at("PATH") : environment_variable("PATH").value_or("");
  const auto is_there = [&](const std::string& program) {
    const auto runs_from = [&](const std::filesystem::path& folder) {
      return access((folder / program).c_str(), X_OK) == 0;
    };
    return contains(program, "/") ? runs_from(working_directory(order))
                                  : std::ranges::any_of(split(path, ':'), runs_from);
  };
  Words programs = order.words;
  if (!order.nccl_tests.empty()) programs.push_back(nccl_tests_program(order.nccl_tests, order.collective));
  Words missing;
  std::ranges::copy_if(programs, std::back_inserter(missing), std::not_fn(is_there));
  std::ranges::copy_if(order.folders, std::back_inserter(missing), std::not_fn(is_folder));
  return Json{{"missing", missing}};
}

Result<Json> measure(Task& task) {
  const std::string saved = task.file("saved");
  Words command = task.order().words;
  command.insert(command.begin(), own_program());
  command.insert(command.end(), {"-o", saved});
  Json report = ONPAR_TRY(task.run(std::move(command)));
  const bool has_evidence = task.send(saved, evidence_file);
  if (!has_evidence) task.send(task.log(), "task.log");
  constexpr int undecided = 3;
  report["open"] = !has_evidence || report["exit_code"] == undecided;
  return report;
}

Result<Json> carry_out(Task& task) {
  using enum Order::Kind;
  switch (task.order().kind) {
    case probe:
      return accept::probe(task);
    case measure:
      return accept::measure(task);
    case collective:
      return run_collective(task);
    case workload:
      return run_workload(task);
    case write_checkpoint:
      return accept::write_checkpoint(task);
    case restore_checkpoint:
      return accept::restore_checkpoint(task);
    case remove_checkpoint:
      return accept::remove_checkpoint(task);
  }
  return error("it is not an order of onpar accept");
}

/// Shows that the task lives, and answers for it if the work is stuck in the kernel, as on a dead file server.
void keep_watch(const std::stop_token& done, const Seat& seat, Sender& sender, const StopRequest& stop) {
  const Clock::time_point start = Clock::now();
  Clock::time_point last_call = start + std::chrono::seconds(seat.seconds) + 12 * time_to_end;
  Clock::time_point next_beat = start;
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any alarm;
  while (!alarm.wait_for(lock, done, 20ms, [&] { return done.stop_requested(); })) {
    if (stop.is_made()) {
      sender.stop();  // At once: the launcher's SIGKILL may be close behind, and would look like a death.
      last_call = std::min(last_call, Clock::now() + time_to_end + 1s);
    }
    if (seat.beat_ms > 0 && Clock::now() >= next_beat) {
      sender.beat();
      next_beat = Clock::now() + std::chrono::milliseconds(seat.beat_ms);
    }
    if (Clock::now() < last_call) continue;
    sender.finish({{"timed_out", true}, {"open", true}});
    _exit(0);
  }
}

}  // namespace

Task::Task(const Order& order, const Seat& seat, std::string folder, Sender& sender, const StopRequest& stop)
    : order_(order),
      seat_(seat),
      folder_(std::move(folder)),
      sender_(sender),
      stop_(stop),
      deadline_(Clock::now() + std::chrono::seconds(seat.seconds)) {}

Result<Json> Task::run(Words command, Variables variables) {
  variables.insert(order_.environment.begin(), order_.environment.end());
  const Descriptor output(open(log().c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  if (!output) return error("cannot write in {}: {}", folder_, system_reason());
  Child child =
      ONPAR_TRY(Child::start({std::move(command), std::move(variables), working_directory(order_), output.number()}));
  while (!child.exit_code() && !stop_.is_made() && Clock::now() < deadline_) std::this_thread::sleep_for(10ms);
  const bool is_late = !child.exit_code();
  child.signal(SIGTERM);
  for (const auto end = Clock::now() + time_to_end; !child.exit_code() && Clock::now() < end;)
    std::this_thread::sleep_for(10ms);
  return Json{{"exit_code", child.exit_code().value_or(128 + SIGKILL)}, {"timed_out", is_late}};
}

bool Task::send(const std::string& path, std::string_view name) {
  constexpr int64_t largest = gib;
  std::error_code failure;
  const uintmax_t size = std::filesystem::file_size(path, failure);
  if (failure || size > largest) return false;
  std::string bytes(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes))) return false;
  const bool is_packed = bytes.starts_with(gzip_magic);
  if (!is_packed) bytes = deflate_gzip(bytes);
  if (sent_bytes_ + std::ssize(bytes) > seat_.most_bytes) return false;
  sent_bytes_ += std::ssize(bytes);
  sender_.file(is_packed || name == evidence_file ? std::string(name) : fmt::format("{}.gz", name), bytes);
  return true;
}

Result<void> run_task(std::string_view seat_text, std::string_view order_text) {
  const Seat seat = ONPAR_TRY(completed(ONPAR_TRY(parse_seat(seat_text))));
  const Order order = ONPAR_TRY(parse_order(order_text));
  const TemporaryFolder folder = ONPAR_TRY(TemporaryFolder::create());
  const StopRequest stop;
  std::signal(SIGPIPE, SIG_IGN);
  Sender sender(seat.index, seat.node, [](std::string_view line) { std::ignore = write_all(STDERR_FILENO, line); });
  const std::jthread watch([&](const std::stop_token& done) { keep_watch(done, seat, sender, stop); });

  Task task(order, seat, folder.path(), sender, stop);
  const Result<Json> report = carry_out(task);
  if (stop.is_made()) sender.stop();
  sender.finish(report ? *report : Json{{"open", true}, {"failure", report.error().message}});
  return {};
}

}  // namespace onpar::accept
