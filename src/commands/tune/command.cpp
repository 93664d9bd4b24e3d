#include "tune/command.h"

#include "base/quantity.h"
#include "base/text.h"
#include "delivery/output.h"
#include "system/files.h"
#include "tune/explanations.h"
#include "tune/history.h"
#include "tune/host/journal.h"
#include "tune/subcommands.h"

namespace onpar::tune {
namespace {

Result<cli::ExitCode> restore(const cli::Arguments& arguments) {
  const std::string root = arguments.value(root_flag.name).value_or("");
  if (!root.empty() && !is_folder(root)) return error("--root: {} is not a folder", root);
  std::string text;
  if (is_regular_file(Journal::path_under(root))) {
    for (const HostWrite& write : ONPAR_TRY(ONPAR_TRY(Journal::open(root)).restore()))
      text += printable(fmt::format("{} is {} again.", write.target, write.old_value)) + "\n";
  }
  ONPAR_TRY(cli::print(text.empty() ? "There is nothing to restore.\n" : text));
  return cli::ExitCode::pass;
}

std::string attempts_table(const std::vector<Attempt>& attempts) {
  report::Table table{"llrrllll",
                      {"Change", "Outcome", "Predicted", "Speedup", "Chip", "Driver", "Library", "Symptoms"},
                      {},
                      attempts.size()};
  for (const auto& [id, change, where, outcome, speedup, predicted] : attempts) {
    table.rows.push_back({change.text(), outcome, predicted ? fmt::format("{:.3f}", *predicted) : "",
                          speedup > 0 ? fmt::format("{:.3f}", speedup) : "", where.chip, where.driver, where.library,
                          listed(where.symptoms, 2)});
  }
  return attempts.empty() ? "Nothing has been tried yet.\n"
                          : report::terminal_text(report::Section{"", {table}}, cli::terminal_style());
}

Result<cli::ExitCode> use_memory(const cli::Arguments& arguments) {
  const std::optional<std::string> named = arguments.value(memory_flag.name);
  const std::string path = named ? *named : ONPAR_TRY(TuningHistory::usual_path());
  if (named && !arguments.has("--import") && !is_regular_file(path)) return error("--memory: {} is not a file", path);
  std::vector<Attempt> imported;
  for (const std::string& file : arguments.values("--import")) {
    for (Attempt& attempt : ONPAR_TRY(read_export(file))) imported.push_back(std::move(attempt));
  }
  TuningHistory memory = ONPAR_TRY(TuningHistory::open(path));
  std::string text;
  if (arguments.has("--import")) text = fmt::format("Added {}.\n", counted(ONPAR_TRY(memory.add(imported)), "attempt"));
  const std::vector<Attempt> attempts = ONPAR_TRY(memory.all());
  if (const std::optional<std::string> file = arguments.value("--export")) {
    ONPAR_TRY((cli::Destination{*file, cli::Writes::fixes}.write(export_text(attempts))));
    text += fmt::format("Saved {} to {}.\n", counted(std::ssize(attempts), "attempt"), printable(*file));
  }
  ONPAR_TRY(show(arguments, text.empty() ? attempts_table(attempts) : text));
  return cli::ExitCode::pass;
}

cli::Arguments signing_into(const std::string& folder, const cli::Arguments& arguments) {
  cli::Arguments signing = arguments.without_flags();
  signing.set(cli::sign_flag.name, arguments.values(cli::sign_flag.name));
  signing.set(cli::output_flag.name, {folder + "/certificate.json"});
  return signing;
}

}  // namespace

Result<double> parse_limit(std::string_view text) {
  const double seconds = ONPAR_TRY(parse_time_span(text));
  if (seconds <= 0) return error("it must be above zero");
  return seconds;
}

Result<Tier> parse_tier(std::string_view text) {
  if (const std::optional<Tier> tier = named<Tier>(lower_case(text))) return *tier;
  return error("'{}' is not exact, rounding, precision or sampling", shortened(text, 40));
}

Result<TuningHistory> open_memory(const cli::Arguments& arguments) {
  const std::optional<std::string> named = arguments.value(memory_flag.name);
  return TuningHistory::open(named ? *named : ONPAR_TRY(TuningHistory::usual_path()));
}

Result<void> check_tuning_key(const cli::Arguments& arguments) {
  ONPAR_TRY(signing_key_id(arguments));
  return {};
}

Result<cli::ExitCode> deliver_tuning(const Report<Figures>& result, const std::string& folder,
                                     const cli::Arguments& arguments) {
  const Document document(result);
  cli::Arguments delivery = arguments.without_flags();
  if (arguments.has(cli::json_flag.name)) delivery.set(cli::json_flag.name, {});
  if (!folder.empty()) delivery.set(cli::output_flag.name, {folder + "/result.json"});
  const cli::ExitCode code = ONPAR_TRY(cli::deliver(document, delivery));
  if (!folder.empty() && arguments.has(cli::sign_flag.name))
    ONPAR_TRY(save(document, signing_into(folder, arguments), folder));
  return code;
}

cli::Command tune_command() {
  return {
      .name = "tune",
      .summary = "Find the settings that make it faster, and keep only what is proven",
      .examples =
          "  onpar tune job --allow precision -- python train.py\n"
          "  onpar tune serve --slo 'ttft.p95<=500ms' -- vllm serve MODEL\n"
          "  onpar tune nccl -o tuning",
      .subcommands = {tune_job_command(),
                      tune_serve_command(),
                      tune_nccl_command(),
                      {.name = "restore",
                       .summary = "Put back the host settings of a search that was killed",
                       .flags = {root_flag},
                       .examples = "  sudo onpar tune restore",
                       .run = restore},
                      {.name = "memory",
                       .summary = "List, export or import what has been tried",
                       .flags = {memory_flag,
                                 {"--export", cli::Takes::one, "FILE", "Save it all as JSON", false,
                                  cli::Writes::fixes},
                                 {"--import", cli::Takes::one_each_time, "FILE", "Add what an export holds"}},
                       .examples = "  onpar tune memory --export fixes.json\n  onpar tune memory --import fixes.json",
                       .run = use_memory}},
      .explanations = explanations,
      .result = report::result_type<Figures, view>(true)};
}

}  // namespace onpar::tune
