#pragma once

#include <vector>

#include "result/finding.h"

namespace onpar::diagnose {

inline constexpr Explanation unexplained{
    "step.unexplained", "Part of the gap has no cause that this evidence can show.",
    "It is raised when the run is slower beyond the noise and at least a fifth of the gap is left over: because a side "
    "has no trace, or because queued kernels waited for something outside the trace.",
    "Record a few steps of both runs with `onpar record -o DIR -- JOB` or the PyTorch profiler, and diagnose those."};

inline constexpr Explanation not_like_for_like{
    "job.not-like-for-like", "The run and the reference differ in a way that changes the step time by itself.",
    "The chip, the number of GPUs and the global batch are compared wherever both sides state them. So are the kernels "
    "in a step, and whether only one side ran under a profiler.",
    "Compare with a reference of the same shape, captured in the same way."};

inline constexpr Explanation unseen{
    "trace.incomplete", "The trace lacks something that a cause needs.",
    "A trace may hold no GPU work, no steps, graph replays without their kernels, or ranks whose collectives cannot be "
    "matched. What depends on the missing part is not judged.",
    "Capture again as the finding says."};

inline constexpr Explanation no_steps{
    "job.no-steps", "A log has no steady step that can be timed.",
    "The job may have ended in its warm-up, the log may give neither a time nor a rate, or --steps may lie outside it.",
    "Let the job run longer, or say how its step lines read with --step-pattern."};

inline constexpr Explanation unreadable{"input.unreadable", "A file in a folder is evidence, and could not be read.",
                                        "The rest is still judged, but the verdict cannot be a pass.",
                                        "Replace the file, or move it out of the folder."};

/// A finding with the explanation's id and fix.
Finding finding_of(const Explanation& explanation, Status status, std::string summary);

/// Every finding that diagnose can give, but for a node's checks.
std::vector<Explanation> explanations();

}  // namespace onpar::diagnose
