#include "bench/harness.h"

#include <cmath>
#include <thread>

#include "base/text.h"
#include "bench/estimate.h"

namespace onpar::bench {
namespace {

constexpr size_t most_kept_samples = 512;
constexpr double interim_every_s = 2;

Result<Timed> timed_run(const Work& work, int repeats) {
  const Timed timed = ONPAR_TRY(work.run(repeats));
  if (!(timed.seconds > 0) || !std::isfinite(timed.seconds)) return error("the timer gave {} seconds", timed.seconds);
  return timed;
}

/// Keeps an even spread of a long run's samples.
class Thinning {
 public:
  void add(std::vector<Sample>& kept, const Sample& sample) {
    if (seen_++ % stride_ != 0) return;
    kept.push_back(sample);
    if (kept.size() < most_kept_samples) return;
    for (size_t index = 0; index < kept.size() / 2; ++index) kept[index] = kept[2 * index];
    kept.resize(kept.size() / 2);
    stride_ *= 2;
  }

 private:
  size_t seen_ = 0;
  size_t stride_ = 1;
};

}  // namespace

bool has_enough(const Pace& pace, std::span<const Sample> samples, double elapsed_s) {
  if (samples.size() < pace.least_samples || elapsed_s < pace.least_s) return false;
  if (elapsed_s >= pace.most_s) return true;
  const Estimate estimate = estimate_of(samples);
  return estimate.high - estimate.low <= 2 * pace.precision * estimate.value;
}

Result<void> Harness::measure(const Work& work) {
  if (!wants(work.label.id)) return {};
  if (std::optional<Measurement> measurement = ONPAR_TRY(sample(work))) report(*std::move(measurement));
  return {};
}

Result<std::optional<int>> Harness::warm_up(const Work& work) {
  const Stopwatch warming;
  int repeats = 1;
  for (int runs = 0; runs < work.pace.warm_up_runs || warming.seconds() < work.pace.warm_up_s; ++runs) {
    const double each_s = ONPAR_TRY(timed_run(work, repeats)).seconds / repeats;
    repeats = static_cast<int>(std::clamp<double>(std::round(work.pace.sample_s / each_s), 1, work.pace.most_repeats));
    channel_.beat();
    if (work.pace.checks_each_sample && !ONPAR_TRY(is_right(work))) return std::nullopt;
  }
  return repeats;
}

Result<std::optional<Measurement>> Harness::sample(const Work& work) {
  const Unit unit = figure_kind(work.label.id)->unit;
  channel_.step("measuring " + work.label.id + (work.label.other_gpu == no_gpu ? "" : ", " + work.label.subject));
  const std::optional<int> repeats = ONPAR_TRY(warm_up(work));
  if (!repeats) return std::nullopt;

  Measurement measurement = work.label;
  Thinning thinning;
  const Stopwatch sampling;
  Stopwatch since_report;
  double last_s = work.pace.sample_s;
  do {
    std::this_thread::sleep_for(std::chrono::duration<double>(work.pace.rest * last_s));
    const Timed timed = ONPAR_TRY(timed_run(work, *repeats));
    const double rate = work.amount * *repeats / timed.seconds;
    thinning.add(measurement.samples, {(unit.is_time ? 1 / rate : rate) / unit.scale, timed.vitals});
    last_s = timed.seconds;
    channel_.beat();
    if (!work.pace.checks_each_sample) continue;
    if (!ONPAR_TRY(is_right(work))) return std::nullopt;
    // What has been checked is worth keeping, should the user stop a long run.
    if (since_report.seconds() > interim_every_s) {
      report(measurement);
      since_report = {};
    }
  } while (!has_enough(work.pace, measurement.samples, sampling.seconds()));
  if (!ONPAR_TRY(is_right(work))) return std::nullopt;
  return measurement;
}

Result<bool> Harness::is_right(const Work& work) {
  const int64_t wrong = ONPAR_TRY(work.count_wrong());
  if (wrong != 0) report_wrong(work.label, wrong);
  return wrong == 0;
}

void Harness::report(Measurement measurement) {
  if (wants(measurement.id)) channel_.send(std::move(measurement));
}

void Harness::report_wrong(const Measurement& label, int64_t count) {
  channel_.send(Problem{.kind = Problem::Kind::wrong_data,
                        .id = label.id,
                        .subject = label.subject,
                        .message = counted(count, "wrong value")});
}

}  // namespace onpar::bench
