#include "report/html/views/views.h"

#include <algorithm>
#include <array>

namespace onpar::report::html {
namespace {

struct Row {
  std::string_view command;
  View (*view)();
};

constexpr std::array views{
    Row{"accept", accept_view},     Row{"audit", audit_view}, Row{"bench", bench_view},
    Row{"diagnose", diagnose_view}, Row{"diff", diff_view},   Row{"tune", tune_view},
    Row{"load", load_view},         Row{"plan", plan_view},   Row{"prove", prove_view},
};

}  // namespace

View view_of(std::string_view command) {
  const auto* const row = std::ranges::find(views, command, &Row::command);
  return row != views.end() ? row->view() : generic_view();
}

}  // namespace onpar::report::html
