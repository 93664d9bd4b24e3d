#include "plan/planner.h"

#include "base/json.h"
#include "plan/brief.h"
#include "system/files.h"

namespace onpar::plan {
namespace {

constexpr int64_t max_brief_bytes = mib;

Result<Brief> read_brief(const std::string& path, const Planner& planner) {
  Content content = ONPAR_TRY(open_content(path));
  const std::string text = ONPAR_TRY(read_all(content, max_brief_bytes));
  if (content.truncated()) return error("it is cut short");
  return parse_brief(text, path, planner);
}

}  // namespace

std::vector<Planner> planners() { return {serve_planner(), train_planner(), burst_planner(), cost_planner()}; }

Result<Json> make_plan(const Planner& planner, const Entries& flags, const std::optional<std::string>& brief_path) {
  const Brief brief = brief_path ? ONPAR_TRY(about(*brief_path, read_brief(*brief_path, planner))) : Brief{};
  Entries entries = flags;
  entries.insert(brief.entries.begin(), brief.entries.end());
  Question question{ONPAR_TRY(Settings::read(planner.keys, entries))};
  for (const Entries& own : brief.alternatives) {
    question.alternatives.push_back(ONPAR_TRY(question.settings.overridden(own)));
  }

  Worksheet sheet(planner.name);
  if (brief_path) sheet.add_input({.name = *brief_path, .kind = "brief"});
  ONPAR_TRY(planner.answer(question, sheet));
  return std::move(sheet).finish();
}

}  // namespace onpar::plan
