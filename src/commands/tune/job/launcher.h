#pragma once

#include <string>

#include "tune/job/request.h"
#include "tune/search.h"

namespace onpar::tune {

/// The text with each {NAME} of a knob, and {TRIAL_DIR}, replaced.
std::string filled_in(std::string text, const JobRequest& request, const Settings& settings,
                      const std::string& trial_dir);

/// A shell script that runs the job, or any command given to it, with the settings. Every trial is started by such a
/// script, so the one that is handed over is what was measured. Host settings are not part of it.
std::string launcher_text(const JobRequest& request, const Settings& settings, const std::string& folder);

/// Writes what makes changes from inside the job.
Result<void> write_helpers(const std::string& folder);

}  // namespace onpar::tune
