#pragma once

#include <optional>
#include <span>
#include <string_view>

// What can cause what. Each list holds finding ids, separated by spaces, the likeliest first.
namespace onpar::diagnose {

/// A link holds only where the evidence shows a symptom and a signal. A setting is then named if it is there too.
struct Link {
  std::string_view symptoms;
  std::string_view signals;
  std::string_view settings;
  std::string_view if_no_setting;  ///< The next evidence to gather. Empty if the signal is its own cause.
};

std::span<const Link> links();

/// What follows `onpar tune job` to test a setting or a signal, or to test a symptom's own fix.
/// Nothing if only a reboot, a repair or another allocation can.
std::optional<std::string_view> trial_of(std::string_view id);

/// What to gather for a symptom that no link explains. Empty if the symptom's own fix is the answer.
std::string_view next_evidence_for(std::string_view symptom);

}  // namespace onpar::diagnose
