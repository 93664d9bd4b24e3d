#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/result.h"
#include "system/sqlite.h"
#include "tune/search.h"

namespace onpar::tune {

/// Where something was tried. What is not known is empty.
struct TrialContext {
  std::string chip;
  std::string driver;
  std::string library;
  std::vector<std::string> symptoms;  ///< Finding ids.
};

struct Attempt {
  std::string id;  ///< The same in every copy, so that importing twice adds nothing.
  Change change;
  TrialContext trial_context;
  std::string outcome;  ///< The name of a ChangeOutcome.
  double speedup = 0;   ///< 0 if it was not measured.
  std::optional<double> predicted;
};

/// The memory of fixes. Any number of processes may have one file open.
class TuningHistory {
 public:
  static Result<std::string> usual_path();
  static Result<TuningHistory> open(const std::string& path);

  /// Adds all or none, and says how many were new.
  Result<int64_t> add(std::span<const Attempt> attempts);
  [[nodiscard]] Result<std::vector<Attempt>> all() const;

 private:
  TuningHistory(std::string path, Database database) : path_(std::move(path)), database_(std::move(database)) {}

  std::string path_;
  Database database_;
};

/// From ids with spaces between them, as they are stored.
std::vector<std::string> symptoms_in(std::string_view text);

/// At least 1, and more for each thing that they share.
double likeness(const TrialContext& there, const TrialContext& here);

std::string new_search_id();

/// What a search decided.
std::vector<Attempt> attempts_of(const Search& search, const TrialContext& trial_context, std::string_view search_id);

/// Puts first what has helped in circumstances most like these, and last what has not. Ties keep their order.
void order_by_promise(std::vector<Change>& changes, std::span<const Attempt> attempts, const TrialContext& here);

std::string export_text(std::span<const Attempt> attempts);
Result<std::vector<Attempt>> read_export(const std::string& path);

}  // namespace onpar::tune
