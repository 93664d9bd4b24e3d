#pragma once

#include <memory>
#include <optional>

#include "tune/job/ladder.h"
#include "tune/job/trials.h"

namespace onpar::tune {

/// Answers the ladder from one running job, which it starts again only when it has ended or a change needs that.
class Screen {
 public:
  /// Run N lives in FOLDER/trials/screen-N, from `first_number`.
  Screen(Trials& trials, size_t first_number) : trials_(trials), number_(first_number) {}
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen() { std::ignore = close(); }

  Result<Screening> ask(Question question, const Settings& settings);
  Result<TrialExit> close();

 private:
  Result<bool> reach(const Settings& settings);
  std::optional<Screening> timed(Question question, const Settings& settings);
  std::optional<Screening> diagnosed();

  Trials& trials_;
  size_t number_;
  std::optional<Trials::Running> running_;
  Settings at_start_;  // What the process was started with, and cannot switch.
  Settings switched_;
  bool has_no_profile_ = false;
};

}  // namespace onpar::tune
