#pragma once

#include <optional>
#include <string>

#include "diagnose/chains.h"
#include "diagnose/comparison.h"
#include "diagnose/gather.h"
#include "fabric/fabric.h"

namespace onpar::diagnose {

/// All that was concluded from the evidence.
struct Judged {
  std::optional<Comparison> comparison;
  std::optional<fabric::Judgement> fabric;  ///< Its findings have moved into the rest.
  std::vector<Finding> findings;            ///< Sorted.
  std::vector<Chain> chains;
};

struct Answer {
  Verdict verdict = Verdict::unknown;
  std::string summary;
};

/// The verdict on the question that the evidence asks: a job's steps if it has any, else the fabric, else the host.
Answer answer_to(const Request& request, const Sides& sides, const Judged& judged);

}  // namespace onpar::diagnose
