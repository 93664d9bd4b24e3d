#include "plan/planner.h"

#include <algorithm>

#include "base/quantity.h"
#include "base/text.h"
#include "base/toml_table.h"
#include "plan/checkpoint/repository.h"
#include "plan/command.h"
#include "system/files.h"

namespace onpar::plan {
namespace {

constexpr int64_t max_brief_bytes = mib;
constexpr size_t max_alternatives = 256;

void read_entries(TomlTable& table, const Planner& planner, const std::string& path, Entries& entries) {
  for (const Key& key : planner.keys) {
    table.value(key.name, [&](std::string text) -> Result<void> {
      if (key.kind == Kind::path && !text.empty() && !text.starts_with('/')) {
        const std::string beside = path.substr(0, path.rfind('/') + 1) + text;
        if (key.name != "model" || is_folder(beside) || is_regular_file(beside) || !is_model_name(text)) text = beside;
      }
      const std::string place = fmt::format("{}: line {}: {}", path, table.line_of(key.name), key.name);
      entries[std::string(key.name)] = {std::move(text), "brief", place};
      return {};
    });
  }
}

void read_own_keys(TomlTable& table, const Planner& planner, Brief& brief) {
  read_entries(table, planner, brief.path, brief.entries);
  if (planner.list.empty()) return;
  table.each_table(planner.list, [&](TomlTable& item) {
    Entries& own = brief.alternatives.emplace_back();
    own["name"] = {fmt::format("{} {}", planner.list, brief.alternatives.size()), "brief"};
    read_entries(item, planner, brief.path, own);
  });
}

/// Lets the other plans' keys and tables stand, and gives the keys.
std::vector<std::string> other_plans_keys(TomlTable& table, const Planner& planner) {
  std::vector<std::string> keys;
  const auto pass_over = [&](std::string_view name) {
    const bool is_own = name == planner.list || std::ranges::count(planner.keys, name, &Key::name) > 0;
    if (!is_own && table.line_of(name) > 0 && std::ranges::count(keys, name) == 0) keys.emplace_back(name);
  };
  for (const Planner& other : planners()) {
    table.line_of(other.name);
    if (!other.list.empty()) pass_over(other.list);
    for (const Key& key : other.keys) pass_over(key.name);
  }
  std::ranges::sort(keys);
  return keys;
}

/// What was typed and has no effect.
std::string note_on(const Brief& brief, const Planner& planner, const Entries& flags) {
  std::vector<std::string> notes;
  if (!brief.unused.empty()) notes.push_back(fmt::format("this plan does not use {}", listed(brief.unused)));
  for (const auto& flag : flags) {
    const auto restates_it = [&](const Entries& own) { return own.contains(flag.first); };
    if (!brief.alternatives.empty() && std::ranges::all_of(brief.alternatives, restates_it))
      notes.push_back(fmt::format("--{} changes nothing, since every [[{}]] sets it", flag.first, planner.list));
  }
  return join(notes, "; ");
}

Result<std::string> currency_in(const Question& question) {
  std::vector<std::string> amounts;
  const std::string stated = question.settings.text("currency");
  const auto add_amounts = [&](const Settings& settings) {
    for (const Settings::Value& value : settings.values()) {
      if (contains(value.key.value_name, "MONEY")) amounts.push_back(value.entry.text);
    }
  };
  add_amounts(question.settings);
  for (const Settings& settings : question.alternatives) {
    if (settings.text("currency") != stated)
      return error("{}: a plan has one currency, and onpar converts none", settings.place("currency"));
    add_amounts(settings);
  }
  return currency_of(stated.empty() ? std::nullopt : std::optional(stated), amounts);
}

}  // namespace

std::vector<Planner> planners() { return {serve_planner(), train_planner(), burst_planner(), cost_planner()}; }

Result<Brief> parse_brief(std::string_view toml_text, const std::string& path, const Planner& planner) {
  if (trim(toml_text).starts_with('{'))
    return error("it is JSON, and a brief is TOML. A config.json goes after --model");
  Brief brief{path};
  ONPAR_TRY(TomlTable::parse(toml_text, [&](TomlTable& top) {
    top.value("version", [](const std::string& version) -> Result<void> {
      if (version != "1") return error("this onpar reads briefs of version 1");
      return {};
    });
    read_own_keys(top, planner, brief);
    top.table(planner.name, [&](TomlTable& own) { read_own_keys(own, planner, brief); });
    brief.unused = other_plans_keys(top, planner);
  }));
  if (brief.alternatives.size() > max_alternatives)
    return error("it lists more than the limit of {}", max_alternatives);
  return brief;
}

Result<Brief> read_brief(const std::string& path, const Planner& planner) {
  const std::string text = ONPAR_TRY(about(path, read_whole_file(path, max_brief_bytes)));
  return about(path, parse_brief(text, path, planner));
}

Result<Report<Figures>> make_plan(const Planner& planner, const Entries& flags, const Brief& brief,
                                  std::span<const certificate::TrustedKey> trusted) {
  Entries entries = flags;
  entries.insert(brief.entries.begin(), brief.entries.end());
  Question question{ONPAR_TRY(Settings::read(planner.keys, entries))};
  for (const Entries& own : brief.alternatives) {
    question.alternatives.push_back(ONPAR_TRY(question.settings.overridden(own)));
  }

  Worksheet sheet{.figures = {.kind = named<PlanKind>(planner.name).value()}, .trusted_keys = trusted};
  sheet.outcome.currency = ONPAR_TRY(currency_in(question));
  if (!brief.path.empty())
    sheet.add_input({.name = brief.path, .kind = "brief", .note = note_on(brief, planner, flags)});
  ONPAR_TRY(planner.answer(question, sheet));
  sheet.figures.tables = table_layouts(sheet.figures);
  return make_report(std::move(sheet.outcome), {}, std::move(sheet.figures));
}

}  // namespace onpar::plan
