#pragma once

#include <string>
#include <vector>

#include "trace/causes/findings.h"

// The words for each cause: what happened in this run, where to see it, and what to do about it.
namespace onpar::trace {

struct Subject {
  const Ledger& run;
  const Ledger* reference;
  const CauseRules& rules;
  double cost_ms;
};

struct Account {
  std::string summary;
  std::vector<Evidence> evidence;
  std::string fix;  ///< Empty if the cause's general fix is the best one.
};

Account account_of_kernels(const Subject& subject);
Account account_of_comm(const Subject& subject);
Account account_of_bubble(const Subject& subject);
Account account_of_uneven_ranks(const Subject& subject);
Account account_of_transfer(const Subject& subject);
Account account_of_pageable_copy(const Subject& subject);
Account account_of_input(const Subject& subject);
Account account_of_launches(const Subject& subject);
Account account_of_syncs(const Subject& subject);
Account account_of_stalls(const Subject& subject);

/// An item beside the reference's of the same name. One that a side lacks has zeros there.
struct Change {
  Item now;
  Item before;

  [[nodiscard]] double ms() const { return now.ms - before.ms; }
};

/// Those that grew most come first.
std::vector<Change> changes_in(Cause cause, const Subject& subject);

}  // namespace onpar::trace
