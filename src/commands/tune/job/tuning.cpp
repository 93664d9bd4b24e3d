#include "tune/job/tuning.h"

#include <filesystem>

#include <sched.h>

#include "base/statistics.h"
#include "base/text.h"
#include "diagnose/request.h"
#include "system/command_words.h"
#include "system/files.h"
#include "system/stopwatch.h"
#include "tune/job/candidates.h"
#include "tune/job/launcher.h"
#include "tune/job/progress.h"
#include "tune/job/screen.h"
#include "tune/search_report.h"
#include "tune/stored.h"

namespace onpar::tune {
namespace {

namespace fs = std::filesystem;

struct Machine {
  std::vector<Gpu> gpus;
  JobTraits traits;
  std::vector<HostChange> host;
};

Machine survey(const JobRequest& request, JobTuning& tuning) {
  Machine machine{.gpus = local_gpus()};
  machine.traits = traits_of(request, machine.gpus);
  if (!machine.traits.is_remote && !machine.gpus.empty()) {
    tuning.trial_context = {.chip = machine.gpus[0].name, .driver = machine.gpus[0].driver};
    tuning.gpus = std::ssize(machine.gpus);
  }
  tuning.gpus = request.gpus.value_or(tuning.gpus);
  if (request.allow_system && machine.traits.is_remote) {
    tuning.notes.emplace_back(
        "Host settings were not tried: the job runs on other nodes, and the tuner changes only its own.");
  } else if (request.allow_system) {
    machine.host = host_changes(request.root, machine.gpus);
    if (machine.host.empty()) tuning.notes.emplace_back("This host has no setting left that the tuner could change.");
  }
  return machine;
}

bool can_resume(const std::optional<Progress>& progress, const JobRequest& request) {
  if (!progress || progress->fingerprint != request.fingerprint) return false;
  // Every tier of a stepped job has been searched, so another can be kept at once.
  const bool is_same_tier = progress->allowed.value_or(Tier::exact) == request.allowed;
  return is_same_tier ? !progress->is_finished : progress->screenings.has_value();
}

/// The catalogue, with as many loader workers as leave each rank two cores of its own.
std::vector<Change> changes_to_screen(const JobRequest& request, int64_t ranks) {
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  std::vector<Change> changes;
  for (const JobChange& known : job_changes()) {
    Change change = known.change();
    if (known.name == workers_setting)
      change.value = std::to_string(std::clamp<int64_t>(CPU_COUNT(&cores) / ranks - 2, 2, 32));
    if (!variable_for(request.command, change.name) && std::ranges::count(request.knobs, change.name, &Knob::name) == 0)
      changes.push_back(std::move(change));
  }
  return changes;
}

class JobTuner {
 public:
  JobTuner(const JobRequest& request, const RunContext& run_context) : request_(request), run_context_(run_context) {}

  Result<JobTuning> run() && {
    ONPAR_TRY(protection_.check_command());
    machine_ = survey(request_, tuning_);
    TuningHistory memory = ONPAR_TRY(
        TuningHistory::open(request_.memory.empty() ? ONPAR_TRY(TuningHistory::usual_path()) : request_.memory));
    ONPAR_TRY(open_journal());
    tuning_.folder = ONPAR_TRY(make_folder(choose_folder(request_.folder, [&](const std::string& name) {
      return can_resume(load_progress(name).value_or(std::nullopt), request_);
    })));
    const Descriptor hold = ONPAR_TRY(hold_folder(tuning_.folder));
    trials_.emplace(request_, tuning_.folder, machine_.host, journal_ ? &*journal_ : nullptr, protection_,
                    [this] { return must_stop(); });
    ONPAR_TRY(open_folder());
    ONPAR_TRY(set_output_aside());
    const Result<void> searched = run_search(memory);
    ONPAR_TRY(put_output_back());
    ONPAR_TRY(searched);
    ONPAR_TRY(write_outputs());
    if (const Result<int64_t> added = memory.add(attempts_of(tuning_.search, tuning_.trial_context, progress_.id));
        !added)
      tuning_.notes.push_back(fmt::format("This search was not remembered: {}.", added.error().message));
    return std::move(tuning_);
  }

 private:
  [[nodiscard]] double seconds_left() const { return request_.budget_s - stopwatch_.seconds(); }
  [[nodiscard]] bool must_stop() const { return run_context_.should_stop() || seconds_left() <= 0; }
  [[nodiscard]] std::string file(std::string_view name) const { return fmt::format("{}/{}", tuning_.folder, name); }

  Result<void> open_journal() {
    if (is_regular_file(Journal::path_under(request_.root)))
      return error(
          "another search has changed this host's settings. If it is no longer running, run `onpar tune restore`");
    if (!machine_.host.empty())
      journal_.emplace(ONPAR_TRY(about("--allow-system needs root", Journal::open(request_.root))));
    return {};
  }

  Result<void> open_folder() {
    std::optional<Progress> saved = ONPAR_TRY(load_progress(tuning_.folder));
    std::error_code ignored;
    if (!saved && !fs::is_empty(tuning_.folder, ignored))
      return error("-o: {} holds files that are not from a search. Give a new or empty folder", tuning_.folder);
    discard_trial_writes(tuning_.folder);
    if (can_resume(saved, request_) && !saved->observations.empty()) {
      progress_ = *std::move(saved);
      tuning_.resumed_trials = progress_.observations.size();
      progress_.is_finished = false;
      ONPAR_TRY(trials_->recall_first(progress_.observations.front().seconds));
    } else {
      for (const char* name : {"trials", "launch.sh", "host-settings.sh", "result.json", "certificate.json"})
        fs::remove_all(file(name), ignored);
      progress_ = {.fingerprint = request_.fingerprint, .id = new_search_id()};
      ONPAR_TRY(save_progress(tuning_.folder, progress_));
    }
    progress_.allowed = request_.allowed;
    return write_helpers(tuning_.folder);
  }

  /// Unguarded trials write over the file. A copy from a tuner that was killed is the older one, and stays.
  Result<void> set_output_aside() {
    std::error_code failure;
    if (protection_.is_waived() && is_regular_file(request_.same_output))
      fs::copy_file(request_.same_output, file("output-before"), fs::copy_options::skip_existing, failure);
    if (failure) return error("{}: cannot keep a copy: {}", request_.same_output, failure.message());
    return {};
  }

  /// The user's own file if there was one, or else the baseline's.
  Result<void> put_output_back() {
    const std::string earlier = file("output-before");
    const std::string source = is_regular_file(earlier) ? earlier : file("trials/1/output");
    if (request_.same_output.empty() || contains(request_.same_output, "{") || !is_regular_file(source)) return {};
    // Under the full guard, whatever changed the file was no trial.
    const bool is_untouched =
        protection_.extent() == "full" || (source != earlier && !is_regular_file(request_.same_output));
    std::error_code failure;
    if (!is_untouched) fs::copy_file(source, request_.same_output, fs::copy_options::overwrite_existing, failure);
    if (failure) return error("{}: cannot put it back from {}: {}", request_.same_output, source, failure.message());
    fs::remove(earlier, failure);
    return {};
  }

  /// Nothing if it could not be made, which a note then says.
  std::optional<Report<diagnose::Figures>> diagnosis(const std::string& name, const Settings& settings) {
    run_context_.show_progress(fmt::format("recording the job {} tuning", name));
    auto report = trials_->record(name, settings).and_then([](const std::string& recording) {
      return diagnose::diagnose({.run = {recording}});
    });
    if (report) return *std::move(report);
    tuning_.notes.push_back(fmt::format("The run {} tuning could not be diagnosed: {}.", name, report.error().message));
    return std::nullopt;
  }

  static std::optional<diagnose::StepParts> split_of(const std::optional<Report<diagnose::Figures>>& report) {
    if (!report || !report->figures.run->step || !report->figures.run->step->parts.compute_ms) return std::nullopt;
    return report->figures.run->step->parts;
  }

  void record_baseline() {
    const std::optional<Report<diagnose::Figures>> report = diagnosis("before", {});
    progress_.before = split_of(report);
    if (!report) return;
    if (!progress_.before && machine_.traits.has_gpu) {
      tuning_.notes.push_back(
          fmt::format("The recording shows no steps on a GPU, so the step is not split. `onpar diagnose {}` says why.",
                      shell_word(file("trials/before/recording"))));
    }
    progress_.chip = report->environment.get("chip");
    for (const char* library : {"nccl", "cuda", "cupti"}) {
      const std::string version = report->environment.get(library);
      if (progress_.library.empty() && !version.empty()) progress_.library = fmt::format("{} {}", library, version);
    }
    std::vector<std::string> symptoms;
    for (const Finding& finding : report->outcome.findings) {
      if (finding.status > Status::warn) continue;
      symptoms.push_back(finding.id);
      if (finding.id.starts_with("kernel.") && !finding.variant.empty()) symptoms.push_back(finding.variant);
    }
    progress_.symptoms = join(symptoms, " ");
  }

  [[nodiscard]] double usual_trial_s() const {
    return progress_.observations.empty() ? 0 : progress_.observations.front().seconds;
  }

  void show_progress(std::string_view doing, const Settings& settings) const {
    run_context_.show_progress(fmt::format("{} of the budget left, {} {}", format_duration(1e3 * seconds_left()), doing,
                                           join(texts_of(settings), " ")));
  }

  /// Nothing if there is no time for it.
  Result<std::optional<Observation>> new_trial(size_t number, Phase phase, const Settings& settings) {
    const double closing_recording_s =
        progress_.before && !trials_->is_stepped() ? usual_trial_s() + recording_extra_s : 0;
    if (must_stop() || seconds_left() < usual_trial_s() + closing_recording_s) return std::nullopt;
    show_progress(fmt::format("trial {}: {}", number, name_of(phase)), settings);
    return trials_->run(number, settings);
  }

  Result<std::optional<Observation>> next_trial(Phase phase, const Settings& settings) {
    const size_t number = ++trial_count_;
    if (number > progress_.observations.size()) {
      const std::optional<Observation> seen = ONPAR_TRY(new_trial(number, phase, settings));
      if (!seen) return std::nullopt;
      progress_.observations.push_back(*seen);
      ONPAR_TRY(save_progress(tuning_.folder, progress_));
    }
    trials_->note_spread(settings, progress_.observations[number - 1]);
    return progress_.observations[number - 1];
  }

  /// The recording waits for two trials, which show whether repeating the job would move a checkpoint on.
  Result<void> choose_changes(const TuningHistory& memory) {
    bool repeats = true;
    for (const Phase phase : {Phase::warm_up, Phase::baseline}) {
      const std::optional<Observation> seen = repeats ? ONPAR_TRY(next_trial(phase, {})) : std::nullopt;
      repeats = seen && seen->ending == Ending::measured;
    }
    trial_count_ = 0;
    JobTraits& traits = machine_.traits;
    traits.is_stepped = trials_->is_stepped();
    traits.has_peers = trials_->rank_count() > 1;
    // The screening diagnoses a stepped job's own code. A recording adds its node and its fabric.
    const bool needs_recording = traits.is_stepped
                                     ? traits.has_gpu && (traits.has_peers || traits.has_numa || request_.allow_system)
                                     : !request_.only_knobs || traits.has_gpu;
    if (repeats && needs_recording) record_baseline();
    note_trial_context();
    progress_.changes = candidates(request_, traits, machine_.host, ONPAR_TRY(memory.all()), tuning_.trial_context);
    return {};
  }

  Result<Ladder> screen(const TuningHistory& memory) {
    std::vector<Change> changes = changes_to_screen(request_, trials_->rank_count());
    std::vector<Screening>& answers = progress_.screenings ? *progress_.screenings : progress_.screenings.emplace();
    // The memory may have grown since an earlier call, whose answers must meet the same questions.
    if (answers.empty()) {
      order_by_promise(changes, ONPAR_TRY(memory.all()), tuning_.trial_context);
      std::ranges::stable_partition(changes, [](const Change& it) { return it.value != "blocks"; });
      progress_.screened_changes = changes;
    }
    Screen screen(*trials_, answers.size() + 1);
    Result<void> state;
    size_t count = 0;
    const Screener screener = [&](Question question, const Settings& settings) -> std::optional<Screening> {
      if (count < answers.size()) return answers[count++];
      // What has been found is worth nothing without time to confirm it.
      constexpr double confirming_trials = 6;
      if (must_stop() || seconds_left() < confirming_trials * usual_trial_s()) return std::nullopt;
      show_progress(question == Question::diagnosis ? "diagnosing" : "screening", settings);
      const Result<Screening> answer = screen.ask(question, settings);
      if (answer && !must_stop()) answers.push_back(*answer);
      state = answer.and_then([&](const Screening& /*saved*/) { return save_progress(tuning_.folder, progress_); });
      return state && count < answers.size() ? std::optional(answers[count++]) : std::nullopt;
    };
    Ladder ladder = climb(tuning_.search.kept, progress_.screened_changes.value_or(changes), screener);
    ONPAR_TRY(std::move(state));
    ONPAR_TRY(screen.close());
    return ladder;
  }

  Result<void> search_tiers(const TuningHistory& memory) {
    const Ladder ladder = ONPAR_TRY(screen(memory));
    if (!ladder.failure.empty()) {
      tuning_.unscreened = ladder.failure;
      return {};
    }
    std::vector<Trial>& saved = progress_.tier_trials ? *progress_.tier_trials : progress_.tier_trials.emplace();
    for (const Trial& trial : saved) trials_->note_spread(trial.settings, trial.observation);
    std::ranges::copy(saved, std::back_inserter(tuning_.search.trials));
    tuning_.resumed_trials += saved.size();
    Result<void> state;
    const Runner runner = [&](Phase phase, const Settings& settings) {
      const auto seen = new_trial(tuning_.search.trials.size() + 1, phase, settings);
      if (seen && *seen) trials_->note_spread(settings, saved.emplace_back(phase, settings, **seen).observation);
      state = seen.and_then([&](const auto& /*saved*/) { return save_progress(tuning_.folder, progress_); });
      return state ? *seen : std::nullopt;
    };
    const Tiers& tiers = tuning_.tiers.emplace(confirm_tiers(
        ladder, request_.allowed, [&](Tier tier) { return trials_->tolerance(tier); }, runner, tuning_.search));
    const auto split = [&](const std::optional<diagnose::StepParts>& profiled, const std::vector<double>& costs) {
      const bool is_step_ms = trials_->measure() == "step time" && trials_->unit() == "ms";
      return is_step_ms ? within_step(profiled, mean(costs)) : profiled;
    };
    if (ladder.before) tuning_.before = split(ladder.before, tiers.base_costs);
    if (tiers.kept) {
      const TierOutcome& kept = tiers.all.at(static_cast<size_t>(*tiers.kept));
      tuning_.after = split(kept.rung.parts, kept.costs);
    }
    std::ranges::set_difference(ladder.findings,
                                std::set(tuning_.trial_context.symptoms.begin(), tuning_.trial_context.symptoms.end()),
                                std::back_inserter(tuning_.trial_context.symptoms));
    return state;
  }

  void note_withheld() {
    std::vector<std::string> withheld;
    Tier highest = Tier::exact;
    for (const JobChange* each : diagnosed_changes(tuning_.trial_context)) {
      if (each->tier <= request_.allowed || request_.only_knobs) continue;
      withheld.push_back(each->change().text());
      highest = std::max(highest, each->tier);
    }
    if (!withheld.empty())
      tuning_.notes.push_back(fmt::format("--allow {} would also try {}.", name_of(highest), listed(withheld)));
  }

  void note_trial_context() {
    tuning_.trial_context.symptoms = symptoms_in(progress_.symptoms);
    tuning_.trial_context.library = progress_.library;
    if (tuning_.trial_context.chip.empty()) tuning_.trial_context.chip = progress_.chip;
  }

  Result<void> run_search(const TuningHistory& memory) {
    // No change has been tried before the opening trials are over, so until then they can be chosen anew.
    if (!progress_.screenings && (progress_.changes.empty() || std::ssize(progress_.observations) <= 2)) {
      ONPAR_TRY(choose_changes(memory));
    } else {
      tuning_.resumed_recording = progress_.before.has_value();
    }
    note_trial_context();

    Result<std::optional<Observation>> last = std::nullopt;
    const Runner runner = [&](Phase phase, const Settings& settings) {
      last = next_trial(phase, settings);
      return last.value_or(std::nullopt);
    };
    const bool only_screens = trials_->is_stepped() && progress_.changes.empty();
    tuning_.search = search(progress_.changes, runner, first_untried, only_screens ? 2 : opening_trials);
    ONPAR_TRY(std::move(last));
    tuning_.before = progress_.before;
    if (trials_->is_stepped()) {
      if (tuning_.search.stop == Stop::finished) ONPAR_TRY(search_tiers(memory));
    } else {
      note_withheld();
      if (tuning_.before && !tuning_.search.kept.empty() && !must_stop())
        tuning_.after = split_of(diagnosis("after", tuning_.search.kept));
    }
    progress_.is_finished = tuning_.search.stop != Stop::cut_short;
    return save_progress(tuning_.folder, progress_);
  }

  Result<void> write_outputs() {
    tuning_.measure = trials_->measure();
    tuning_.unit = trials_->unit();
    tuning_.output_check = trials_->output_check();
    tuning_.write_guard = protection_.extent();
    tuning_.write_guard_gap = protection_.gap();
    tuning_.spread = trials_->spread();
    tuning_.seconds = stopwatch_.seconds();
    tuning_.waited_s = trials_->waited_s();
    tuning_.was_interrupted = run_context_.should_stop();
    const Settings& kept = tuning_.search.kept;
    std::string commands;
    for (const HostWrite& write : writes_for(machine_.host, kept))
      commands += fmt::format("{}  # It was {}.\n", command_text(write), printable(write.old_value));
    if (!commands.empty())
      ONPAR_TRY(
          write_script(file("host-settings.sh"), "#!/bin/sh\n# Run as root. A reboot undoes it.\nset -e\n" + commands));
    tuning_.has_launcher = tuning_.search.stop == Stop::finished || !kept.empty();
    std::error_code ignored;
    fs::remove(file("certificate.json"), ignored);  // Of what an earlier call kept.
    fs::remove(file("launch.sh"), ignored);
    if (!tuning_.has_launcher) return {};
    return write_script(file("launch.sh"), launcher_text(request_, kept, tuning_.folder));
  }

  const JobRequest& request_;
  const RunContext& run_context_;
  Protection protection_{request_};
  Stopwatch stopwatch_;
  JobTuning tuning_;
  Machine machine_;
  Progress progress_;
  std::optional<Journal> journal_;
  std::optional<Trials> trials_;
  size_t trial_count_ = 0;
};

}  // namespace

Result<JobTuning> plan_job(const JobRequest& request) {
  JobTuning tuning{.is_dry_run = true};
  if (const Result<void> safe = Protection(request).check_command(); !safe)
    tuning.notes.push_back(fmt::format("The search would be refused: {}.", safe.error().message));
  const Machine machine = survey(request, tuning);
  const std::string path = request.memory.empty() ? TuningHistory::usual_path().value_or("") : request.memory;
  std::vector<Attempt> attempts;
  if (is_regular_file(path)) attempts = ONPAR_TRY(ONPAR_TRY(TuningHistory::open(path)).all());
  tuning.planned = candidates(request, machine.traits, machine.host, attempts, tuning.trial_context);
  return tuning;
}

Result<JobTuning> tune_job(const JobRequest& request, const RunContext& run_context) {
  return JobTuner(request, run_context).run();
}

}  // namespace onpar::tune
