#pragma once

#include <string>

#include "base/result.h"

// Each is written with a sitecustomize.py, which starts it in a job that has the folder on its PYTHONPATH.
namespace onpar::record {

/// The module that observes a job's steps, if ONPAR_JOB_SOCKET is set.
Result<void> write_job_module(const std::string& folder);

/// The module that makes the tuner's changes.
Result<void> write_changes_module(const std::string& folder);

}  // namespace onpar::record
