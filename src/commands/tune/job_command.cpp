#include <algorithm>
#include <csignal>
#include <filesystem>

#include "base/quantity.h"
#include "base/text.h"
#include "certificate/encoding.h"
#include "delivery/options.h"
#include "delivery/output.h"
#include "delivery/progress.h"
#include "system/files.h"
#include "system/fingerprint.h"
#include "system/stop_request.h"
#include "tune/job/tuning.h"
#include "tune/subcommands.h"

namespace onpar::tune {
namespace {

Result<double> parse_tolerance(std::string_view text) {
  const double tolerance = text.ends_with('%') ? ONPAR_TRY(parse_ratio(text)) : parse_number(text).value_or(-1);
  if (tolerance < 0 || tolerance >= 1)
    return error("'{}' is not a relative difference, such as 1e-5 or 0.1%", shortened(text, 40));
  return tolerance;
}

/// Only its digest is stored, since a command line can hold secrets.
std::string fingerprint_of(const cli::Arguments& arguments) {
  std::error_code ignored;
  std::string text = std::filesystem::current_path(ignored).string();
  for (const char* flag : {"JOB", "--knob", "--only-knobs", "--allow-system", "--root", "--nccl-tuning",
                           "--step-pattern", "--metric", "--steps", "--same-output", "--tolerance"}) {
    for (const std::string& value : arguments.values(flag))
      text += fmt::format("\n{} {} {}", flag, value.size(), value);
  }
  if (arguments.has("--allow-writes")) text += "\n--allow-writes";
  text += command_fingerprint(arguments.values("JOB"), ".");
  if (const auto folder = arguments.value("--nccl-tuning")) text += file_fingerprint(*folder + "/env.sh");
  return certificate::to_hex(certificate::sha256(text));
}

Result<void> check_tune_job_flags(const JobRequest& request) {
  if (request.only_knobs && request.knobs.empty() && request.nccl_tuning.empty())
    return error("--only-knobs needs a --knob");
  if (request.only_knobs && request.allow_system)
    return error("--only-knobs tries no host settings, so --allow-system cannot go with it");
  if (request.steps && !request.same_output.empty())
    return error(
        "--steps ends a trial before it has written the file of --same-output. Shorten the job by its own flag, or "
        "compare its losses");
  if (is_folder(request.same_output)) return error("--same-output: {} is a folder", request.same_output);
  if (!request.root.empty() && !is_folder(request.root)) return error("--root: {} is not a folder", request.root);
  if (!request.nccl_tuning.empty() && !is_regular_file(request.nccl_tuning + "/env.sh"))
    return error("--nccl-tuning: {} holds no tuning from `onpar tune nccl`", request.nccl_tuning);
  return {};
}

Result<std::string> parse_absolute(std::string_view path) {
  std::error_code ignored;
  return std::filesystem::absolute(path, ignored).string();
}

cli::Options job_options(JobRequest& it) {
  return {
      cli::repeated_option({"JOB", cli::Takes::many, "",
                            "The job's command, after --. {TRIAL_DIR} is a new folder for each trial", true},
                           it.command, cli::parse_text),
      cli::repeated_option({"--knob", cli::Takes::one_each_time, "NAME=A,B",
                            "A variable to try, also put in place of {NAME}. A is the baseline"},
                           it.knobs, parse_knob),
      cli::option("--allow", "TIER", it.allowed, parse_tier,
                  "The highest tier of changes to keep: exact (the default), rounding, precision or sampling"),
      cli::option("--only-knobs", it.only_knobs, "Try no known fixes"),
      cli::option("--nccl-tuning", "DIR", it.nccl_tuning, parse_absolute,
                  "Also try what `onpar tune nccl` wrote there"),
      cli::option("--allow-system", it.allow_system, "Also try host settings, and put them back after each trial"),
      cli::option("--allow-writes", it.allow_writes, "Turn the write guard off: trials may overwrite real files"),
      cli::option("--step-pattern", "REGEX", it.step_pattern, joblog::StepPattern::compile,
                  "Read any other log, by groups named ms, s, rate, step or loss"),
      cli::option("--metric", "REGEX", it.metric, joblog::StepPattern::compile,
                  "Judge by the median of this figure, a group named ms, s or rate"),
      cli::option("--steps", "COUNT", it.steps, parse_count<1, 1'000'000'000>, "End each trial after this many steps"),
      cli::option("--same-output", "FILE", it.same_output,
                  "A file that every trial must write alike, in place of its losses"),
      cli::option("--tolerance", "SHARE", it.tolerance, parse_tolerance,
                  "The relative difference allowed in the output's numbers (by tier: 0, 0.001, 0.01, 0.1)"),
      cli::option("--trial-timeout", "TIME", it.trial_timeout_s, parse_limit,
                  "When a trial counts as hung (5 times the first, plus 30s)"),
      cli::option("--budget", "TIME", it.budget_s, parse_limit, "How long the search may take (30min)"),
      cli::option("--dry-run", it.is_dry_run, "List the trials and their GPU-hours, and run nothing"),
      cli::option("--gpus", "COUNT", it.gpus, parse_count<1, 1'000'000'000>,
                  "How many GPUs the job takes (those of this node)"),
      cli::option(memory_flag, it.memory, cli::parse_text),
      cli::option(root_flag, it.root, parse_absolute),
      cli::json_flag,
      folder_sign_flag,
      cli::option("-o", "DIR", it.folder, "The folder for the result, the launcher and the trials (onpar-tune)")};
}

Result<JobRequest> tune_job_request(const cli::Arguments& arguments) {
  JobRequest request{.fingerprint = fingerprint_of(arguments)};
  ONPAR_TRY(read_options(job_options(request), arguments));
  ONPAR_TRY(check_distinct(request.knobs));
  ONPAR_TRY(check_tune_job_flags(request));
  return request;
}

/// Any of these would end the tuner with the host still changed, so each becomes a request to stop.
void stop_on_other_signals() {
  for (const int number :
       {SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGPIPE, SIGXCPU, SIGXFSZ, SIGVTALRM, SIGPROF, SIGIO, SIGPWR})
    std::signal(number, [](int /*number*/) { std::raise(SIGTERM); });
}

Result<cli::ExitCode> run_tune_job(const cli::Arguments& arguments) {
  const JobRequest request = ONPAR_TRY(tune_job_request(arguments));
  if (request.is_dry_run) return deliver_tuning(report_of(request, ONPAR_TRY(plan_job(request))), "", arguments);
  ONPAR_TRY(check_tuning_key(arguments));
  const StopRequest stop;
  stop_on_other_signals();
  Result<JobTuning> tuned = tune_job(request, {[&] { return stop.is_made(); }, cli::show_progress});
  cli::show_progress("");
  const JobTuning tuning = ONPAR_TRY(std::move(tuned));
  return deliver_tuning(report_of(request, tuning), tuning.folder, arguments);
}

}  // namespace

cli::Command tune_job_command() {
  JobRequest defaults;
  return {.name = "job",
          .summary = "Make an unedited job faster, and keep what fresh runs confirm with the same output",
          .flags = flags_of(job_options(defaults)),
          .examples =
              "  onpar tune job -- python train.py\n"
              "  onpar tune job --allow precision -- torchrun --nproc-per-node 8 train.py\n"
              "  onpar tune job --only-knobs --knob WORKERS=2,4,8 -- python train.py --workers {WORKERS}\n"
              "  onpar tune job --same-output {TRIAL_DIR}/scores.bin -- ./score --out {TRIAL_DIR}/scores.bin",
          .run = run_tune_job};
}

}  // namespace onpar::tune
