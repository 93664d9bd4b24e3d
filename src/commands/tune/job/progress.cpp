#include "tune/job/progress.h"

#include "base/text.h"
#include "system/files.h"
#include "tune/job/catalogue.h"
#include "tune/stored.h"

namespace onpar::tune {

Result<std::optional<Progress>> load_progress(const std::string& folder) {
  const std::string path = folder + "/search.json";
  if (!is_regular_file(path)) return std::nullopt;
  Progress progress = ONPAR_TRY(read_stored<Progress>(path));
  for (const Observation& seen : progress.observations) {
    if (seen.cost <= 0 && seen.ending <= Ending::rounded)
      return error("{}: a trial in it is damaged. Remove the file to start anew", path);
  }
  for (const Change& change : progress.screened_changes.value_or(std::vector<Change>())) {
    if (job_change(change) == nullptr)
      return error("{}: {} is no change of this onpar. Remove the file to start anew", path,
                   shortened(change.text(), 60));
  }
  return progress;
}

Result<void> save_progress(const std::string& folder, const Progress& progress) {
  return write_file(folder + "/search.json", stored_text(progress));
}

}  // namespace onpar::tune
