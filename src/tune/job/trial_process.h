#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/result.h"

namespace onpar::tune {

struct TrialLaunch {
  std::vector<std::string> command;  ///< The program's path, then its arguments.
  std::map<std::string, std::string> variables;
  std::string log;  ///< Takes both of its streams.
  double timeout_s = 0;
  double grace_s = 0;                ///< Between asking it to end and killing it.
  std::function<bool()> should_end;  ///< Asked often.
};

struct TrialExit {
  enum class Kind { exited, timed_out, ended_by_us };

  Kind kind = Kind::exited;
  int code = 0;  ///< As a shell gives it.
  double seconds = 0;
};

/// Nothing that the command started outlives the call, even in a session of its own, as torchrun's ranks are: it would
/// hold the GPU and slow the next trial. This process must have no other children.
Result<TrialExit> run_trial_process(const TrialLaunch& launch);

}  // namespace onpar::tune
