#include "tune/history.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <random>
#include <variant>

#include "base/text.h"
#include "system/environment.h"
#include "tune/stored.h"

namespace onpar::tune {
namespace {

constexpr int64_t application_id = 1869508722;  // "onpr"

/// An attempt as the table and the export hold it.
struct AttemptRow {
  std::string id;
  std::string setting;
  std::string value;
  std::string chip;
  std::string driver;
  std::string library;
  std::string symptoms;
  std::string outcome;
  std::variant<double, std::string> speedup;  ///< Tools that rewrite JSON may quote it.
  std::optional<double> predicted;

  ONPAR_FIELDS(id, setting, value, chip, driver, library, symptoms, outcome, speedup, predicted | if_set)
};

struct Export {
  static constexpr std::string_view format = "onpar.fixes/1";

  std::vector<AttemptRow> attempts;

  ONPAR_FIELDS(attempts)
};

AttemptRow row_of(const Attempt& attempt) {
  const auto& [id, change, where, outcome, speedup, predicted] = attempt;
  return {id,      change.name, change.value, where.chip, where.driver, where.library, join(where.symptoms, " "),
          outcome, speedup,     predicted};
}

Attempt attempt_of(const AttemptRow& row) {
  const auto* text = std::get_if<std::string>(&row.speedup);
  return {row.id,
          {row.setting, row.value},
          {row.chip, row.driver, row.library, symptoms_in(row.symptoms)},
          row.outcome,
          text != nullptr ? parse_number(*text).value_or(0) : std::get<double>(row.speedup),
          row.predicted};
}

Result<void> prepare(const Database& database) {
  if (ONPAR_TRY(database.integer("SELECT count(*) FROM sqlite_master")) == 0) {
    ONPAR_TRY(database.query(
        "CREATE TABLE attempts (id TEXT PRIMARY KEY, setting TEXT, value TEXT, chip TEXT, driver TEXT, library TEXT, "
        "symptoms TEXT, outcome TEXT, speedup REAL)"));
    ONPAR_TRY(database.query(fmt::format("PRAGMA application_id = {}", application_id)));
    ONPAR_TRY(database.query("PRAGMA user_version = 1"));
  }
  if (ONPAR_TRY(database.integer("PRAGMA application_id")) != application_id)
    return error("it is another program's database, and was left alone");
  if (ONPAR_TRY(database.integer("PRAGMA user_version")) != 1) return error("it was written by a newer onpar");
  // In a table of its own, so that a memory can be shared with releases that know no predictions.
  ONPAR_TRY(database.query("CREATE TABLE IF NOT EXISTS predictions (id TEXT PRIMARY KEY, predicted REAL)"));
  return {};
}

std::string unusable(const std::string& path) { return path + ": cannot use it as a memory of fixes"; }

}  // namespace

std::vector<std::string> symptoms_in(std::string_view text) {
  const std::vector<std::string_view> ids = words(text);
  return {ids.begin(), ids.end()};
}

double likeness(const TrialContext& there, const TrialContext& here) {
  const auto same = [](const std::string& left, const std::string& right) {
    return !left.empty() && left == right ? 1 : 0;
  };
  const bool shares_symptom = std::ranges::find_first_of(there.symptoms, here.symptoms) != there.symptoms.end();
  return 1 + (shares_symptom ? 3 : 0) + 2 * same(there.chip, here.chip) + same(there.driver, here.driver) +
         same(there.library, here.library);
}

std::string new_search_id() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

Result<std::string> TuningHistory::usual_path() {
  const std::optional<std::string> data = environment_variable("XDG_DATA_HOME");
  const std::optional<std::string> home = environment_variable("HOME");
  if (!data && !home) return error("HOME is not set, so the memory of fixes has no place: give --memory FILE");
  const std::string folder = (data ? *data : *home + "/.local/share") + "/onpar";
  std::error_code failure;
  std::filesystem::create_directories(folder, failure);
  if (failure) return error("cannot make {} ({}): give --memory FILE", folder, failure.message());
  return folder + "/fixes.db";
}

Result<TuningHistory> TuningHistory::open(const std::string& path) {
  Database database = ONPAR_TRY(about(path, Database::open_writable(path)));
  ONPAR_TRY(about(unusable(path), database.in_transaction([&] { return prepare(database); })));
  return TuningHistory(path, std::move(database));
}

Result<int64_t> TuningHistory::add(std::span<const Attempt> attempts) {
  int64_t added = 0;
  ONPAR_TRY(about(unusable(path_), database_.in_transaction([&]() -> Result<void> {
    for (const Attempt& attempt : attempts) {
      const AttemptRow row = row_of(attempt);
      ONPAR_TRY(database_.query("INSERT OR IGNORE INTO attempts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", {},
                                {row.id, row.setting, row.value, row.chip, row.driver, row.library, row.symptoms,
                                 row.outcome, fmt::format("{:.4f}", attempt.speedup)}));
      added += ONPAR_TRY(database_.integer("SELECT changes()"));
      if (row.predicted) {
        ONPAR_TRY(database_.query("INSERT OR IGNORE INTO predictions VALUES (?, ?)", {},
                                  {row.id, fmt::format("{:.4f}", *row.predicted)}));
      }
    }
    return {};
  })));
  return added;
}

Result<std::vector<Attempt>> TuningHistory::all() const {
  std::vector<Attempt> attempts;
  const auto keep = [&](const Database::Row& row) {
    const auto at = [&](int column) { return std::string(row.text(column)); };
    attempts.push_back(
        attempt_of({at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7), at(8), parse_number(at(9))}));
  };
  ONPAR_TRY(
      about(unusable(path_),
            database_.query("SELECT * FROM attempts LEFT JOIN predictions USING (id) ORDER BY attempts.rowid", keep)));
  return attempts;
}

std::vector<Attempt> attempts_of(const Search& search, const TrialContext& trial_context, std::string_view search_id) {
  std::vector<Attempt> attempts;
  for (const Decision& decision : search.decisions) {
    constexpr std::array unproven{ChangeOutcome::untried, ChangeOutcome::undecided, ChangeOutcome::ruled_out};
    if (std::ranges::count(unproven, decision.outcome) > 0) continue;
    attempts.push_back({fmt::format("{}/{}", search_id, decision.change.text()), decision.change, trial_context,
                        std::string(name_of(decision.outcome)),
                        decision.gain ? decision.gain->ratio() : decision.screened.value_or(0), decision.predicted});
  }
  return attempts;
}

void order_by_promise(std::vector<Change>& changes, std::span<const Attempt> attempts, const TrialContext& here) {
  struct Record {
    double helped = 0;
    double failed = 0;
  };
  std::map<std::string, Record> records;
  for (const Attempt& attempt : attempts) {
    Record& record = records[attempt.change.text()];
    const bool has_helped =
        attempt.outcome == name_of(ChangeOutcome::kept) || attempt.outcome == name_of(ChangeOutcome::not_allowed);
    (has_helped ? record.helped : record.failed) += likeness(attempt.trial_context, here);
  }
  // Most fixes do nothing for most jobs, so one proof puts a change ahead of all that have none.
  std::ranges::stable_sort(changes, std::greater(), [&](const Change& change) {
    const Record& record = records[change.text()];
    return record.helped > 0 ? record.helped / (1 + record.helped + record.failed) : -record.failed;
  });
}

std::string export_text(std::span<const Attempt> attempts) {
  Export all;
  std::ranges::transform(attempts, std::back_inserter(all.attempts), row_of);
  return stored_text(all);
}

Result<std::vector<Attempt>> read_export(const std::string& path) {
  const Export all = ONPAR_TRY(decode_stored<Export>(ONPAR_TRY(read_text_of_format(path, Export::format))));
  std::vector<Attempt> attempts;
  for (const AttemptRow& row : all.attempts) {
    const Attempt& attempt = attempts.emplace_back(attempt_of(row));
    if (attempt.id.empty() || attempt.change.name.empty() || attempt.outcome.empty())
      return error("{}: attempt {} lacks its id, setting or outcome", path, attempts.size());
  }
  return attempts;
}

}  // namespace onpar::tune
