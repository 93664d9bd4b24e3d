#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_source.h"
#include "base/fields.h"
#include "result/finding.h"

namespace onpar {

inline constexpr std::string_view result_schema = "onpar.result/1";

std::string_view program_version();

enum class Verdict { pass, fail, unknown };
ONPAR_NAMES(Verdict, "pass", "fail", "unknown")

/// One file that was given, read or not.
struct Input {
  static constexpr std::string_view ignored = "ignored";

  std::string name;
  std::string kind;
  int64_t skipped = 0;  ///< Events or lines that could not be read.
  bool truncated = false;
  bool is_reference = false;
  std::string note;       ///< Why it was ignored, or what else a reader should know.
  bool left_out = false;  ///< It may bear on the answer, and all or part of it was not judged. `note` says why.

  ONPAR_FIELDS(name | must_exist, kind | must_exist, skipped | must_exist, truncated | must_exist,
               is_reference | as_key("reference") | must_exist, note | if_set,
               left_out | if_set | described_as("All or part of it was not judged, which forbids a pass."))
};

/// A sentence on the first thing that forbids a pass: a failing finding, an unmet requirement, or an input left out.
std::optional<std::string> why_no_pass(const std::vector<Finding>& findings, const std::vector<Input>& inputs);

/// The one rule for all commands. Any failing finding fails. An answer that passes is unknown if a finding names an
/// unmet requirement, or an input was left out.
Verdict overall_verdict(Verdict answer, const std::vector<Finding>& findings, const std::vector<Input>& inputs = {});

/// The part of a result that every command has.
struct Outcome {
  std::string command;
  Verdict verdict = Verdict::unknown;
  std::string summary;
  std::vector<Finding> findings;
  std::vector<Input> inputs;
  bool has_bar = true;   ///< False if nothing was held against a bar or target. No view then calls the result a pass.
  std::string currency;  ///< Of every amount of money in it. Empty if none was stated.
  std::string date;      ///< Document sets it. Empty in a result of 0.1.0.
};

/// Sorts the findings. A pass that overall_verdict() does not allow is withdrawn, and the summary then starts with the
/// reason.
Outcome settled(Outcome outcome);

/// The chip, driver and library versions of what was measured. An empty one is not known.
using Environment = OrderedMap<std::string>;

/// A command's result. `Figures` is a struct with ONPAR_FIELDS, and is stored under the command's name.
template <typename Figures>
struct Report {
  Outcome outcome;
  Environment environment;
  Figures figures;
};

template <typename Figures>
Report<Figures> make_report(Outcome outcome, Environment environment, Figures figures) {
  return {settled(std::move(outcome)), std::move(environment), std::move(figures)};
}

/// Any command's result as it is stored. It keeps the keys that this release does not know, so signing loses none.
class Document {
 public:
  template <typename Figures>
  explicit Document(const Report<Figures>& report)
      : Document(report.outcome, report.environment, value_type<Figures>(), &report.figures) {}

  /// A stored result, which may lack any key.
  explicit Document(Json stored);

  [[nodiscard]] const Outcome& outcome() const { return outcome_; }
  [[nodiscard]] const Environment& environment() const { return environment_; }

  /// Read as decode_stored() reads. Ask outcome().command first.
  template <typename Figures>
  [[nodiscard]] Report<Figures> report() const {
    Report<Figures> whole{outcome_, environment_, {}};
    read_figures(value_type<Figures>(), &whole.figures);
    return whole;
  }

  /// As --json prints it.
  [[nodiscard]] std::string text() const;

  /// For signing and for `diff`, which take every key as it is.
  [[nodiscard]] const Json& json() const { return *json_; }

 private:
  Document(Outcome outcome, Environment environment, const ValueType& type, const void* figures);
  void read_figures(const ValueType& type, void* figures) const;

  Outcome outcome_;
  Environment environment_;
  std::shared_ptr<const Json> json_;
};

/// The JSON Schema of all results. Each command gives a function that offers its empty figures.
std::string result_json_schema(const OrderedMap<void (*)(const ValueType::Fill&)>& figures_by_command);

/// One thing that a verdict rests on, in plain words.
struct Term {
  std::string label;
  std::string text;

  ONPAR_FIELDS(label, text)
};

/// Whether a file that starts with these bytes is a result document, of any version.
bool looks_like_document(std::string_view head);

/// Reads a saved result document, and refuses one from a newer format.
Result<Document> read_document(ByteSource& source);

}  // namespace onpar
