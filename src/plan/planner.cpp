#include "plan/planner.h"

#include "base/json.h"
#include "base/text.h"
#include "plan/brief.h"

namespace onpar::plan {

std::vector<Planner> planners() { return {serve_planner(), train_planner(), burst_planner(), cost_planner()}; }

Result<Json> make_plan(const Planner& planner, const Entries& flags, const Brief& brief) {
  Entries entries = flags;
  entries.insert(brief.entries.begin(), brief.entries.end());
  Question question{ONPAR_TRY(Settings::read(planner.keys, entries))};
  for (const Entries& own : brief.alternatives) {
    question.alternatives.push_back(ONPAR_TRY(question.settings.overridden(own)));
  }

  Worksheet sheet(planner.name);
  const std::string note = brief.unused.empty() ? "" : fmt::format("this plan does not use {}", listed(brief.unused));
  if (!brief.path.empty()) sheet.add_input({.name = brief.path, .kind = "brief", .note = note});
  ONPAR_TRY(planner.answer(question, sheet));
  return std::move(sheet).finish();
}

}  // namespace onpar::plan
