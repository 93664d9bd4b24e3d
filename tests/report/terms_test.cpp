#include "certificate/terms.h"

#include <gmock/gmock.h>

#include "base/json.h"
#include "cli/commands.h"

namespace onpar {
namespace {

using testing::ElementsAre;

std::vector<std::string> terms_in(const char* stored) {
  const Document result(Json::parse(stored));
  const std::vector<cli::Command> commands = cli::all_commands();
  std::vector<std::string> lines;
  for (const Term& term :
       certificate::terms_of(result, cli::Arguments(commands).result_type(result.outcome().command).terms))
    lines.push_back(term.label + ": " + term.text);
  return lines;
}

TEST(Terms, NameEverythingThatAVerdictRestsOn) {
  EXPECT_THAT(
      terms_in(R"json({"command": "diagnose",
      "findings": [{"id": "gpu.ecc", "status": "not_applicable", "subject": "GPU 3", "summary": "Waived (RMA): Off."},
                   {"id": "gpu.xid", "status": "unknown"}, {"id": "gpu.xid", "status": "unknown"}],
      "inputs": [{"name": "cut.log", "truncated": true}, {"name": "old.json", "kind": "result", "reference": true}],
      "diagnose": {"comparison": {"bar": 0.9}, "money": {"gpus": 512, "price": 2.5},
                   "reference": {"step": {"basis": "typed", "mean_ms": 9860}}}})json"),
      ElementsAre("Bar: 90% of the reference.", "Typed in: The reference: a step of 9.86 s, which was not measured.",
                  "Typed in: The number of GPUs: 512.", "Typed in: The price: 2.5 a GPU-hour.",
                  "Waiver: gpu.ecc on GPU 3. Waived (RMA): Off.",
                  "Unknown: 1 check could not run, and has not passed: gpu.xid.",
                  "Reference: old.json: a saved result, unsigned.", "Read in part: cut.log."));
}

TEST(Terms, TakeAServicesGatesForItsBar) {
  EXPECT_THAT(terms_in(R"({"command": "load", "load": {"comparison": null,
                           "gates": [{"gate": "ttft.p95<500ms"}, {"gate": "errors<1%"}]}})"),
              ElementsAre("Bar: ttft.p95<500ms; errors<1%."));
}

TEST(Origin, IsHereOnlyForTheCommandsThatMeasure) {
  std::vector<std::string_view> measuring;
  for (const cli::Command& command : cli::all_commands()) {
    if (command.result.measures_this_host) measuring.push_back(command.name);
  }
  EXPECT_THAT(measuring, testing::UnorderedElementsAre("accept", "audit", "bench", "load", "port", "prove", "tune"));
}

}  // namespace
}  // namespace onpar
