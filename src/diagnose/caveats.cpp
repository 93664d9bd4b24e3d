#include "diagnose/caveats.h"

#include "base/text.h"
#include "diagnose/explanations.h"
#include "hardware/chips.h"

namespace onpar::diagnose {
namespace {

constexpr std::string_view record_host_and_gpu =
    "Profile with activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA], or with `nsys profile -t cuda,nvtx`.";

// A trace says "NVIDIA H100 80GB HBM3" where a log may say "h100": the model is the first word with a digit.
std::string model_of(std::string name) {
  std::ranges::replace_if(name, [](char letter) { return letter == '-' || letter == '_'; }, ' ');
  for (const std::string_view word : words(name)) {
    if (std::ranges::any_of(word, is_digit)) return lower_case(word);
  }
  return lower_case(name);
}

bool are_other_chips(const std::string& ours, const std::string& theirs) {
  const hardware::Chip* first = hardware::chip_named(hardware::known_chips(), ours);
  const hardware::Chip* second = hardware::chip_named(hardware::known_chips(), theirs);
  return first != nullptr && second != nullptr ? first != second : model_of(ours) != model_of(theirs);
}

std::vector<std::string> differences_in_shape(const Shape& ours, const Shape& theirs) {
  std::vector<std::string> found;
  const auto is_new = [&](const std::string& chip) {
    return std::ranges::all_of(theirs.chips, [&](const std::string& other) { return are_other_chips(chip, other); });
  };
  if (const auto chip = std::ranges::find_if(ours.chips, is_new); !theirs.chips.empty() && chip != ours.chips.end()) {
    found.push_back(fmt::format("the chip ({} against {})", *chip, *theirs.chips.begin()));
  }
  for (const auto& [count, name] :
       {std::pair(&Shape::gpus, "the number of GPUs"), {&Shape::global_batch, "the global batch"}}) {
    if (ours.*count && theirs.*count && ours.*count != theirs.*count) {
      found.push_back(fmt::format("{} ({} against {})", name, *(ours.*count), *(theirs.*count)));
    }
  }
  return found;
}

/// Whether the same kernels run a multiple as often, as when one side's "step" is a micro-batch.
std::optional<double> multiple_of_the_work(const trace::Ledger& ours, const trace::Ledger& theirs) {
  double more_ms = 0;
  double fewer_ms = 0;
  double all_ms = 0;
  double before_ms = 0;
  for (const trace::Item& kernel : ours.items_of(trace::Cause::kernels)) {
    all_ms += kernel.ms;
    const trace::Item* before = theirs.find(kernel.cause, kernel.name);
    if (before == nullptr || (kernel.count < 1.9 * before->count && before->count < 1.9 * kernel.count)) continue;
    (kernel.count > before->count ? more_ms : fewer_ms) += kernel.ms;
    before_ms += before->ms;
  }
  if (before_ms <= 0 || std::max(more_ms, fewer_ms) < 0.8 * all_ms) return std::nullopt;
  return (more_ms + fewer_ms) / before_ms;
}

std::optional<Finding> unlike(const Sides& sides, const Comparison& comparison) {
  const Side& reference = *sides.reference;
  std::vector<std::string> found = differences_in_shape(sides.run.shape, reference.shape);
  if (sides.run.breakdown.steps > 0 && reference.breakdown.steps > 0) {
    if (const auto multiple = multiple_of_the_work(sides.run.breakdown.ledger, reference.breakdown.ledger)) {
      found.push_back(fmt::format("the work in a step (the same kernels, {:.2g} times as much)", *multiple));
    }
  }
  const bool ours_is_traced = comparison.run.basis == Basis::trace;
  if (comparison.reference.basis != Basis::typed && ours_is_traced != (comparison.reference.basis == Basis::trace)) {
    found.push_back(fmt::format("profiling (only the {} was timed under a profiler, which slows it)",
                                ours_is_traced ? "run" : "reference"));
  }
  if (found.empty()) return std::nullopt;
  return finding_of(not_like_for_like, Status::warn,
                    fmt::format("The two sides are not like for like: they differ in {}.", listed(found)));
}

class Gaps {
 public:
  Gaps(std::string_view whose, std::vector<Finding>& findings) : whose_(whose), findings_(findings) {}

  void find(const Side& side, bool needs_steps, std::optional<StepWindow> window) {
    for (const Evidence& file : side.files.unreadable) {
      add(unreadable, fmt::format("It could not be read: {}.", file.text), "").subject = file.source;
    }
    if (side.files.has_traces && side.jobs.empty()) {
      const bool is_cut = std::ranges::any_of(side.files.inputs, &Input::truncated);
      add(unseen, is_cut ? "The file is cut short before any GPU work." : "The trace holds no GPU work.",
          is_cut ? "Copy or export it again." : record_host_and_gpu);
    }
    if (!side.jobs.empty()) find_in_traces(side, needs_steps, window);
    if (!side.paces.empty()) return;
    for (const joblog::JobLog& log : side.files.logs) {
      const std::string why =
          !log.steps.empty() && window ? "None of its steps is in the range of --steps." : log.caveat;
      add(no_steps, why.empty() ? "The log has no steady step." : why, "").subject = log.source;
    }
  }

 private:
  void find_in_traces(const Side& side, bool needs_steps, std::optional<StepWindow> window) {
    if (side.breakdown.steps == 0 && window) {
      add(unseen, "No step of the trace is in the range of --steps.",
          "Run without --steps, which lists the steps that it has.");
    } else if (side.breakdown.steps == 0 && needs_steps) {
      add(unseen, "No steps can be found in the trace, so it has no step time to compare.",
          "Trace at least three whole steps, and mark each with profiler.step() or an NVTX range.");
    }
    const trace::Ledger& ledger = side.breakdown.ledger;
    constexpr double notable_idle = 0.03;
    if (ledger.launches == 0 && ledger.ms[trace::Cause::unexplained] > notable_idle * ledger.ms.total()) {
      add(unseen,
          fmt::format("The GPU idles for {:.0f}% of the time, and the trace holds no launch calls that would say why.",
                      100 * ledger.ms[trace::Cause::unexplained] / ledger.ms.total()),
          record_host_and_gpu);
    }
    const trace::Job& job = side.jobs.front();
    const auto in_graphs = [](const trace::Rank& rank) {
      return rank.graph_share > 0.5 && rank.machine.world_size != 1;
    };
    if (job.ranks.size() > 1 && std::ranges::any_of(job.ranks, in_graphs)) {
      add(unseen,
          "Most of the work is in graph replays whose kernels were not recorded, so communication inside them counts "
          "as compute.",
          "Profile with `nsys profile --cuda-graph-trace=node`.");
    }
    const auto communicates = [](const trace::Rank& rank) { return !rank.collectives.empty(); };
    if (std::ranges::count_if(job.ranks, communicates) > 1 && !job.ranks_were_compared &&
        std::ranges::count(job.stages, 0) > 1) {
      add(unseen,
          "The ranks' collectives could not be matched, so waiting was not told apart from transfer, and no straggler "
          "was looked for.",
          "Trace the same steps on every rank.");
    }
  }

  Finding& add(const Explanation& explanation, std::string summary, std::string_view fix) {
    Finding& finding = findings_.emplace_back(finding_of(explanation, Status::unknown, std::move(summary)));
    finding.subject = whose_;
    if (!fix.empty()) finding.fix = fix;
    return finding;
  }

  std::string_view whose_;
  std::vector<Finding>& findings_;
};

}  // namespace

std::vector<Finding> judge_caveats(const Sides& sides, const std::optional<Comparison>& comparison,
                                   std::optional<StepWindow> window) {
  std::vector<Finding> findings;
  const bool needs_steps = sides.reference && !comparison;
  Gaps("run", findings).find(sides.run, needs_steps, window);
  if (sides.reference) Gaps("reference", findings).find(*sides.reference, needs_steps, window);
  if (std::optional<Finding> finding = comparison ? unlike(sides, *comparison) : std::nullopt)
    findings.push_back(*std::move(finding));
  return findings;
}

}  // namespace onpar::diagnose
