#include "tune/job/live_job.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include <fcntl.h>

#include "base/text.h"
#include "record/collector.h"
#include "record/environment.h"
#include "system/node_claim.h"

namespace onpar::tune {
namespace {

using Seconds = std::chrono::duration<double>;

/// Ranks end their first step within moments of each other. Those that are still missing then are on other nodes.
constexpr double longest_gathering_s = 20;

}  // namespace

Result<std::unique_ptr<LiveJob>> LiveJob::start(const TrialLaunch& launch) {
  const std::string path = launch.place + "/output.log";
  const Descriptor log(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600));
  if (!log) return error("{}: cannot write it: {}", path, system_reason());
  auto live = std::make_unique<LiveJob>(launch, launch.follows_steps ? TemporaryFolder::create() : error("not needed"));
  Spawn job = launch.job;
  job.scope = Spawn::Scope::tree;
  job.output = job.errors = log.number();

  record::Environment environment;
  if (live->scratch_ && !environment.load_job_module(live->scratch_->path())) {
    if (Result<record::Ranks> ranks = record::Ranks::listen(record::job_socket(live->scratch_->path()))) {
      live->ranks_.emplace(*std::move(ranks));
      job.variables.insert(environment.added().begin(), environment.added().end());
      job.variables["ONPAR_TRIAL"] = launch.place + "/.onpar";
      job.scratch.push_back(live->scratch_->path());
    }
  }
  live->running_ = {};
  live->tree_.emplace(ONPAR_TRY(Process::start(job)));
  return live;
}

const LiveJob::Rows& LiveJob::rows() const {
  static const Rows none;
  return rows_.empty() ? none : rows_.begin()->second;
}

void LiveJob::take(record::RankState& rank, const record::FromJob& message) {
  const recording::StepEntry& entry = message.entry;
  if (entry.step) {
    Rows& rows = rows_[rank.rank.value_or(0)];
    // What looked like steps, such as a first evaluation, may come before the real ones.
    if (!rows.empty() && rows.back().number >= entry.step->number) rows.clear();
    rows.push_back(*entry.step);
  }
  if (entry.facts && rank.rank.value_or(0) == 0) facts_ = *entry.facts;
  if (entry.window && !message.refusal)
    traces_.push_back(fmt::format("{}/.onpar.{}.{}", launch_.place, rank.pid, entry.window->first));
  is_unsteerable_ |= message.aside.has_value();
  if (!message.waiting) return;
  waiting_.push_back(&rank);
  changes_.acted.insert(message.waiting->acted.begin(), message.waiting->acted.end());
  changes_.aside.insert(message.waiting->aside.begin(), message.waiting->aside.end());
  changes_.traits.insert(message.waiting->traits.begin(), message.waiting->traits.end());
}

void LiveJob::hear() {
  if (!ranks_) return;
  ranks_->hear();
  for (record::RankState& rank : ranks_->all()) {
    for (const record::FromJob& message : std::exchange(rank.unread, {})) take(rank, message);
  }
}

void LiveJob::order_all(const record::Go& order) {
  for (record::RankState* rank : std::exchange(waiting_, {})) rank->order({.go = order});
}

bool LiveJob::have_all_arrived() const {
  return !waiting_.empty() && std::ssize(waiting_) >= waiting_.front()->world_size.value_or(1);
}

bool LiveJob::await() {
  const auto is_compiling = [](const record::RankState& rank) {
    return !rank.has_ended && rank.phase == record::Phase::compile;
  };
  double busy_s = 0;
  double gathering_s = 0;
  for (Stopwatch lap; !exit_;) {
    const std::optional<ExitStatus> status = tree_->status();
    const double seconds = running_.seconds();
    hear();
    const double lap_s = std::exchange(lap, {}).seconds();
    if (ranks_ && std::ranges::any_of(ranks_->all(), is_compiling)) {
      turn_ = Descriptor();
    } else {
      busy_s += lap_s;
      gathering_s += waiting_.empty() || rows().size() > 1 ? 0 : lap_s;
    }
    is_unsteerable_ |= gathering_s > longest_gathering_s;
    if (runs_free_ || is_unsteerable_) order_all({});
    if (have_all_arrived()) break;
    if (status) {
      exit_ = {TrialExit::Kind::exited, status->code, seconds};
    } else if (launch_.should_end(is_led())) {
      exit_ = {TrialExit::Kind::ended_by_us, 0, seconds};
    } else if (busy_s > launch_.timeout_s) {
      exit_ = {TrialExit::Kind::timed_out, 0, seconds};
    } else {
      // Fine enough to time the job to a thousandth, and no finer, since the job may want this core.
      std::this_thread::sleep_for(Seconds(std::clamp(seconds / 1000, 0.0003, rows_.empty() ? 0.05 : 0.004)));
    }
  }
  turn_ = Descriptor();
  return !exit_;
}

/// Searches that share a GPU would spoil each other's times.
void LiveJob::take_turn() {
  const auto gpu = facts_.find("gpu");
  if (gpu == facts_.end()) return;
  const Stopwatch waiting;
  while (!(turn_ = claim_on_node("onpar-tune-" + gpu->second)) && errno == EADDRINUSE && !launch_.should_end(true))
    std::this_thread::sleep_for(Seconds(0.002));
  waited_s_ += waiting.seconds();
}

bool LiveJob::advance(const record::Go& order) {
  if (exit_) return false;
  take_turn();
  traces_.clear();
  changes_.aside.clear();
  runs_free_ = order.steps == 0;
  order_all(order);
  return await();
}

TrialExit LiveJob::finish() {
  // It waits between two steps, where a framework would put SIGTERM off until the next.
  if (!exit_) tree_->kill();
  tree_->end();
  TrialExit exit = exit_.value_or(TrialExit{TrialExit::Kind::ended_by_us, 0, running_.seconds()});
  exit.seconds -= waited_s_;
  return exit;
}

}  // namespace onpar::tune
