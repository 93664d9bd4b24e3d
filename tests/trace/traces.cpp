#include "traces.h"

#include "support/results.h"

namespace onpar::test {

trace::Trace imported(const std::string& text, size_t batch_bytes, size_t threads) {
  MemorySource source(text);
  return value_of(trace::import_kineto(source, {.threads = threads}, batch_bytes)).value();
}

trace::Rank rank_of(const KinetoText& trace, std::optional<StepWindow> window) {
  return trace::analyse_ranks(imported(trace.text()), "trace.json", window).at(0);
}

std::vector<trace::Job> jobs_of(const std::vector<KinetoText>& traces) {
  std::vector<trace::Rank> ranks;
  for (const KinetoText& trace : traces) {
    ranks.push_back(rank_of(trace));
    ranks.back().source = fmt::format("{}.json", ranks.size());
  }
  return trace::combine_ranks(std::move(ranks));
}

}  // namespace onpar::test
