#include <algorithm>
#include <map>

#include "base/statistics.h"
#include "base/text.h"
#include "bench/explanations.h"
#include "bench/gpu/gpu.h"
#include "bench/judge.h"

namespace onpar::bench {
namespace {

using gpu::Telemetry;

std::optional<Finding> throttling(const Figure& figure) {
  struct Cause {
    uint64_t bit;
    Status status;
    std::string_view words;
  };
  // The power cap is left out: a healthy GPU spends the whole burn at it.
  constexpr std::array causes{Cause{Telemetry::power_brake, Status::fail, "the power supply's brake"},
                              Cause{Telemetry::hardware_thermal, Status::fail, "the hardware's guard against heat"},
                              Cause{Telemetry::hardware, Status::fail, "a hardware slowdown"},
                              Cause{Telemetry::thermal, Status::warn, "its temperature"}};
  const std::vector<Sample>& samples = figure.measured->samples;
  for (const Cause& cause : causes) {
    std::vector<double> clocks;
    double hottest = 0;
    for (const Sample& sample : samples) {
      if ((sample.telemetry.reasons & cause.bit) != 0) clocks.push_back(sample.telemetry.sm_mhz);
      hottest = std::max(hottest, sample.telemetry.celsius);
    }
    // Healthy GPUs raise these for a moment now and then.
    if (clocks.size() < 2 || 10 * clocks.size() < samples.size()) continue;
    Finding finding = make_finding(explained::throttled, cause.status,
                                   fmt::format("{} is slowed by {} in {} of {} under load.", figure.measured->subject,
                                               cause.words, clocks.size(), counted(std::ssize(samples), "sample")));
    finding.subject = figure.measured->subject;
    finding.evidence = {
        {figure.measured->id, fmt::format("{:.0f} MHz then, and up to {:.0f} C", median(clocks), hottest)}};
    finding.urgency = 60;
    return finding;
  }
  return std::nullopt;
}

void check_throttling(const std::vector<Figure>& figures, std::vector<Finding>& findings) {
  std::map<int, Finding> worst;
  for (const Figure& figure : figures) {
    if (figure.measured->other_gpu != no_gpu) continue;
    std::optional<Finding> finding = throttling(figure);
    const auto known = worst.find(figure.measured->gpu);
    if (finding && (known == worst.end() || finding->status <= known->second.status))
      worst[figure.measured->gpu] = *std::move(finding);
  }
  for (auto& [gpu, finding] : worst) findings.push_back(std::move(finding));
}

/// A GPU that is wrong in the same way every time agrees with itself, but not with its neighbours.
void check_agreement(const std::vector<Figure>& figures, const Observed& observed, std::vector<Finding>& findings) {
  std::map<std::string, std::map<std::string, std::vector<std::string>>> gpus_by_digest;
  for (const Figure& figure : figures) {
    const Measurement& measured = *figure.measured;
    const SurveyedGpu* gpu = observed.gpu_at(measured.gpu);
    if (measured.digest.empty() || gpu == nullptr) continue;
    const std::string kind = fmt::format("{} {} {}", gpu->device.name, gpu->device.multiprocessors, measured.setup);
    gpus_by_digest[kind][measured.digest].push_back(measured.subject);
  }
  for (const auto& [kind, digests] : gpus_by_digest) {
    if (digests.size() < 2) continue;
    Finding finding = make_finding(explained::wrong_data, Status::fail, "");
    finding.urgency = 100;
    size_t all = 0;
    for (const auto& [digest, gpus] : digests) all += gpus.size();
    std::vector<std::string> odd;
    for (const auto& [digest, gpus] : digests) {
      if (2 * gpus.size() <= all) odd.insert(odd.end(), gpus.begin(), gpus.end());
      finding.evidence.push_back({"gpu.burn", fmt::format("checksum {} on {}", digest, listed(gpus))});
    }
    std::ranges::sort(odd);
    finding.subject = listed(odd);
    finding.summary =
        odd.size() < all
            ? fmt::format("The same GEMM has other bits on {} than on the rest.", finding.subject)
            : "The same GEMM has different bits on GPUs of one model, and no majority says which is right.";
    findings.push_back(std::move(finding));
  }
}

void check_blind_spots(const std::vector<Figure>& figures, const Observed& observed, std::vector<Finding>& findings) {
  std::vector<std::string> reduced;
  for (const Figure& figure : figures) {
    const std::string& id = figure.measured->id;
    if (figure.measured->is_reduced && std::ranges::count(reduced, id) == 0) reduced.push_back(id);
  }
  if (!reduced.empty()) {
    findings.push_back(unmet_finding(
        explained::reduced, Requirement::positive_evidence,
        fmt::format("So little memory was free that {} ran on buffers too small to judge.", listed(reduced, 4))));
  }
  std::map<std::string, std::vector<std::string>> blind;
  for (const SurveyedGpu& gpu : observed.gpus) {
    const std::string name = gpu_name(gpu.device.index);
    if (!gpu.sensor_error.empty()) blind[gpu.sensor_error].push_back(name);
    if (gpu.users.empty() || !observed.settings.force) continue;
    Finding& finding = findings.emplace_back(
        make_finding(explained::gpu_in_use, Status::warn,
                     fmt::format("{} was measured while in use by {}, so its figures may be low.", name, gpu.users)));
    finding.subject = name;
    finding.fix = "Run again when it is idle.";
  }
  for (const auto& [error_text, gpus] : blind) {
    const std::string summary = fmt::format("Other users and throttling cannot be ruled out: {}.", error_text);
    findings.emplace_back(make_finding(explained::no_sensors, Status::unknown, summary)).subject = listed(gpus);
  }
}

}  // namespace

std::vector<Finding> check_conditions(const std::vector<Figure>& figures, const Observed& observed) {
  std::vector<Finding> findings;
  check_throttling(figures, findings);
  check_agreement(figures, observed, findings);
  check_blind_spots(figures, observed, findings);
  return findings;
}

}  // namespace onpar::bench
