#include <algorithm>
#include <cmath>

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "system/files.h"
#include "tune/explanations.h"
#include "tune/figures.h"
#include "tune/nccl/tuning.h"

// What a tuning is handed over as: its files, and its result.
namespace onpar::tune {
namespace {

std::string_view collective_of(const abi::Rule& rule) { return name_of(static_cast<abi::Collective>(rule.collective)); }
std::string cell_text(const Cell& cell) {
  return fmt::format("{} of {}", name_of(cell.collective), format_bytes(cell.bytes));
}
double speedup_of(const CellResult& each) { return each.gain ? each.gain->ratio() : 1; }

Json rules_json(const NcclTuning& tuning) {
  Json rules = Json::array();
  for (const abi::Rule& rule : tuning.rules) {
    double logs = 0;
    double count = 0;
    for (const CellResult& each : tuning.cells) {
      if (each.cell.collective != rule.collective || each.cell.bytes < rule.from_bytes ||
          each.cell.bytes > rule.to_bytes)
        continue;
      logs += std::log(speedup_of(each));
      ++count;
    }
    rules.push_back({{"collective", collective_of(rule)},
                     {"from_bytes", rule.from_bytes},
                     {"to_bytes", rule.to_bytes},
                     {"choice", choice_text(rule.choice)},
                     {"speedup", rounded(std::exp(logs / count), 3)}});
  }
  return rules;
}

Json cells_json(const NcclTuning& tuning) {
  Json cells = Json::array();
  for (const CellResult& each : tuning.cells) {
    const std::string natural = choice_text(each.natural);
    const std::string by_default = each.natural.is_default() ? natural : natural + " (default)";
    cells.push_back({{"collective", name_of(each.cell.collective)},
                     {"bytes", each.cell.bytes},
                     {"winner", each.winner.is_default() ? by_default : choice_text(each.winner)},
                     {"default_us", rounded(1e6 * each.default_s, 2)},
                     {"time_us", rounded(1e6 * each.tuned_s, 2)}});
    add_gain(cells.back(), each.gain);
  }
  return cells;
}

Json trials_json(const NcclTuning& tuning) {
  Json trials = Json::array();
  for (const auto& [phase, round, report] : tuning.rounds) {
    Json measured = Json::array();
    for (const Timing& timing : report.timings) {
      if (timing.is_winner) continue;
      measured.push_back({{"collective", name_of(timing.cell.collective)},
                          {"bytes", timing.cell.bytes},
                          {"choice", choice_text(timing.choice)},
                          {"time_us", rounded(1e6 * timing.seconds, 2)}});
    }
    trials.push_back({{"number", trials.size() + 1},
                      {"phase", phase},
                      {"settings", settings_json(round.variables)},
                      {"rules", round.rules.size()},
                      {"reason", report.trouble},
                      {"measured", std::move(measured)}});
  }
  return trials;
}

Json environment_of(const Site& site) {
  Json environment = settings_json(site.versions);
  if (!site.chip.empty()) environment["chip"] = site.chip;
  return environment;
}

Outcome outcome_of(const NcclTuning& tuning) {
  if (!tuning.wrong_data.empty()) {
    const std::string summary = fmt::format("Nothing was tuned: {}.", tuning.wrong_data);
    return {"tune", Verdict::fail, summary, {finding("tune.wrong-data", Status::fail, "", summary)}, {}};
  }
  if (!tuning.trouble.empty()) {
    const std::string summary = fmt::format("Nothing was tuned: {}.", tuning.trouble);
    return {"tune",
            Verdict::unknown,
            summary,
            {finding("tune.unfinished", Status::unknown, "", summary,
                     "See that `onpar bench nccl` runs on these ranks, then tune again.")},
            {}};
  }
  if (!tuning.gain) return {"tune", Verdict::pass, "Nothing was faster than NCCL's defaults beyond the noise.", {}, {}};
  const CellResult& best = *std::ranges::max_element(tuning.cells, {}, speedup_of);
  return {"tune",
          Verdict::pass,
          fmt::format("With {} and {}, collectives are {:.2f} times as fast overall, and {} {:.2f} times.",
                      counted(std::ssize(tuning.variables), "variable"), counted(std::ssize(tuning.rules), "rule"),
                      tuning.gain->ratio(), cell_text(best.cell), speedup_of(best)),
          {},
          {}};
}

}  // namespace

Result<void> write_tuning(const NcclTuning& tuning, const std::string& folder) {
  Settings variables = tuning.variables;
  const std::string plugin = fmt::format("{}/{}", folder, plugin_file);
  if (!tuning.rules.empty()) variables["NCCL_TUNER_PLUGIN"] = plugin;  // An idle plugin would displace a vendor's.
  std::string conf = "# Written by onpar tune nccl. Name it in NCCL_CONF_FILE, or add its lines to /etc/nccl.conf.\n";
  std::string script = "# Written by onpar tune nccl. Source it before starting the job.\n";
  for (const auto& [name, value] : variables) {
    conf += fmt::format("{}={}\n", name, value);
    script += fmt::format("export {}={}\n", name, shell_word(value));
  }
  std::string text = fmt::format(
      "# onpar.tuner-rules/1, for reading only: the plugin carries its own copy.\n# For {} on {} under NCCL {}.\n",
      counted(tuning.shape.ranks, "rank"), counted(tuning.shape.nodes, "node"), tuning.shape.nccl_version);
  for (const abi::Rule& rule : tuning.rules)
    text += fmt::format("{} from {} to {} bytes: {}\n", collective_of(rule), rule.from_bytes, rule.to_bytes,
                        choice_text(rule.choice));
  ONPAR_TRY(write_file(plugin, ONPAR_TRY(plugin_with(tuning.rules, tuning.trusts_v1))));
  ONPAR_TRY(write_file(folder + "/rules.txt", text));
  ONPAR_TRY(write_file(folder + "/nccl.conf", conf));
  return write_file(folder + "/env.sh", script);
}

Json document_of(const NcclTuning& tuning, const Site& site, const std::string& folder) {
  Outcome outcome = outcome_of(tuning);
  outcome.inputs = site.inputs;
  std::vector<std::string> notes = tuning.notes;
  if (site.shares_gpu)
    notes.emplace_back("The ranks shared a GPU. That proves the mechanism, and says nothing of a fabric.");
  for (const auto& [name, value] : tuning.variables) notes.push_back(fmt::format("Kept {}={}.", name, value));
  if (tuning.gain) {
    notes.push_back(fmt::format(
        "To roll it out: put {0} at the same path on every node, run `onpar tune nccl --check {0}` under the "
        "job's launcher, and add `. {1}` to the job's script. To roll it back, remove that line.",
        shell_word(folder), shell_word(folder + "/env.sh")));
  }
  Json figures{{"kind", "nccl"}, {"kept", settings_json(tuning.variables)}};
  add_gain(figures, tuning.gain);
  if (!tuning.gain && outcome.verdict == Verdict::pass) figures["speedup"] = 1.0;
  figures.update({{"nodes", tuning.shape.nodes},
                  {"ranks", tuning.shape.ranks},
                  {"mechanism_only", site.shares_gpu},
                  {"notes", notes},
                  {"rules", rules_json(tuning)},
                  {"cells", cells_json(tuning)},
                  {"trials", trials_json(tuning)}});
  return make_document(std::move(outcome), environment_of(site), std::move(figures));
}

Json check_document(const RoundReport& report, const std::string& expected, const Site& site) {
  Outcome outcome{.command = "tune", .verdict = Verdict::pass};
  for (size_t rank = 0; rank < report.plugins.size(); ++rank) {
    const std::string& loaded = report.plugins[rank];
    if (loaded.empty() || loaded == expected) continue;
    const bool is_digest = loaded.size() == expected.size() && !contains(loaded, " ");
    outcome.findings.push_back(finding("tune.plugin-differs", Status::fail, fmt::format("rank {}", rank),
                                       is_digest ? "Its plugin is not the file that task 0 has." : loaded + "."));
  }
  if (!outcome.findings.empty()) {
    outcome.verdict = Verdict::fail;
    outcome.summary = fmt::format("{} of {} would not use this tuning.", outcome.findings.size(),
                                  counted(std::ssize(report.plugins), "rank"));
  } else if (!report.trouble.empty()) {
    outcome.verdict = Verdict::unknown;
    outcome.summary = fmt::format("The check did not finish: {}.", report.trouble);
  } else {
    outcome.summary = fmt::format("All {} loaded the same plugin, and it has rules for them.",
                                  counted(std::ssize(report.plugins), "rank"));
  }
  return make_document(std::move(outcome), environment_of(site),
                       {{"kind", "nccl --check"}, {"sha256", expected}, {"plugins", report.plugins}});
}

}  // namespace onpar::tune
