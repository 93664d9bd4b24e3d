#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/steps.h"
#include "certificate/keys.h"
#include "fabric/options.h"
#include "hardware/datasheet.h"
#include "joblog/step_pattern.h"
#include "trace/replay/what_if.h"

namespace onpar::diagnose {

struct Request {
  std::vector<std::string> run;  ///< Files and folders.
  std::vector<std::string> reference;
  std::optional<double> reference_step_ms;
  std::optional<int64_t> reference_batch;  ///< The reference's global batch in samples, in place of what it states.
  std::optional<int64_t> reference_gpus;
  std::optional<int64_t> run_batch;  ///< The same for the run.
  std::optional<int64_t> run_gpus;
  std::optional<int64_t> allocated_gpus;  ///< Stands in if neither `run_gpus` nor the run's files say.
  double bar = 0.95;
  std::optional<StepWindow> window;
  std::optional<joblog::StepPattern> step_pattern;
  std::string run_name, reference_name;  ///< Of the run to read, in a table that holds several.
  std::vector<std::string> communication_patterns;
  std::vector<trace::WhatIf> what_ifs;
  std::optional<int64_t> gpus;
  std::optional<double> price;  ///< Of a GPU-hour.
  std::string currency;
  fabric::Options fabric;
  std::vector<certificate::TrustedKey> trusted_keys;
  std::pair<std::string, std::string> folder_alias;  ///< A folder, and what the result calls it in its files' names.
  std::map<std::string, double> logged_step_ms;      ///< By the name of a trace that does not mark its steps.
  const hardware::Datasheet* chip = nullptr;         ///< The run's, if its files name none.
  bool is_against_published = false;
  std::vector<std::string> own_references;  ///< The site's tables of such figures.
  OrderedMap<std::string> setup;            ///< What the user says of the job, by the members of published::Setup.

  [[nodiscard]] bool has_reference() const { return !reference.empty() || reference_step_ms; }
};

}  // namespace onpar::diagnose
