#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tune/job/tuning.h"

namespace onpar::tune {

/// What FOLDER/search.json holds after each trial, so that the search can go on from there.
struct Progress {
  static constexpr std::string_view format = "onpar.tune-search/1";

  std::string fingerprint;
  std::string id;
  bool is_finished = false;
  std::string symptoms;  ///< Finding ids, with spaces between them.
  std::string chip;      ///< As the recording gave it.
  std::string library;
  std::optional<diagnose::StepParts> before;
  std::vector<Change> changes;  ///< In the order chosen at the start, which the memory might not give again.
  std::vector<Observation> observations;
  std::optional<Tier> allowed;
  std::optional<std::vector<Change>> screened_changes;
  std::optional<std::vector<Screening>> screenings;  ///< Set for a job whose steps can be followed.
  std::optional<std::vector<Trial>> tier_trials;     ///< They come after `observations`.

  ONPAR_FIELDS(fingerprint, id, is_finished | as_key("finished"), symptoms, chip, library, before, changes,
               observations | as_key("trials"), allowed | if_set, screened_changes | if_set, screenings | if_set,
               tier_trials | if_set)
};

/// Nothing if the folder holds no search.
Result<std::optional<Progress>> load_progress(const std::string& folder);
Result<void> save_progress(const std::string& folder, const Progress& progress);

}  // namespace onpar::tune
