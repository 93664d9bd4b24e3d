#include "tune/serve/tuning.h"

#include <algorithm>
#include <filesystem>

#include "base/text.h"
#include "load/document.h"
#include "system/files.h"
#include "system/stopwatch.h"
#include "tune/host/settings.h"
#include "tune/job/launcher.h"
#include "tune/search_report.h"
#include "tune/serve/server.h"
#include "tune/stored.h"

namespace onpar::tune {
namespace {

namespace fs = std::filesystem;

Result<std::optional<ServeProgress>> load_serve_progress(const std::string& folder) {
  const std::string path = folder + "/search.json";
  if (!is_regular_file(path)) return std::nullopt;
  ServeProgress progress = ONPAR_TRY(read_stored<ServeProgress>(path));
  for (const ServeTrial& trial : progress.trials) {
    if (trial.seen.cost <= 0 && trial.seen.ending <= Ending::rounded)
      return error("{}: a trial in it is damaged. Remove the file to start anew", path);
  }
  return progress;
}

class ServeTuner {
 public:
  ServeTuner(const ServeRequest& request, const RunContext& context)
      : request_(request), context_(context), tuning_(plan_serve(request)) {}

  Result<ServeTuning> run(TuningHistory& memory) && {
    if (ONPAR_TRY(is_listening(load_))) {
      return error(
          "something already listens at {}, and would be measured in the server's place. Stop it, or give the "
          "server another --port",
          load_.endpoint.address.origin());
    }
    tuning_.folder = ONPAR_TRY(make_folder(choose_folder(request_.folder, [&](const std::string& name) {
      return can_resume(load_serve_progress(name).value_or(std::nullopt));
    })));
    const Descriptor hold = ONPAR_TRY(hold_folder(tuning_.folder));
    ONPAR_TRY(open_folder(memory));

    Result<std::optional<Observation>> last = std::nullopt;
    const auto run_next = [&](Phase phase, const Settings& settings) {
      last = next_trial(phase, settings);
      return last.value_or(std::nullopt);
    };
    tuning_.search = search(progress_.changes, run_next, [&](const Search& so_far) {
      return choose_change(so_far, tuning_.changes, tuning_.trials);
    });
    ONPAR_TRY(std::move(last));
    ONPAR_TRY(close());
    const auto added = memory.add(attempts_of(tuning_.search, tuning_.trial_context, progress_.id));
    if (!added) tuning_.notes.push_back(fmt::format("This search was not remembered: {}.", added.error().message));
    return std::move(tuning_);
  }

 private:
  [[nodiscard]] double seconds_left() const { return request_.budget_s - stopwatch_.seconds(); }
  [[nodiscard]] bool must_stop() const { return context_.should_stop() || seconds_left() <= 0; }
  [[nodiscard]] std::string file(std::string_view name) const { return fmt::format("{}/{}", tuning_.folder, name); }
  [[nodiscard]] Result<void> save() const { return write_file(file("search.json"), stored_text(progress_)); }

  [[nodiscard]] bool can_resume(const std::optional<ServeProgress>& saved) const {
    const auto is_known = [&](const Change& change) {
      return std::ranges::count(tuning_.changes, change, &ServerChange::change) > 0;
    };
    return saved && !saved->is_finished && saved->fingerprint == request_.fingerprint &&
           std::ranges::all_of(saved->changes, is_known);
  }

  Result<void> open_folder(const TuningHistory& memory) {
    std::optional<ServeProgress> saved = ONPAR_TRY(load_serve_progress(tuning_.folder));
    std::error_code ignored;
    if (!saved && !fs::is_empty(tuning_.folder, ignored))
      return error("-o: {} holds files that are not from a search. Give a new or empty folder", tuning_.folder);
    if (can_resume(saved)) {
      progress_ = *std::move(saved);
      tuning_.resumed_trials = progress_.trials.size();
    } else {
      for (const char* name : {"trials", "launch.sh", "rollback.sh", "load.json", "result.json", "certificate.json"})
        fs::remove_all(file(name), ignored);
      progress_ = {
          .fingerprint = request_.fingerprint, .id = new_search_id(), .seed = load_.seed, .model = load_.model};
      for (const ServerChange& each : tuning_.changes) progress_.changes.push_back(each.change);
      order_by_promise(progress_.changes, ONPAR_TRY(memory.all()), tuning_.trial_context);
    }
    load_.seed = progress_.seed;
    load_.model = progress_.model;
    return save();
  }

  /// A trial's script differs from the one that is handed over only in turning the server's metrics on.
  [[nodiscard]] std::string script_for(const Settings& settings, bool is_trial) const {
    ServerCommand command(request_.command, request_.program);
    Settings knobs;
    for (const ServerChange& each : tuning_.changes) {
      const auto found = settings.find(each.change.name);
      if (found == settings.end() || found->second != each.change.value) continue;
      if (each.apply) {
        each.apply(command);
      } else {
        knobs.insert(*found);
      }
    }
    if (is_trial && request_.engine != nullptr && !request_.engine->metrics_flag.empty())
      command.switch_on(request_.engine->metrics_flag);
    return launcher_text({.command = command.words(), .knobs = request_.knobs}, knobs, tuning_.folder);
  }

  /// An error is the server's failure.
  Result<void> measure(Server& server, const RunContext& context, bool is_closing, ClosingRun& result) {
    ServeTrial& trial = result.trial;
    ONPAR_TRY(server.wait_until_ready(load_, request_.ready_timeout_s, context.should_stop));
    ONPAR_TRY(find_model(load_, context));
    progress_.model = load_.model;
    const std::vector<std::string> answers = ONPAR_TRY(sample_answers(load_, context));
    if (progress_.answers.empty()) progress_.answers = answers;
    trial.same_answers = share_alike(answers, progress_.answers);
    const bool differs = trial.same_answers < request_.least_same_answers;
    const std::string reason =
        fmt::format("{} of its answers equal the baseline's", format_share(trial.same_answers, 0));
    if (differs && trial.same_answers == 0) {
      trial.seen = {.ending = Ending::changed_output, .reason = reason};
      return {};
    }
    const load::Run run = ONPAR_TRY(run_load(load_, nullptr, context));
    if (const std::optional<ExitStatus> ended = server.status())
      return error("the server ended with {} under the load", ended->text());
    trial.point = operating_point(run);
    trial.seen = disqualification(run).value_or(Observation{.cost = cost_of(run)});
    // Rounding flips a close choice now and then. Such a change is never kept unasked, but its gain is worth knowing.
    if (differs && trial.seen.ending == Ending::measured)
      trial.seen = {Ending::rounded, trial.seen.cost, 1 - trial.same_answers, 0, reason};
    if (is_closing && trial.seen.ending == Ending::measured) {
      result.report = load::report_of(run, load_, nullptr);
      result.capacity = run.capacity ? result.report->figures.capacity : capacity_beyond(trial.point, context);
    }
    return {};
  }

  /// After a search at fixed loads, how much more the same server holds.
  [[nodiscard]] std::optional<load::CapacityFigures> capacity_beyond(const OperatingPoint& point,
                                                                     const RunContext& context) const {
    if (!point.load || !has_latency_gate(load_.gates)) return std::nullopt;
    load::Options search = load_;
    search.sweep.clear();
    search.finds_capacity = true;
    search.seed += 2;
    const Result<load::Run> run = run_load(search, nullptr, {[this] { return must_stop(); }, context.show_progress});
    return run ? load::report_of(*run, search, nullptr).figures.capacity : std::nullopt;
  }

  /// Nothing if it was cut short.
  Result<std::optional<ClosingRun>> run_server(const std::string& name, const std::string& label,
                                               const Settings& settings, bool is_closing) {
    const std::string folder = ONPAR_TRY(make_folder(file("trials/" + name)));
    ONPAR_TRY(write_script(folder + "/launch.sh", script_for(settings, true)));
    // The closing run has its share of the budget set aside, and is finished even if it takes longer.
    const RunContext context{
        [&] { return is_closing ? context_.should_stop() : must_stop(); },
        [&](std::string_view text) { context_.show_progress(fmt::format("{}: {}", label, text)); }};
    context.show_progress("starting the server");
    const Stopwatch running;
    Server server = ONPAR_TRY(Server::start(folder + "/launch.sh", folder + "/output.log"));
    ClosingRun result;
    if (const Result<void> measured = measure(server, context, is_closing, result); !measured)
      result.trial.seen = {.ending = Ending::crashed, .reason = measured.error().message};
    const bool is_cut_short = context.should_stop();
    ONPAR_TRY(server.stop(load_));
    result.trial.seen.seconds = running.seconds();
    return is_cut_short ? std::nullopt : std::optional(std::move(result));
  }

  Result<std::optional<Observation>> next_trial(Phase phase, const Settings& settings) {
    const size_t place = tuning_.trials.size();
    if (place == progress_.trials.size()) {
      const double usual_s = progress_.trials.empty() ? 0 : progress_.trials.back().seen.seconds;
      if (must_stop() || seconds_left() < 2 * usual_s) return std::nullopt;
      const std::string label =
          fmt::format("trial {}, {} {}", place + 1, name_of(phase), join(texts_of(settings), " "));
      const auto run = ONPAR_TRY(run_server(std::to_string(place + 1), std::string(trim(label)), settings, false));
      if (!run) return std::nullopt;
      progress_.trials.push_back(run->trial);
      ONPAR_TRY(save());
    }
    return tuning_.trials.emplace_back(progress_.trials[place]).seen;
  }

  Result<void> close() {
    const Search& search = tuning_.search;
    const bool has_result = search.stop == Stop::finished || !search.kept.empty();
    if (has_result && !context_.should_stop())
      tuning_.closing = ONPAR_TRY(run_server("closing", "the closing run", search.kept, true));
    tuning_.was_interrupted = context_.should_stop();
    progress_.is_finished = search.stop != Stop::cut_short && !tuning_.was_interrupted;
    ONPAR_TRY(save());
    if (!has_result || tuning_.is_withdrawn()) return {};
    if (tuning_.closing) ONPAR_TRY(write_file(file("load.json"), Document(*tuning_.closing->report).text()));
    ONPAR_TRY(write_script(file("rollback.sh"), script_for({}, false)));
    return write_script(file("launch.sh"), script_for(search.kept, false));
  }

  const ServeRequest& request_;
  const RunContext& context_;
  load::Options load_ = request_.load;
  Stopwatch stopwatch_;
  ServeTuning tuning_;
  ServeProgress progress_;
};

}  // namespace

ServeTuning plan_serve(const ServeRequest& request) {
  const std::vector<Gpu> gpus = local_gpus();
  const load::Options& load = request.load;
  ServeTuning tuning{.gpus = load.gpus ? std::llround(*load.gpus) : 0};
  if (!gpus.empty()) tuning.trial_context = {.chip = gpus[0].name, .driver = gpus[0].driver};
  for (const Knob& knob : request.knobs) {
    for (const std::string& value : std::span(knob.values).subspan(1))
      tuning.changes.push_back({{knob.name, value}, knob.values.front()});
  }
  if (request.engine == nullptr) return tuning;
  tuning.trial_context.library = request.engine->name;
  if (request.only_knobs) return tuning;
  const Demand demand{
      .concurrency = load.finds_capacity ? std::nullopt : load.level.concurrency,
      .context = request.context,
      .gpus = tuning.gpus > 0 ? std::optional(tuning.gpus) : std::nullopt,
      .has_gpu = !gpus.empty(),
      .bounds_token_time = has_gate(load.gates, load::Metric::tpot) || has_gate(load.gates, load::Metric::itl)};
  for (ServerChange& each : request.engine->changes({request.command, request.program}, demand)) {
    if (contains(each.before, "{")) continue;  // It is a knob's.
    const bool is_allowed = each.tier != Tier::precision || request.allowed >= Tier::precision;
    (is_allowed ? tuning.changes : tuning.withheld).push_back(std::move(each));
  }
  return tuning;
}

std::optional<size_t> choose_change(const Search& search, std::span<const ServerChange> changes,
                                    std::span<const ServeTrial> trials) {
  std::optional<load::Resource> limit;
  for (size_t place = 0; place < trials.size(); ++place) {
    if (search.trials[place].settings == search.kept) limit = trials[place].point.limit;
  }
  std::optional<size_t> first;
  for (size_t place = 0; place < search.decisions.size(); ++place) {
    const Decision& decision = search.decisions[place];
    const ServerChange& change = *std::ranges::find(changes, decision.change, &ServerChange::change);
    if (decision.outcome != ChangeOutcome::untried || (change.apply && search.kept.contains(change.change.name)))
      continue;
    if (limit && std::ranges::count(change.relieves, *limit) > 0) return place;
    if (!first) first = place;
  }
  return first;
}

Result<ServeTuning> tune_serve(const ServeRequest& request, TuningHistory& memory, const RunContext& context) {
  return ServeTuner(request, context).run(memory);
}

}  // namespace onpar::tune
