#include <gmock/gmock.h>

#include "certificate/encoding.h"
#include "certificate/evidence.h"
#include "certificate/here.h"
#include "certificate/origin.h"
#include "samples.h"
#include "support/results.h"
#include "support/scratch.h"

namespace onpar::certificate {
namespace {

using test::error_of;
using test::value_of;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

/// What becomes of a statement that a trusted key signed after the edit.
std::string signed_with(std::string_view from, std::string_view to) {
  Envelope envelope = small_certificate();
  envelope.payload = replaced(envelope.payload, from, to);
  envelope.signatures.clear();
  value_of(add_signature(envelope, test_key()));
  return standing_of(envelope_text(envelope));
}

TEST(Statement, HoldsTheWholeResultAndWritesWhatIsUnknown) {
  const Statement statement = value_of(read_statement(small_certificate()));
  EXPECT_EQ(statement.result, small_result());
  EXPECT_EQ(statement.subjects[0].sha256, to_hex(sha256(json_text(small_result()))));
  EXPECT_EQ(statement.predicate["environment"].dump(), R"({"chip":"H100","driver":"unknown"})");
  EXPECT_EQ(statement.predicate["origin"], "supplied");
  EXPECT_EQ(statement.predicate["host"], "unknown");
  EXPECT_EQ(statement.predicate["signed_at"], "1970-01-02T00:00:00Z");
}

TEST(Statement, IsRefusedIfForeignNewerOrAmbiguous) {
  EXPECT_EQ(signed_with(R"("verdict")", R"("seed":9007199254740992,"verdict")"), "verified");
  EXPECT_THAT(signed_with(R"("verdict")", R"("seed":9007199254740993,"verdict")"), HasSubstr("2^53"));
  EXPECT_THAT(signed_with(R"("verdict")", R"("seed":-99999999999999999999,"verdict")"), HasSubstr("2^53"));
  EXPECT_THAT(signed_with(R"("verdict")", R"("Verdict":"pass","verdict")"), HasSubstr("two fields"));
  EXPECT_THAT(signed_with(R"("fail")", R"("fine")"), HasSubstr("no verdict"));
  EXPECT_THAT(signed_with("certificate:1", "certificate:2"), HasSubstr("use a newer onpar"));
  EXPECT_THAT(signed_with("result/1", "result/2"), HasSubstr("use a newer onpar"));
  EXPECT_THAT(signed_with("urn:onpar:certificate:1", "https://slsa.dev/provenance/v1"),
              HasSubstr("not one of onpar's"));
  EXPECT_THAT(signed_with(R"("sha256")", R"("md5")"), HasSubstr("SHA-256"));
}

TEST(Statement, IsNeverOneThatABrowserWouldMisread) {
  Json result = small_result();
  result["diagnose"] = {{"seeds", {UINT64_MAX, INT64_MIN, 7}}};
  EXPECT_EQ(value_of(read_statement(value_of(make_envelope(result, {})))).result["diagnose"]["seeds"].dump(),
            R"(["18446744073709551615","-9223372036854775808",7])");
  result["Verdict"] = "pass";
  EXPECT_THAT(error_of(make_envelope(result, {})), HasSubstr("two fields"));
}

TEST(Origin, IsHereOnlyForWhatThisProcessMeasured) {
  const auto is_here = [](const char* text) { return measuring_host(Json::parse(text)).has_value(); };
  EXPECT_TRUE(is_here(R"({"command": "audit", "inputs": []})"));
  EXPECT_TRUE(is_here(R"({"command": "bench", "inputs": [{"kind": "result", "reference": true}]})"));
  EXPECT_TRUE(is_here(R"({"command": "load", "inputs": [{"kind": "prompts"}]})"));
  EXPECT_FALSE(is_here(R"({"command": "audit", "inputs": [{"kind": "snapshot"}]})"));
  EXPECT_FALSE(is_here(R"({"command": "diagnose", "inputs": []})"));
  EXPECT_FALSE(is_here(R"({"command": "plan", "inputs": []})"));
}

TEST(Terms, NameEverythingThatAVerdictRestsOn) {
  std::vector<std::string> lines;
  for (const Term& term : terms_of(Json::parse(R"json({"command": "diagnose",
      "findings": [{"id": "gpu.ecc", "status": "not_applicable", "subject": "GPU 3", "summary": "Waived (RMA): Off."},
                   {"id": "gpu.xid", "status": "unknown"}, {"id": "gpu.xid", "status": "unknown"}],
      "inputs": [{"name": "cut.log", "truncated": true}, {"name": "old.json", "kind": "result", "reference": true}],
      "diagnose": {"comparison": {"bar": 0.9}, "money": {"gpus": 512, "price": 2.5},
                   "reference": {"step": {"basis": "typed", "mean_ms": 9860}}}})json"))) {
    lines.push_back(term.label + ": " + term.text);
  }
  EXPECT_THAT(lines, ElementsAre("Bar: 90% of the reference.",
                                 "Typed in: The reference: a step of 9.86 s, which was not measured.",
                                 "Typed in: The number of GPUs: 512.", "Typed in: The price: 2.5 a GPU-hour.",
                                 "Waiver: gpu.ecc on GPU 3. Waived (RMA): Off.",
                                 "Unknown: 1 check could not be made, and has not passed: gpu.xid.",
                                 "Reference: old.json: a saved result, unsigned.", "Read in part: cut.log."));
}

TEST(Terms, TakeAServicesGatesForItsBar) {
  const std::vector<Term> terms = terms_of(Json::parse(
      R"({"command": "load", "load": {"comparison": null, "gates": [{"gate": "ttft.p95<500ms"}, {"gate": "errors<1%"}]}})"));
  ASSERT_EQ(terms.size(), 1U);
  EXPECT_EQ(terms[0].text, "ttft.p95<500ms; errors<1%.");
}

TEST(Here, TellsADifferenceFromWhatCannotBeCompared) {
  const auto status = [](const char* label, const char* certified, const char* here) {
    const std::vector<Term> versions = versions_of({{"environment", {{label, certified}}}});
    const std::vector<Likeness> rows = compare_machine(versions, {.versions = {{label, here}}});
    return std::ranges::find(rows, label, &Likeness::label)->status;
  };
  EXPECT_EQ(status("driver", "580.65.06", "580.65.06"), Status::pass);
  EXPECT_EQ(status("driver", "580.65.06", "580.82.07"), Status::fail);
  EXPECT_EQ(status("chip", "NVIDIA H100 80GB HBM3", "NVIDIA H200"), Status::fail);
  EXPECT_EQ(status("nccl", "2.28.9+cuda13.0", "2.28.9"), Status::pass);
  EXPECT_EQ(status("nccl", "2.28.9", "2"), Status::unknown);
  EXPECT_EQ(status("nccl", "2.28.9", "present"), Status::unknown);
  EXPECT_EQ(status("cuda_runtime", "12080", "12.8.90"), Status::pass);
  EXPECT_EQ(status("cuda_runtime", "12080", "12.9.37"), Status::fail);
  EXPECT_EQ(status("driver", "", "580.65.06"), Status::unknown);
  EXPECT_EQ(compare_machine({{"chip", "H100"}}, {.lacks_gpu = true})[0].status, Status::fail);
  EXPECT_EQ(compare_machine({{"chip", "H100"}}, {})[0].status, Status::unknown);
  EXPECT_EQ(compare_machine({{"chip", "unknown"}}, {.lacks_gpu = true})[0].status, Status::unknown);
}

TEST(Evidence, IsBoundWhereItIsFoundAndListedWhereItIsNot) {
  const test::Scratch scratch;
  scratch.write("beside.log", "abc");
  const Json result = Json::parse(R"({"inputs": [{"name": "beside.log"}, {"name": "gone.log"}, {"name": "/dev/stdin"},
                                                 {"name": "notes.txt", "kind": "ignored"}]})");
  Circumstances circumstances;
  value_of(bind_evidence(result, scratch.path(), {}, circumstances));
  ASSERT_EQ(circumstances.evidence.size(), 1U);
  EXPECT_EQ(circumstances.evidence[0].sha256, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_THAT(circumstances.unbound, ElementsAre("gone.log", "/dev/stdin"));
  EXPECT_THAT(error_of(bind_evidence(result, "", std::vector{scratch.file("missing")}, circumstances)),
              HasSubstr("missing: cannot open it"));
}

TEST(Evidence, MayMoveButNotChangeOrSwap) {
  const std::vector<Subject> subjects{{"result.json", to_hex(sha256("{}"))},
                                      {"/data/run/rank0.json", to_hex(sha256("slow"))},
                                      {"/data/good/rank0.json", to_hex(sha256("fast"))}};
  const test::Scratch scratch;
  const auto check = [&](const std::string& path) { return value_of(check_evidence(subjects, std::vector{path}, "")); };
  const std::string run = scratch.write("pack/run/rank0.json", "slow");
  const std::string renamed = scratch.write("pack/renamed.json", "fast");
  const std::string notes = scratch.write("pack/notes.txt", "hello");
  EXPECT_THAT(check(scratch.path()).matched, ElementsAre(renamed, run));
  EXPECT_THAT(check(scratch.path()).ignored, ElementsAre(notes));
  EXPECT_THAT(check(scratch.path()).absent, IsEmpty());
  EXPECT_THAT(check(notes).foreign, ElementsAre(notes));
  EXPECT_THAT(check(run).absent, ElementsAre("/data/good/rank0.json"));

  scratch.write("pack/run/rank0.json", "fast");
  EXPECT_THAT(check(scratch.path()).changed, ElementsAre(run));
}

}  // namespace
}  // namespace onpar::certificate
