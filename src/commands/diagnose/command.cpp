#include "diagnose/command.h"

#include "base/quantity.h"
#include "base/text.h"
#include "certificate/keys.h"
#include "delivery/options.h"
#include "delivery/output.h"
#include "delivery/price_flag.h"
#include "diagnose/against_published.h"
#include "diagnose/explanations.h"
#include "diagnose/live_job.h"
#include "diagnose/request.h"
#include "diagnose/view.h"
#include "system/files.h"

namespace onpar::diagnose {
namespace {

constexpr auto parse_job_size = parse_count<1, 100'000'000>;

Result<double> parse_step_ms(std::string_view text) { return 1e3 * ONPAR_TRY(parse_step_time(text)); }

Result<std::pair<std::string, std::string>> parse_setting(std::string_view text) {
  const std::optional<std::string_view> value = after(text, "=");
  if (!value) return error("'{}' is not KEY=VALUE", shortened(text, 40));
  const std::string_view name = text.substr(0, text.find('='));
  published::Setup unused;
  ONPAR_TRY(set_member(unused, name, *value));
  return std::pair<std::string, std::string>(name, *value);
}

/// The request, and the words that are read into it together.
struct CommandLine : Request {
  std::string platform;
  std::string network;
  LiveJob job;
};

cli::Options options_of(CommandLine& it) {
  using cli::option;
  using cli::parse_text;
  using cli::repeated_option;
  using cli::Takes;
  cli::Options options{
      repeated_option({"RUN", Takes::many, "", "Traces, logs, nccl-tests output, perf profiles, or folders of them"},
                      it.run, parse_text),
      repeated_option({"--reference", Takes::many, "RUN",
                       "The same for a good run, a saved result, or the word published. Several runs are repeats"},
                      it.reference, parse_text),
      option("--reference-step", "TIME", it.reference_step_ms, parse_step_ms,
             "A published step time to compare with, such as 9.86s"),
      option("--reference-batch", "COUNT", it.reference_batch, parse_job_size,
             "The samples in a step of the reference, on all its GPUs"),
      option("--reference-gpus", "COUNT", it.reference_gpus, parse_job_size, "The GPUs that the reference ran on"),
      option("--run-batch", "COUNT", it.run_batch, parse_job_size,
             "The samples in a step of the run, if its files do not say"),
      option("--run-gpus", "COUNT", it.run_gpus, parse_job_size, "The GPUs that the run had, if its files do not say"),
      option("--gpu", "NAME", it.chip, hardware::parse_datasheet, "The run's GPU, if its files do not say"),
      repeated_option({"--setup", Takes::one_each_time, "KEY=VALUE",
                       "For --reference published, what the log does not say, as software=nemo:26.04.01"},
                      it.setup, parse_setting),
      repeated_option(
          {"--references", Takes::one_each_time, "TABLE", "For --reference published, your own figures too"},
          it.own_references, parse_text),
      option("--bar", "PERCENT", it.bar, parse_bar, "The share of the reference's speed that passes (95%)"),
      option("--steps", "FIRST-LAST", it.window, parse_step_window,
             "Judge these steps, in place of finding the steady ones"),
      option("--step-pattern", "REGEX", it.step_pattern, joblog::StepPattern::compile,
             "Say which line of a log is a step, by groups named ms, s, rate, step or loss"),
      option("--run-name", "NAME", it.run_name, "The run to read, in a table that holds several"),
      option("--reference-name", "NAME", it.reference_name, "The same for the reference"),
      repeated_option(
          {"--comm-kernel", Takes::one_each_time, "TEXT", "Count kernels with this in their name as communication"},
          it.communication_patterns, parse_text),
      repeated_option(
          {"--what-if", Takes::one_each_time, "CHANGE",
           "Replay the step with a change: network=2x, kernel:NAME=0.5, gpu=b200, host=2x, copies=2x or loader=2x"},
          it.what_ifs, trace::parse_what_if),
      option("--gpus", "COUNT", it.gpus, parse_job_size, "Say what the gap costs a month on this many GPUs"),
      option(cli::price_flag, it.price, cli::parse_price),
      cli::currency_flag,
      option("--platform", "NAME", it.platform, "The nodes that nccl-tests ran on, such as h100-sxm"),
      option("--network", "LINKS", it.network, "Each node's network, such as 8x400G"),
      cli::trust_flag,
      cli::json_flag,
      cli::output_flag,
      cli::sign_flag};
  std::ranges::move(options_of(it.job), std::back_inserter(options));
  return options;
}

Result<cli::ExitCode> run_diagnose(const cli::Arguments& arguments) {
  CommandLine request;
  ONPAR_TRY(cli::read_options(options_of(request), arguments));
  request.fabric = ONPAR_TRY(fabric::parse_options(request.platform, request.network));
  request.trusted_keys = ONPAR_TRY(certificate::load_trusted_keys(arguments.values(cli::trust_flag.name)));
  if (request.reference_step_ms && !request.reference.empty())
    return error("give --reference or --reference-step, not both");
  // A file of that name was a reference before the word was.
  if (!is_folder(std::string(published_word)) && !is_regular_file(std::string(published_word)))
    request.is_against_published = std::erase(request.reference, published_word) > 0;
  if (request.is_against_published && (!request.reference.empty() || request.reference_batch || request.reference_gpus))
    return error("--reference published stands alone: it takes no other reference, nor a batch or GPUs for one");
  if (!request.is_against_published && (!request.setup.empty() || !request.own_references.empty()))
    return error("--setup and --references are for --reference published");
  if ((request.reference_batch || request.reference_gpus) && !request.has_reference())
    return error("--reference-batch and --reference-gpus describe a reference: give --reference or --reference-step");
  if (std::ranges::any_of(request.communication_patterns, [](const std::string& part) { return trim(part).empty(); })) {
    return error("--comm-kernel: an empty text would match every kernel");
  }
  request.currency = ONPAR_TRY(cli::currency_in(arguments));
  ONPAR_TRY(record_into(request, request.job));
  return cli::deliver(Document(ONPAR_TRY(diagnose(request))), arguments);
}

}  // namespace

cli::Command diagnose_command() {
  CommandLine unread;
  return {.name = "diagnose",
          .summary = "Say whether a run is on par with a reference, and where the time went",
          .flags = cli::flags_of(options_of(unread)),
          .examples =
              "  onpar diagnose slow.pt.trace.json.gz --reference good.pt.trace.json.gz\n"
              "  onpar diagnose --stop-after 200 -- python train.py\n"
              "  onpar diagnose traces/ --gpus 512 --price 2.50\n"
              "  onpar diagnose train.log --reference-step 9.86s --reference-batch 2048 --reference-gpus 512\n"
              "  onpar diagnose train.log --reference published --gpu h100-sxm\n"
              "  onpar diagnose train.log --step-pattern 'iter (?P<step>\\d+) took (?P<ms>[\\d.]+) ms'\n"
              "  onpar diagnose all_reduce.log --platform h100-sxm --network 8x400G",
          .run = run_diagnose,
          .explanations = explanations,
          .result = report::result_type<Figures, view, terms>()};
}

}  // namespace onpar::diagnose
