#include "bench/crew.h"

#include "base/text.h"

namespace onpar::bench {
namespace {

std::string last_words(std::string_view output) {
  const std::string_view text = trim(output);
  const std::string_view line = text.substr(text.rfind('\n') + 1);
  return line.empty() || contains(line, "NCCL INFO") ? "" : fmt::format(", after printing '{}'", shortened(line, 200));
}

}  // namespace

Result<std::unique_ptr<LocalCrew>> LocalCrew::start(const std::vector<WorkerLaunch>& launches) {
  auto crew = std::make_unique<LocalCrew>();
  for (const WorkerLaunch& launch : launches) crew->workers_.push_back(ONPAR_TRY(WorkerProcess::start(launch)));
  crew->is_gone_.resize(launches.size());
  return crew;
}

// All are told first, so that they free their GPUs side by side.
LocalCrew::~LocalCrew() {
  for (const std::unique_ptr<WorkerProcess>& worker : workers_) worker->kill();
}

std::vector<Envelope> LocalCrew::receive() {
  WorkerProcess::wait_for_any(workers_, std::chrono::milliseconds(10));
  std::vector<Envelope> arrived;
  for (int member = 0; member < size(); ++member) {
    WorkerProcess& worker = *workers_[member];
    // Asked first, so that nothing that it said before it ended is missed.
    const std::optional<std::string> ending = worker.ending();
    const std::string& output = worker.output();
    while (const std::optional<std::string> line = worker.channel().receive()) {
      if (Result<Envelope> envelope = decode_envelope(*line)) arrived.push_back({member, std::move(envelope->message)});
    }
    if (ending && !is_gone_[member]) {
      is_gone_[member] = true;
      arrived.push_back({member, Gone{"it ended with " + *ending + last_words(output)}});
    }
  }
  return arrived;
}

void LocalCrew::send(const Envelope& envelope) { workers_[envelope.member]->channel().send(encode(envelope)); }

std::string LocalCrew::output() {
  std::string all;
  for (const std::unique_ptr<WorkerProcess>& worker : workers_) all += worker->output();
  return all;
}

}  // namespace onpar::bench
