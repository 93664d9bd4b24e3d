#include "diagnose/kinds.h"

#include <algorithm>

#include "base/sourced_lines.h"
#include "base/text.h"
#include "certificate/saved_result.h"
#include "diagnose/benched.h"
#include "diagnose/explanations.h"
#include "fabric/fabric.h"
#include "failure/log_reader.h"
#include "hardware/chips.h"
#include "joblog/reader.h"
#include "joblog/scalars.h"
#include "node/node.h"
#include "profile/perf_data.h"
#include "profile/reader.h"
#include "system/files.h"
#include "system/mapped_memory.h"
#include "trace/import/kineto.h"
#include "trace/import/nsight.h"
#include "trace/import/xla/xla.h"

namespace onpar::diagnose {
namespace {

Gathered ignored(const OpenFile& file, std::string note = "") {
  return {.inputs = {{.name = file.name, .kind = std::string(Input::ignored), .note = std::move(note)}}};
}

Gathered of_kind(const OpenFile& file, std::string_view kind, int64_t skipped = 0, bool truncated = false) {
  return {.inputs = {{file.name, std::string(kind), skipped, truncated || file.content.truncated()}}};
}

Result<Gathered> read_saved(const OpenFile& file) {
  certificate::SavedResult saved = ONPAR_TRY(certificate::read_saved_result(file.content, file.request.trusted_keys));
  const Outcome& outcome = saved.document.outcome();
  if (outcome.command == "bench" && !file.is_reference) {
    const std::optional<trace::BenchedChip> benched = benched_chip_in(saved.document);
    if (!benched) return ignored(file, "it has no sound rate of a known GPU's memory or GEMMs");
    Gathered found = of_kind(file, "bench-rates");
    found.inputs[0].note = saved.note();
    found.benched.push_back(*benched);
    return found;
  }
  if (!file.is_reference) return ignored(file, "it is a saved result, which can only be a --reference");
  std::optional<RunFigures> run;
  if (outcome.command == "diagnose") run = saved.document.report<Figures>().figures.run;
  if (!run) {
    return ignored(
        file, fmt::format("it is a result of `onpar {}`, not of `onpar diagnose`", shortened(outcome.command, 20)));
  }
  Gathered found = of_kind(file, saved.kind());
  found.inputs[0].note = saved.note();
  found.saved.push_back({file.name, *std::move(run), std::ranges::any_of(outcome.findings, is_failed_job)});
  return found;
}

Result<Gathered> read_snapshot(const OpenFile& file) {
  const node::Snapshot snapshot = ONPAR_TRY(node::read_snapshot(file.content));
  const node::Site site;
  const node::Node node(snapshot, site);
  NodeEvidence evidence{.report = node::report_on(snapshot, site)};
  if (evidence.report.name.empty()) evidence.report.name = base_name(file.name);
  evidence.hardware.gpu = node.gpus.empty() ? "" : *node.gpus.front().driver.text("name");
  if (evidence.hardware.gpu.empty()) evidence.hardware.gpu = evidence.report.chip;
  evidence.hardware.gpus = static_cast<int>(node.gpu_count.value_or(0));
  for (const node::Port& rail : node.rails) {
    const node::Number rate = rail.facts.number("rate");
    if (rail.is_active() && rate) evidence.hardware.nic_gbits.push_back(*rate);
  }
  Gathered found = of_kind(file, "snapshot");
  found.nodes.push_back(std::move(evidence));
  found.clues.events = failure::events_in(snapshot, file.name);
  return found;
}

Result<Gathered> read_manifest(const OpenFile& file) {
  recording::Manifest manifest = ONPAR_TRY(recording::read_manifest(file.content));
  manifest.source = file.name;
  Gathered found = of_kind(file, "recording");
  if (std::optional<joblog::Ending> ending =
          joblog::ending_of_exit(manifest.exit_code.value_or(0), joblog::Role::echo)) {
    found.inputs[0].note = fmt::format("the job ended with exit code {}", *manifest.exit_code);
    ending->source = file.name;
    found.endings.push_back(*std::move(ending));
  }
  found.recordings.push_back(std::move(manifest));
  return found;
}

Result<Gathered> read_samples(const OpenFile& file) {
  recording::Samples samples = ONPAR_TRY(recording::read_samples(file.content));
  samples.source = file.name;
  Gathered found = of_kind(file, "samples", samples.skipped, samples.truncated);
  found.samples.push_back(std::move(samples));
  return found;
}

Result<Gathered> read_steps(const OpenFile& file) {
  recording::RankSteps steps = ONPAR_TRY(recording::read_steps(file.content));
  steps.source = file.name;
  shrink_unless_first(steps);
  Gathered found = of_kind(file, "steps", steps.skipped, steps.truncated);
  found.steps.push_back(std::move(steps));
  return found;
}

Result<Gathered> read_clues(const OpenFile& file) {
  failure::Reading reading = ONPAR_TRY(failure::read_clues(file.name, file.content));
  Gathered found = of_kind(file, reading.kind, 0, reading.truncated);
  found.clues = std::move(reading.clues);
  return found;
}

Result<Gathered> read_tests_json(const OpenFile& file) {
  fabric::Reading reading = ONPAR_TRY(fabric::read_tests_json(file.name, file.content));
  Gathered found = of_kind(file, reading.kind, reading.skipped, reading.truncated);
  found.fabric = std::move(reading.observations);
  return found;
}

Result<Gathered> read_perf_data(const OpenFile& file) {
  if (!file.content.is_verbatim() || !is_regular_file(file.path))
    return error("perf reads its data only from a plain file: unpack or save it first");
  profile::Profile profile = ONPAR_TRY(profile::read_perf_data(file.path, file.name));
  Gathered found = of_kind(file, "perf-data", profile.skipped, profile.truncated);
  found.profiles.push_back(std::move(profile));
  return found;
}

/// TensorBoard's handler names a trace HOST_PID.TIME.pt.trace.json.
std::string host_in_name(std::string_view path) {
  const std::string_view name = base_name(path);
  const std::vector<std::string_view> parts = split(name.substr(0, name.find(".pt.trace.json")), '.');
  if (!contains(name, ".pt.trace.json") || parts.size() < 2 || !parse_integer(parts.back())) return "";
  const std::string_view worker = parts[parts.size() - 2];
  const size_t mark = worker.rfind('_');
  if (mark == std::string_view::npos || !parse_integer(worker.substr(mark + 1))) return "";
  const std::string_view host = name.substr(0, worker.data() + mark - name.data());
  return host.starts_with("rank") || host.starts_with("worker") ? "" : std::string(host);
}

void name_unknown_chips(const hardware::Datasheet& chip, trace::Machine& machine) {
  const auto chips = hardware::known_chips();
  const auto given = std::ranges::find(chips, chip.name, [](const hardware::Chip& it) { return it.datasheet.name; });
  if (given == chips.end() || given->printed_names.empty()) return;
  machine.chips.try_emplace(0);
  for (auto& [device, name] : machine.chips) {
    if (name.empty() || name == "AMD Radeon Graphics") name = given->printed_names.front();
  }
}

// Analysed here and now, so that only the traces being read are ever in memory.
Gathered analysed(const OpenFile& file, std::string_view kind, std::optional<trace::Trace>& trace) {
  if (!trace) return ignored(file);
  if (trace->machine.host.empty()) trace::note_fact(trace->machine.host, host_in_name(file.name));
  if (const auto logged = file.request.logged_step_ms.find(file.name); logged != file.request.logged_step_ms.end())
    trace->logged_step_ms = logged->second;
  if (file.request.chip != nullptr && !file.is_reference) name_unknown_chips(*file.request.chip, trace->machine);
  Gathered found = of_kind(file, kind, trace->skipped, trace->truncated);
  found.has_traces = true;
  found.ranks = trace::analyse_ranks(*trace, file.name, file.request.window);
  if (found.ranks.empty()) found.inputs[0].note = "it holds no GPU work";
  found.inputs[0].left_out = found.ranks.empty() && found.inputs[0].truncated;
  return found;
}

Gathered ranks_in(const OpenFile& file, std::string_view kind, std::optional<trace::Trace> trace) {
  return analysed(file, kind, trace);
}

trace::ImportOptions import_options(const OpenFile& file) {
  return {file.request.communication_patterns, file.threads};
}

Result<Gathered> read_kineto(const OpenFile& file) {
  return ranks_in(file, "kineto", ONPAR_TRY(trace::import_kineto(file.content, import_options(file))));
}

bool looks_like_window(std::string_view head) { return recording::mark_of_trace(head).has_value(); }

Result<Gathered> read_window(const OpenFile& file) {
  const recording::Window window = *recording::mark_of_trace(file.content.head());
  std::optional<trace::Trace> trace = ONPAR_TRY(trace::import_kineto(file.content, import_options(file)));
  Gathered found = analysed(file, "kineto", trace);
  constexpr int64_t most_ranks = 32;
  const bool keeps_events = found.ranks.size() == 1 && trace->machine.world_size.value_or(1) <= most_ranks;
  const auto events = keeps_events ? std::make_shared<trace::Trace>(*std::move(trace)) : nullptr;
  trace::add_notes(found.ranks, found.inputs.front());
  for (trace::Rank& rank : std::exchange(found.ranks, {})) found.windows.push_back({window, std::move(rank), events});
  return found;
}

Result<Gathered> read_xplane(const OpenFile& file) {
  // A plane's names follow its events, so all of it is needed at once. What was packed or piped has to be copied.
  if (const auto mapped = MappedMemory::of_file(is_regular_file(file.path) ? file.path : "")) {
    const std::string_view bytes(mapped->as<const char>().data(), mapped->as<const char>().size());
    if (bytes.starts_with(file.content.head()))
      return ranks_in(file, "xplane", ONPAR_TRY(trace::import_xplane(bytes, import_options(file))));
  }
  return ranks_in(file, "xplane", ONPAR_TRY(trace::import_xplane(file.content, import_options(file))));
}

Result<Gathered> read_xla_json(const OpenFile& file) {
  trace::Trace trace = ONPAR_TRY(trace::import_xla_json(file.content, import_options(file)));
  const std::string_view name = base_name(file.name);  // JAX names the file HOST.trace.json.gz.
  if (const size_t end = name.find(".trace.json"); end != npos)
    trace::note_fact(trace.machine.host, name.substr(0, end));
  return ranks_in(file, "xla-json", std::move(trace));
}

Result<Gathered> read_nsight_export(const OpenFile& file) {
  return ranks_in(file, "nsight",
                  ONPAR_TRY(trace::import_nsight_sqlite(file.path, file.content, import_options(file))));
}

Result<Gathered> read_nsight_report(const OpenFile& file) {
  return ranks_in(file, "nsight",
                  ONPAR_TRY(trace::import_nsight_report(file.path, file.content, import_options(file))));
}

Gathered steps_in(const OpenFile& file, std::string_view kind, const joblog::Scalars& scalars) {
  Result<joblog::JobLog> log = scalars.log(file.name, kind);
  if (!log) return ignored(file, log.error().message);
  Gathered found = of_kind(file, kind, scalars.skipped, scalars.truncated);
  found.logs.push_back(*std::move(log));
  if (const std::optional<joblog::NotANumber> nan = scalars.lasting_nan())
    found.endings.push_back(joblog::ending_in_nan(*nan, file.name));
  return found;
}

Result<Gathered> read_tensorboard(const OpenFile& file) {
  return steps_in(file, "tensorboard", ONPAR_TRY(joblog::read_tensorboard(file.content)));
}

Result<Gathered> read_mlflow_metric(const OpenFile& file) {
  return steps_in(file, "mlflow", ONPAR_TRY(joblog::read_mlflow_metric(file.path, file.content)));
}

/// A log may hold a few NUL bytes, or a run of them where a network file system lost a write.
bool looks_like_text(std::string_view head) {
  const auto is_control = [](char byte) { return byte > 0 && byte < '\a'; };
  return std::ranges::count_if(head, is_control) <= std::ssize(head) / 100;
}

// One text may be a training log, NCCL's log and nccl-tests' output at once, so every reader sees every line.
Result<Gathered> read_text(const OpenFile& file) {
  if (file.content.head().empty()) return ignored(file, "it is empty");
  joblog::Reader log_reader(file.name, file.request.step_pattern,
                            file.is_reference ? file.request.reference_name : file.request.run_name);
  fabric::Reader fabric_reader(file.name);
  profile::Reader profile_reader(file.name);
  failure::LogReader clue_reader(file.name, file.content.head());
  const Result<void> read = for_each_sourced_line(file.content, [&](const SourcedLine& line) {
    log_reader.take(line);
    clue_reader.take(line, log_reader.is_ending());
    fabric_reader.take(line);
    profile_reader.take(line);
  });
  Result<std::optional<joblog::JobLog>> log = log_reader.finish();
  Result<std::optional<fabric::Reading>> reading = fabric_reader.finish();
  Result<std::optional<profile::Profile>> profile = profile_reader.finish();

  Gathered found = of_kind(file, Input::ignored);
  Input& input = found.inputs[0];
  const auto name = [&](std::string_view kind) {
    if (input.kind == Input::ignored) input.kind = kind;
  };
  const auto note = [&](std::string_view kind, const auto& part) {
    name(kind);
    input.skipped += part.skipped;
    input.truncated |= part.truncated;
  };
  if (log && *log && !(*log)->steps.empty()) note((*log)->format, **log);
  if (reading && *reading) note((*reading)->kind, **reading);
  if (profile && *profile) note((*profile)->format, **profile);
  if (log && *log && (*log)->steps.empty()) note((*log)->format, **log);
  if (std::optional<joblog::Ending> ending = log_reader.ending()) {
    name("job-output");
    found.endings.push_back(*std::move(ending));
  }
  found.clues = clue_reader.finish(log_reader.outlived());
  if (clue_reader.is_kernel_log()) name("kernel-log");
  if (clue_reader.has_traceback()) name("job-output");

  const bool is_known = input.kind != Input::ignored;
  if (!read) return is_known ? Result<Gathered>(tl::unexpected(read.error())) : ignored(file, read.error().message);
  if (!log) return tl::unexpected(log.error());
  if (!reading) return tl::unexpected(reading.error());
  if (!is_known) return ignored(file, profile ? "" : profile.error().message);
  if (*log) found.logs.push_back(**std::move(log));
  if (*reading) found.fabric = std::move((*reading)->observations);
  if (profile && *profile) found.profiles.push_back(**std::move(profile));
  return found;
}

struct Kind {
  bool (*looks_like)(std::string_view head);
  Result<Gathered> (*read)(const OpenFile& file);
};

// The first match reads the file, so the surest signs come first.
constexpr std::array kinds{
    Kind{trace::looks_like_sqlite, read_nsight_export},
    Kind{trace::looks_like_nsight_report, read_nsight_report},
    Kind{profile::looks_like_perf_data, read_perf_data},
    Kind{certificate::looks_like_saved_result, read_saved},
    Kind{node::looks_like_snapshot, read_snapshot},
    Kind{recording::looks_like_manifest, read_manifest},
    Kind{recording::looks_like_samples, read_samples},
    Kind{fabric::looks_like_tests_json, read_tests_json},
    Kind{recording::looks_like_steps, read_steps},
    Kind{looks_like_window, read_window},
    Kind{failure::looks_like_clues, read_clues},
    Kind{joblog::looks_like_tensorboard, read_tensorboard},
    Kind{joblog::looks_like_mlflow_metric, read_mlflow_metric},
    Kind{trace::looks_like_xplane, read_xplane},
    Kind{trace::looks_like_xla_json, read_xla_json},
    Kind{trace::looks_like_kineto, read_kineto},
    Kind{looks_like_text, read_text},
};

}  // namespace

Result<Gathered> read_evidence(const OpenFile& file) {
  for (const Kind& kind : kinds) {
    if (kind.looks_like(file.content.head())) return kind.read(file);
  }
  return ignored(file);
}

}  // namespace onpar::diagnose
