#include "audit/command.h"

#include <algorithm>
#include <ctime>

#include "audit/capture_flags.h"
#include "base/content.h"
#include "base/text.h"
#include "delivery/options.h"
#include "delivery/output.h"
#include "node/audit.h"
#include "report/junit.h"
#include "report/prometheus.h"
#include "system/files.h"

namespace onpar::audit {
namespace {

using cli::Takes;

struct Request {
  std::vector<std::string> paths;
  std::vector<std::string> reference;
  std::optional<std::string> expect;
  std::vector<std::string> required;
  node::Since since;
  bool lists_all = false;
  bool wants_script = false;
  std::string format;
  bool wants_checks = false;
};

Result<std::string> parse_format(std::string_view text) {
  if (text != "prometheus" && text != "junit") return error("'{}' is not prometheus or junit", shortened(text, 40));
  return std::string(text);
}

cli::Options options_of(Request& it) {
  const auto require = [&it](std::string_view list) -> Result<void> {
    for (const std::string_view id : split(list, ','))
      ONPAR_TRY(node::require_known_check(it.required.emplace_back(lower_case(trim(id)))));
    return {};
  };
  const auto parse_since = [](std::string_view text) {
    return node::parse_since(text, static_cast<double>(std::time(nullptr)));
  };
  return {
      cli::repeated_option({"PATH", Takes::many, "",
                            "Snapshots, folders that hold sys/ and proc/, or saved tool output; none for this machine"},
                           it.paths, cli::parse_text),
      cli::repeated_option({"--reference", Takes::one_each_time, "SNAPSHOT", "List what differs from this node"},
                           it.reference, cli::parse_text),
      cli::option("--expect", "FILE", it.expect, cli::parse_text, "Your own expected values and waivers, in TOML"),
      {{"--require", Takes::one_each_time, "ID", "Make the verdict unknown if this check could not run"}, require, {}},
      cli::option("--since", "TIME", it.since, parse_since,
                  "Leave out logged errors from before a date, or older than a span such as 24h"),
      cli::pid_flag,
      cli::window_flag,
      cli::timeout_flag,
      cli::imex_flag,
      cli::option("--all", it.lists_all, "List every check, not only failures and warnings"),
      cli::option("--fix-script", it.wants_script, "Print a script of fixes and their undo for review; run nothing"),
      cli::option("--format", "FORMAT", it.format, parse_format, "Print prometheus or junit"),
      cli::option("--checks", it.wants_checks, "Print the reference page of all checks"),
      cli::json_flag,
      cli::output_flag,
      cli::sign_flag};
}

Result<node::Site> read_site(const std::string& path) {
  return node::parse_site(ONPAR_TRY(read_whole_file(path, mib)));
}

Result<node::Sources> sources_of(const std::vector<std::string>& paths, const cli::Arguments& arguments) {
  if (paths.empty()) {
    // Through the saved form, so that a replay cannot differ.
    Content saved = ONPAR_TRY(Content::open(
        std::make_unique<MemorySource>(node::snapshot_bytes(ONPAR_TRY(snapshot_of_this_machine(arguments))))));
    return node::Sources{.nodes = {{.loaded = ONPAR_TRY(node::read_snapshot(saved))}}};
  }
  for (const cli::Flag& flag : {cli::pid_flag, cli::window_flag, cli::timeout_flag, cli::imex_flag}) {
    if (arguments.has(flag.name))
      return error("{} is for this machine: give it to `onpar snapshot` when the file is made", flag.name);
  }
  return node::find_sources(paths);
}

Result<AuditReport> make_audit(const Request& request, const cli::Arguments& arguments) {
  node::AuditOptions options{.required = request.required};
  std::vector<Input> other_inputs;
  if (request.expect) {
    options.site = ONPAR_TRY(about(*request.expect, read_site(*request.expect)));
    other_inputs.push_back({.name = *request.expect, .kind = "expectations"});
  }
  options.site.since = request.since;
  if (!request.reference.empty()) {
    node::Sources reference = ONPAR_TRY(node::find_sources(request.reference));
    if (reference.nodes.size() != 1)
      return error("--reference: it must be one node, and it is {}", reference.nodes.size());
    options.reference = ONPAR_TRY(node::load(std::move(reference.nodes.front())));
    for (const Input& input : reference.inputs) other_inputs.emplace_back(input).is_reference = true;
  }
  node::Sources sources = ONPAR_TRY(sources_of(request.paths, arguments));
  std::ranges::move(other_inputs, std::back_inserter(sources.inputs));
  return node::audit(std::move(sources), std::move(options));
}

std::vector<report::Gauge> node_gauges(const node::Figures& figures) {
  report::Gauge counts{"onpar_node_checks", "How many checks have the status on the node."};
  report::Gauge alarms{"onpar_node_check", "1 for each check that fails or warns on the node."};
  report::Gauge drain{"onpar_node_drain", "1 if a check of the node's hardware fails."};
  std::set<std::string_view> to_drain;
  for (const node::NodeToDrain& each : figures.drain) to_drain.insert(each.node);
  for (const node::NodeFigures& each : figures.nodes) {
    for (const auto& [status, ids] :
         {std::pair("fail", &each.fail), {"warn", &each.warn}, {"unknown", &each.unknown}}) {
      counts.samples.push_back({{{"node", each.name}, {"status", status}}, static_cast<double>(ids->size())});
      if (ids == &each.unknown) continue;
      for (const std::string& id : *ids)
        alarms.samples.push_back({{{"node", each.name}, {"id", id}, {"status", status}}, 1});
    }
    drain.samples.push_back({{{"node", each.name}}, to_drain.contains(each.name) ? 1.0 : 0.0});
  }
  return {counts, alarms, drain};
}

std::string printed_text(const AuditReport& result, const Request& request) {
  if (request.wants_script) return fix_script(result);
  if (request.format == "junit") return report::junit_text(result.outcome);
  if (request.format == "prometheus") return report::prometheus_text(result.outcome, node_gauges(result.figures));
  report::Page page{.has_charts = false};
  (request.lists_all ? full_view : view)(result, page);
  return report::terminal_text(result.outcome, page, cli::terminal_style());
}

Result<cli::ExitCode> run_audit(const cli::Arguments& arguments) {
  Request request;
  ONPAR_TRY(read_options(options_of(request), arguments));
  if (request.wants_checks) {
    ONPAR_TRY(cli::print(node::checks_reference()));
    return cli::ExitCode::pass;
  }
  const bool wants_json = arguments.has(cli::json_flag.name);
  if (int{!request.format.empty()} + int{request.wants_script} + int{wants_json} > 1)
    return error("give only one of --json, --format and --fix-script");
  const AuditReport result = ONPAR_TRY(make_audit(request, arguments));
  return wants_json ? deliver(Document(result), arguments)
                    : deliver(Document(result), printed_text(result, request), arguments);
}

}  // namespace

cli::Command audit_command() {
  Request unused;
  return {.name = "audit",
          .summary = "Check every setting of a node that costs throughput, and compare nodes",
          .flags = flags_of(options_of(unused)),
          .examples =
              "  sudo onpar audit\n"
              "  onpar audit --pid \"$(pgrep -o torchrun)\" --window 10s\n"
              "  onpar audit snapshots/ --reference good.json.gz --require gpu.xid,gpu.ecc\n"
              "  onpar audit monday/ friday/\n"
              "  onpar audit nvidia-smi-q.txt lspci.txt dmesg.txt",
          .run = run_audit,
          .explanations = node::audit_explanations,
          .result = report::result_type<node::Figures, view>(true)};
}

}  // namespace onpar::audit
