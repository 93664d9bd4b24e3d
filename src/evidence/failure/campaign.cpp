// Sorts the files by their jobs, so that no job is blamed with another's clues.
#include "failure/campaign.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include <fmt/core.h>

#include "base/host_list.h"
#include "base/text.h"
#include "failure/goodput.h"
#include "joblog/silence.h"

namespace onpar::failure {
namespace {

using joblog::Ending;
using joblog::JobLog;
using joblog::without_year;

constexpr double half_hour_ms = 1'800'000;

constexpr Explanation lost_time{
    "job.goodput", "A campaign of several starts lost time between and beside its steps.",
    "Logs whose steps continue one another are one campaign. Goodput is the time of the steps that were kept, at their "
    "usual speed, over the wall time. Below 95% it warns.",
    "Start with the largest loss: requeue at once, catch hangs with `onpar record`, and save checkpoints as often as "
    "advised."};

constexpr Explanation repeat_offender{
    "job.repeat-offender", "A node is blamed for more failures than chance allows.",
    "If all nodes failed alike, the chance that any of them would be blamed so often is below 5%.",
    "Drain the node, and run `onpar audit` and `onpar bench` on it."};

/// The numbers in a path, the file's own first.
std::vector<int64_t> numbers_in(std::string_view path) {
  std::vector<int64_t> numbers;
  for (size_t at = 0; (at = path.find_first_of("0123456789")) != npos;) {
    const size_t end = std::min(path.find_first_not_of("0123456789", at), path.size());
    if (const std::optional<int64_t> number = parse_integer(path.substr(at, end - at))) numbers.push_back(*number);
    path.remove_prefix(end);
  }
  std::ranges::reverse(numbers);
  return numbers;
}

/// As "slurm-48211.err" and "slurm-48212.out", or torchrun's "attempt_0/" and "attempt_1/". Short numbers are ranks'.
bool are_of_other_jobs(std::string_view first, std::string_view second) {
  auto at = static_cast<size_t>(std::ranges::mismatch(first, second).in1 - first.begin());
  while (at > 0 && is_digit(first[at - 1])) --at;
  const auto digits = [&](std::string_view path) {
    return path.substr(at, path.find_first_not_of("0123456789", at) - at);
  };
  const std::string_view before = first.substr(0, at);
  if (digits(first) == digits(second) || digits(first).empty() || digits(second).empty()) return false;
  const std::string_view name = before.substr(before.rfind('/') + 1);
  return name == "attempt_" || (digits(first).size() >= 4 &&
                                (name.empty() || contains_any(lower_case(name), {"slurm", "job", "train", "run"})) &&
                                !contains_any(name, {"rank", "task", "node", "worker", "nccl", "pid"}));
}

/// Some stamps have no year, so the nearer way round the calendar counts.
double later_by(double ms, double than_ms) {
  constexpr double year_ms = 365 * 48 * half_hour_ms;
  return std::remainder(without_year(ms) - without_year(than_ms), year_ms);
}

/// How far Slurm's clock is ahead of the log's: a job cannot have printed before it started.
double zone_offset_ms(const SlurmJob& job, const JobLog& log) {
  const std::optional<double> first_ms = log.steps.empty() ? std::nullopt : log.steps.front().stamp_ms;
  if (!job.start_ms || !first_ms) return 0;
  const double early_ms = later_by(*job.start_ms, *first_ms);
  if (early_ms > 0) return std::ceil(early_ms / half_hour_ms) * half_hour_ms;
  const double late_ms = job.end_ms && log.tail.last_step_ms ? later_by(*log.tail.last_step_ms, *job.end_ms) : 0;
  return late_ms > 60'000 ? -std::ceil(late_ms / half_hour_ms) * half_hour_ms : 0;
}

class Sorter {
 public:
  Sorter(const Files& files, const Mask& mask) : files_(files), mask_(mask) {
    for (const SlurmJob& job : files.clues.jobs) jobs_.emplace(job.id, &job);
  }

  /// Where the logs are no campaign.
  [[nodiscard]] Verdict one_job() const {
    Remains remains = remains_in(files_.clues);
    std::string anchor;
    std::optional<double> ended_ms;
    if (!files_.endings.empty()) {
      const Ending& first = joblog::first_cause(files_.endings);
      anchor = first.source;
      ended_ms = first.stamp_ms;
    } else if (!files_.logs.empty()) {
      anchor = files_.logs.back().source;
    }
    // A number in a name may be a process's, and what ends together is one job.
    std::set<std::string_view> alongside;
    for (const Ending& ending : files_.endings) {
      if (ended_ms && ending.stamp_ms && std::abs(*ending.stamp_ms - *ended_ms) < 120'000 &&
          !contains(anchor, "attempt_"))
        alongside.insert(ending.source);
    }
    add_logs(remains, [&](const std::string& source) {
      return alongside.contains(source) || !are_of_other_jobs(source, anchor);
    });
    size_t most_alike = 0;
    for (const JobLog& log : files_.logs) {
      const auto alike = static_cast<size_t>(std::ranges::mismatch(log.source, anchor).in1 - log.source.begin()) + 1;
      if (log.steps.empty() || are_of_other_jobs(log.source, anchor) || alike <= most_alike) continue;
      remains.log = &log;
      most_alike = alike;
    }
    remains.job = anchor.empty() ? latest_failed_job() : job_of(anchor, remains.log, std::nullopt);
    return verdict_of(std::move(remains));
  }

  /// Notes how each leg ended, and gives the verdict on the latest that failed.
  Verdict follow(std::vector<Leg>& legs) const {
    std::map<std::string, const Leg*> owners;
    const auto owner_of = [&](const std::string& source) {
      const auto [known, is_new] = owners.try_emplace(source);
      if (is_new) known->second = nearest_leg(legs, source);
      return known->second;
    };
    const Leg* dumped = leg_of_dumps(legs);
    Verdict latest;
    for (Leg& leg : legs) {
      Remains remains = &leg == dumped ? remains_in(files_.clues) : Remains{.events = files_.clues.events};
      if (leg.ends_its_log()) {
        add_logs(remains, [&](const std::string& source) { return owner_of(source) == &leg; });
        remains.log = leg.log;
      } else {
        add_outlived(remains, leg);
      }
      Verdict verdict = close(leg, &leg == &legs.back() ? nullptr : &leg + 1, std::move(remains));
      const auto fails = [](const Verdict& it) { return it.finding && it.finding->status == Status::fail; };
      if (verdict.finding && leg.ends_its_log() && (fails(verdict) || !fails(latest))) latest = std::move(verdict);
    }
    // A job that died before its first step has no leg, and may be the last word.
    Remains rest{.events = files_.clues.events};
    std::string last;
    for (const Ending& ending : files_.endings) {
      if (owner_of(ending.source) == nullptr && ending.kind != joblog::FailureKind::scheduler) last = ending.source;
    }
    const bool is_later = numbers_in(last) > numbers_in(legs.back().log->source);
    if (last.empty() || (!is_later && latest.finding && latest.finding->status == Status::fail)) return latest;
    add_logs(rest, [&](const std::string& source) {
      return owner_of(source) == nullptr && !are_of_other_jobs(source, last);
    });
    return verdict_of(std::move(rest));
  }

 private:
  static double on_clock_of(const Leg& leg, double ms) { return leg.last_ms() + later_by(ms, leg.last_ms()); }

  /// The one whose log is named most like the file, and of equals the last.
  static const Leg* nearest_leg(std::span<const Leg> legs, const std::string& source) {
    const Leg* nearest = nullptr;
    ptrdiff_t longest = 0;
    for (const Leg& leg : legs) {
      const ptrdiff_t alike = std::ranges::mismatch(leg.log->source, source).in2 - source.begin();
      if (alike < longest || !leg.ends_its_log()) continue;
      nearest = &leg;
      longest = alike;
    }
    return nearest != nullptr && are_of_other_jobs(nearest->log->source, source) ? nullptr : nearest;
  }

  [[nodiscard]] const Leg* leg_of_dumps(std::span<const Leg> legs) const {
    int64_t newest_ns = 0;
    for (const Dump& dump : files_.clues.dumps) newest_ns = std::max(newest_ns, dump.newest_ns);
    const auto distance = [&](const Leg& leg) {
      return std::abs(on_clock_of(leg, static_cast<double>(newest_ns) / 1e6) - leg.last_ms());
    };
    return newest_ns > 0 ? &*std::ranges::min_element(legs, {}, distance) : &legs.back();
  }

  /// Notes when and how the leg ended.
  Verdict close(Leg& leg, const Leg* next, Remains remains) const {
    const SlurmJob* job = job_of(leg.log->source, leg.log, leg.last_ms());
    const bool goes_on =
        next != nullptr && job != nullptr && job == job_of(next->log->source, next->log, next->last_ms());
    remains.job = goes_on ? nullptr : job;
    if (job != nullptr) take_times(*job, leg, goes_on);
    for (const Ending& ending : remains.endings) {
      // Slurm's own lines may be of another time zone, which only a hang's length outweighs.
      if (ending.stamp_ms && !ending.maybe_silent_ms)
        leg.ended_ms = std::max(leg.ended_ms, std::optional(on_clock_of(leg, *ending.stamp_ms)));
    }
    Verdict verdict = verdict_of(std::move(remains));
    if (verdict.failure) {
      leg.ended_by = verdict.failure->kind;
      if (verdict.failure->would_decide.empty() && verdict.failure->action != Action::fix_job)
        leg.blamed = verdict.failure->nodes;
    }
    return verdict;
  }

  static void take_times(const SlurmJob& job, Leg& leg, bool goes_on) {
    const double offset_ms = zone_offset_ms(job, *leg.log);
    if (job.start_ms) leg.allocated_ms = on_clock_of(leg, *job.start_ms) - offset_ms;
    if (job.end_ms && !goes_on) leg.released_ms = on_clock_of(leg, *job.end_ms) - offset_ms;
    leg.nodes = std::ssize(expand_hosts(job.node_list).value_or(std::vector<std::string>()));
  }

  void add_logs(Remains& remains, const std::function<bool(const std::string&)>& is_its) const {
    for (const Ending& ending : files_.endings) {
      if (is_its(ending.source)) remains.endings.push_back(ending);
    }
    for (const LogClues& log : files_.clues.logs) {
      if (is_its(log.source)) remains.logs.push_back(&log);
    }
  }

  void add_outlived(Remains& remains, const Leg& leg) const {
    const int64_t next_line = (&leg.steps.back())[1].line;
    for (const LogClues& log : files_.clues.logs) {
      if (log.source != leg.log->source) continue;
      for (const Ending& ending : log.outlived) {
        if (ending.line > leg.steps.front().line && ending.line < next_line) remains.endings.push_back(ending);
      }
    }
  }

  /// By the number in the log's name or in its lines. Other users' jobs run at the same time, so time alone decides
  /// only if a single row fits. A requeued job has a row for each start.
  [[nodiscard]] const SlurmJob* job_of(const std::string& source, const JobLog* log, std::optional<double> ms) const {
    if (jobs_.empty()) return nullptr;
    if (!ms && log != nullptr) ms = log->tail.last_step_ms;
    const auto ran_then = [&](const SlurmJob& job) {
      return ms && job.start_ms && later_by(*ms, *job.start_ms) >= 0 &&
             (!job.end_ms || later_by(*ms, *job.end_ms) <= 60'000);
    };
    std::vector<int64_t> ids = numbers_in(source);
    std::erase_if(ids, [](int64_t id) { return id < 10; });
    for (const LogClues& clues : files_.clues.logs) {
      if (clues.source == source && clues.slurm_job) ids.insert(ids.begin(), *clues.slurm_job);
    }
    for (const int64_t id : ids) {
      const SlurmJob* found = nullptr;
      for (auto [row, end] = jobs_.equal_range(id); row != end && (found == nullptr || !ran_then(*found)); ++row)
        found = row->second;
      if (found != nullptr) return found;
    }
    const std::vector<SlurmJob>& all = files_.clues.jobs;
    if (std::ranges::count_if(all, ran_then) == 1) return &*std::ranges::find_if(all, ran_then);
    return all.size() == 1 && (!ms || !all[0].start_ms) ? all.data() : nullptr;
  }

  [[nodiscard]] const SlurmJob* latest_failed_job() const {
    const auto weight = [](const SlurmJob& job) {
      return std::tuple(job.ending.has_value(), job.ending && job.ending->kind != joblog::FailureKind::scheduler,
                        job.end_ms, job.id);
    };
    return jobs_.empty() ? nullptr : &*std::ranges::max_element(files_.clues.jobs, {}, weight);
  }

  [[nodiscard]] Verdict verdict_of(Remains remains) const {
    const SlurmJob* job = remains.job;
    remains.gpus = files_.gpus ? files_.gpus : job != nullptr ? job->gpus : std::nullopt;
    if (job != nullptr && job->ending) {
      Ending ending = *job->ending;
      if (files_.clues.jobs.size() > 1) ending.what += fmt::format(" (job {})", job->id);
      if (remains.endings.empty() && remains.log != nullptr && ending.kind == joblog::FailureKind::scheduler &&
          !remains.log->tail.is_busy) {
        ending.stopped_ms = job->end_ms;
        joblog::note_silence(ending, remains.log->tail);
      }
      remains.endings.push_back(std::move(ending));
    }
    for (Ending& ending : remains.endings) {
      if (!ending.maybe_silent_ms || job == nullptr || !job->start_ms || remains.log == nullptr) continue;
      const double silence_ms =
          *std::exchange(ending.maybe_silent_ms, std::nullopt) - zone_offset_ms(*job, *remains.log);
      if (silence_ms > 1.5 * half_hour_ms) joblog::make_hang(ending, silence_ms);
    }
    return verdict_on(remains, mask_);
  }

  const Files& files_;
  const Mask& mask_;
  std::multimap<int64_t, const SlurmJob*> jobs_;
};

void add_findings(const Goodput& goodput, std::vector<Finding>& findings) {
  if (goodput.fraction < 0.95 && !goodput.losses.empty()) {
    const Loss& most = goodput.losses.front();
    findings.push_back(
        make_finding(lost_time, Status::warn,
                     fmt::format("Of {}, {} went to steps that were kept. The largest loss is {}, with {}.",
                                 format_seconds(3600 * goodput.wall_hours), format_share(goodput.fraction),
                                 name_of(most.cause) == "down" ? "downtime between jobs" : name_of(most.cause),
                                 format_seconds(3600 * most.hours))));
    findings.back().cost = Cost{.percent = 100 * (1 - goodput.fraction)};
  }
  for (const RepeatOffender& it : goodput.repeat_offenders) {
    findings.push_back(make_finding(repeat_offender, Status::warn,
                                    fmt::format("{} is blamed for {}. The chance of that is {}.", it.node,
                                                counted(it.failures, "failure"), format_percent(it.chance))));
    findings.back().subject = it.node;
  }
}

}  // namespace

Judgement judge(const Files& files, const Mask& mask) {
  const Sorter sorter(files, mask);
  std::vector<Leg> legs = campaign_in(files.logs);
  Verdict verdict = legs.empty() ? sorter.one_job() : sorter.follow(legs);
  Judgement judgement{std::move(verdict.failure)};
  if (verdict.finding) judgement.findings.push_back(*std::move(verdict.finding));
  if (legs.empty()) return judgement;
  std::optional<int64_t> gpus = files.gpus;
  for (const SlurmJob& job : files.clues.jobs) {
    if (!gpus && std::ranges::count(numbers_in(legs.back().log->source), job.id) > 0) gpus = job.gpus;
  }
  judgement.goodput = goodput_of(legs, gpus, files.price);
  add_findings(*judgement.goodput, judgement.findings);
  return judgement;
}

std::span<const Explanation> explanations() {
  static constexpr std::array all{lost_time, repeat_offender};
  return all;
}

}  // namespace onpar::failure
