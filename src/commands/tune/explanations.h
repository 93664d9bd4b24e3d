#pragma once

#include <string>
#include <vector>

#include "result/finding.h"

namespace onpar::tune {

namespace ids {
inline constexpr Explanation kept{
    "tune.kept", "A change made it faster",
    "It was chosen on some runs, and was then faster beyond the noise on fresh ones that alternated with runs "
    "without it.",
    "Use the files that the tuner wrote."};
inline constexpr Explanation rejected{
    "tune.rejected", "A change crashed, hung, had no effect or changed the output",
    "One such trial rules a change out, however fast it was. The search goes on with the next.",
    "Nothing needs doing. The trial's output is in the tuner's folder."};
inline constexpr Explanation needs_tolerance{
    "tune.needs-tolerance", "A faster change differs only by rounding",
    "Another algorithm or thread count sums in another order. A difference of up to a thousandth counts as "
    "rounding. In a server, it changes some of the greedy answers.",
    "If that is acceptable, tune again with --tolerance, or for a server with a quality gate."};
inline constexpr Explanation not_allowed{
    "tune.not-allowed", "A higher tier is faster",
    "Only changes that keep the bits are kept by default. The others were measured too: rounding sums in another "
    "order, precision uses narrower types, and sampling draws other random numbers.",
    "If the difference in the losses is acceptable, run the same command with --allow and the tier."};
inline constexpr Explanation output_unchecked{
    "tune.output-unchecked", "Nothing showed that the output stayed the same",
    "A change can make a job faster by making it do less. Only its losses or an output file can rule that out.",
    "Give --same-output FILE, or log the loss."};
inline constexpr Explanation output_varies{
    "tune.output-varies", "The job's output differs between identical runs",
    "A change is judged against that spread. Past 2.5%, or if more than numbers differ, its effect cannot be told from "
    "the job's own variation.",
    "Seed the job and make it deterministic, or name a --same-output file that holds no times or dates."};
inline constexpr Explanation job_resumes{
    "tune.job-resumes", "The job goes on from a checkpoint when it is repeated",
    "Each trial would then do other work, and move a real run's checkpoints on. It can happen only where the write "
    "guard does not reach, and the search stops at the first sign.",
    "Point the job's checkpoints at {TRIAL_DIR}, which is new for each trial."};
inline constexpr Explanation unguarded{
    "tune.unguarded", "Trials could write to real files",
    "The write guard does not reach other nodes, containers or remote storage. The search went ahead because the "
    "command has {TRIAL_DIR}, or --allow-writes was given.",
    "Before the real run, make sure that no trial left a checkpoint where it would resume from."};
inline constexpr Explanation resumed{
    "tune.resumed", "Part of the result is from an earlier call",
    "A search starts anew if a script or config that its command names has changed. It cannot tell if a file that "
    "those source or import has, or the data, or the machine.",
    "If any of them has changed since, tune again with a new -o."};
inline constexpr Explanation baseline_failed{
    "tune.baseline-failed", "The baseline could not be measured", "There is nothing to compare a change with.",
    "Read the output that the finding names. A long job needs --steps, or a longer --trial-timeout."};
inline constexpr Explanation unfinished{
    "tune.unfinished", "The search ended before it had decided everything",
    "What it kept by then was confirmed in full. The rest is not known to be useless.",
    "Run the same command again: the search of a job or server goes on where it stopped."};
inline constexpr Explanation maybe_slower{
    "tune.maybe-slower", "A tuning was dropped because a size may be slower with it",
    "After 24 runs a side, a loss of 5% at that size could be neither shown nor ruled out, and no rule shielded it. "
    "What is written is free of that doubt, and may gain less.",
    "If the job does not use that size, tune again with --sizes-from. Otherwise, tune again with nothing else on "
    "the nodes or the fabric."};
inline constexpr Explanation wrong_data{
    "tune.wrong-data", "A collective gave wrong numbers",
    "The data is checked in every measurement, with values that add up exactly in any order. No tuning is written.",
    "Run `onpar bench nccl` on these nodes, and take them out of service if it fails too."};
inline constexpr Explanation plugin_differs{
    "tune.plugin-differs", "Not every rank would load the same tuning",
    "Ranks that choose different algorithms for one collective hang the job.",
    "Copy the whole folder to the same path on every node, and check again. If NCCL or the ranks have changed, tune "
    "into a new folder."};
inline constexpr Explanation made_elsewhere{
    "tune.made-elsewhere", "A tuning was made under another NCCL, driver or chip",
    "Every rank would load it, but what helped there may do nothing here, or harm.",
    "Tune into a new folder, and compare the two with `onpar diff`."};
inline constexpr Explanation answers_vary{
    "tune.answers-vary", "The server's answers differ between identical runs",
    "They are compared at temperature 0, one request at a time. A change's effect on them cannot then be told from the "
    "server's own variation, so nothing is kept.",
    "Say what share must be equal, as --slo 'quality>=80%', or give --prompts with expected answers and --allow "
    "rounding."};
}  // namespace ids

inline std::vector<Explanation> explanations() {
  return {ids::kept,         ids::rejected,   ids::needs_tolerance, ids::output_unchecked, ids::output_varies,
          ids::job_resumes,  ids::unguarded,  ids::resumed,         ids::baseline_failed,  ids::unfinished,
          ids::maybe_slower, ids::wrong_data, ids::plugin_differs,  ids::made_elsewhere,   ids::answers_vary,
          ids::not_allowed};
}

/// With the explanation's fix, unless one is given.
inline Finding finding(const Explanation& explanation, Status status, std::string subject, std::string summary,
                       std::string fix = {}) {
  Finding made = make_finding(explanation, status, std::move(summary));
  made.subject = std::move(subject);
  if (!fix.empty()) made.fix = std::move(fix);
  return made;
}

}  // namespace onpar::tune
