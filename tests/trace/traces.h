#pragma once

#include <string>
#include <vector>

#include "support/kineto_text.h"
#include "trace/import/kineto.h"
#include "trace/job.h"

namespace onpar::test {

trace::Trace imported(const std::string& text, size_t batch_bytes = trace::kineto_batch_bytes, size_t threads = 1);
trace::Rank rank_of(const KinetoText& trace, std::optional<StepWindow> window = std::nullopt);
std::vector<trace::Job> jobs_of(const std::vector<KinetoText>& traces);

}  // namespace onpar::test
