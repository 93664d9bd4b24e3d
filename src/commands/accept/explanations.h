#pragma once

#include <vector>

#include "result/finding.h"

namespace onpar::accept {

inline constexpr Explanation node_lost{
    "accept.node-lost", "A node hung, died, returned rubbish or could not be reached.",
    "The node is left out of the rest of the run, and cannot pass. It fails if its task had started and at most half "
    "of the nodes were lost. Otherwise the launcher or the spec is the likelier cause, and it is unknown.",
    "Read the job's launcher.log among the raw files, repair the node, and run again with --resume."};

inline constexpr Explanation not_run{
    "accept.not-run", "A test that the spec asks for has no result.",
    "The run was interrupted, the trial on one node failed, the launcher ended a job, or onpar on the node could not "
    "do as it was asked. What the launcher said is on the terminal and among the raw files, since it may hold secrets.",
    "Remove the cause, and run again with --resume."};

inline constexpr Explanation repeated{
    "accept.repeated", "A result is from a second try.",
    "An earlier run of this pack saw a node hang or die, or had a failure that this run has not: the test was "
    "repeated, its bar was lowered, or the spec now leaves it out. Or a node's results were set aside with --again. "
    "The journal in the pack has every attempt and every failure.",
    "Ask what was changed between the two. A node that heals by itself will fail again."};

inline constexpr Explanation resumed{
    "accept.resumed", "Part of the result was measured by an earlier run.",
    "--resume keeps each job whose settings, and the files that they name, are unchanged. It cannot see other changes: "
    "a file that a script reads, an image pushed under the same tag, a driver or a repair. accept.earlier lists the "
    "parts that were kept, and when each was measured.",
    "If anything has changed since then, repeat those parts with --again NODES, or start a new pack."};

inline constexpr Explanation no_target{
    "accept.no-target", "A stage measured figures that nothing was asked of.",
    "A figure with no target, reference, published range or fleet to meet could be anything, so it is no ground for "
    "accepting a cluster. The stage is unknown until one of its figures has one.",
    "Set a target or a reference in the spec, and run again with --resume."};

inline constexpr Explanation evidence_left_out{
    "accept.left-out", "Some of a stage's evidence was not judged.",
    "A file did not come back from its node, or could not be read. It may show a fault that the rest does not.",
    "Remove the cause that the finding gives, and run again with --resume --again NODES."};

inline constexpr Explanation required_check{
    "accept.required", "Every check that the spec requires ran on every node.",
    "By default these are Xids, ECC, links and ports. One that stays unknown forbids a pass, and so does a check of "
    "GPUs on a node that shows none. The kernel log usually needs root.",
    "Ask the provider for a snapshot taken as root, and give it with --resume --provided FILE."};

inline constexpr Explanation container_differs{
    "accept.container-differs", "The job's container does not see what its host has.",
    "Each node's snapshot from inside the image is compared with the one from outside: devices, CPUs, limits, the "
    "topology file and the host's variables. Libraries are expected to differ.",
    "Mount or pass on what is missing, in the spec and in the site's defaults for containers."};

inline constexpr Explanation outlier{
    "accept.outlier", "A figure of one node is below the same figure of the fleet.",
    "The fleet is the median of at least three nodes of one platform. The figure's whole interval must be under the "
    "share that bench allows between the GPUs of one node. Figures of the host and of storage only warn.",
    "Look at the node's audit for a cause. If there is none, ask for the part to be replaced."};

inline constexpr Explanation transport_seen{
    "accept.transport", "NCCL's log on every node names the transport that the fabric's tests used.",
    "A figure alone does not say which path it took. Each task reads its own node's log. On a rack with NVLink between "
    "nodes, the tests of the NICs count only if the log shows that NVLink was not used.",
    "Let NCCL's log reach standard output: no wrapper or nccl.conf may set NCCL_DEBUG_FILE."};

inline constexpr Explanation storage_target{
    "accept.storage", "Each node reads and writes as fast as the spec asks.",
    "All nodes run bench's storage test at the same time, so each gets its share of the file system. A figure fails if "
    "even its fastest round is under the target, and is unknown if only its rate over the whole is.",
    "Check the client's mount options and network, and the striping of the folder."};

inline constexpr Explanation restore_drill{
    "accept.restore", "A checkpoint that one node wrote comes back whole on another, in time.",
    "One node writes eight synced shards, and another reads and checks every byte. On a cluster of one node, it reads "
    "them itself, after asking the kernel to drop them from its cache.",
    "Put checkpoints on storage that every node mounts, and that is fast enough to restart from."};

inline constexpr Explanation workload_bar{
    "accept.workload", "A workload reaches its bar against its reference.",
    "It runs under onpar record, and is judged by onpar diagnose. Every workload must pass: a fast one does not make "
    "up for a slow one. One that hangs or crashes fails, and one that the scheduler or a user ended is unknown. One "
    "with no reference is unknown too, and its result can be the reference of another cluster.",
    "Follow the findings of its diagnosis, which the pack has under evidence/workloads."};

inline constexpr Explanation recipe_speed{
    "recipe.speed", "A built-in recipe reaches the bar on every node.",
    "Each node is held against the spec's reference, the figure that ships for its chip and PyTorch, and the median of "
    "three or more like nodes. It fails only if every fifth of its steps misses the bar, and by 15 points more where "
    "the host sets the pace. A shipped figure whose healthy hosts differ by more than the bar allows can only warn.",
    "Fix the cause that it names, and run again with --resume --again NODE. The node's audit may show the setting."};

inline constexpr Explanation recipe_scaling{
    "recipe.scaling", "The whole cluster trains as fast as its single nodes predict.",
    "The prediction is the slowest node of each step, and an all-reduce of the gradients at the speed that the fabric "
    "stage measured. Without that speed it can only warn.",
    "See that PyTorch's NCCL finds the network plugin, and that nothing else runs on the nodes."};

inline constexpr Explanation equal_losses{
    "recipe.losses", "Equal seeds give equal losses and weights on every GPU.",
    "The recipes use only deterministic kernels, so one chip and PyTorch repeat them bit for bit. A GPU that differs "
    "from the majority has computed a wrong number without any error: silent data corruption.",
    "Take the GPU out of service, and have it replaced if a second run differs too."};

inline constexpr Explanation service_targets{
    "accept.service", "The service meets its targets under load.",
    "onpar load runs on the machine that runs the test, against the address in the spec.",
    "Follow the findings of the load test, which the pack has under evidence/service."};

inline std::vector<Explanation> explanations() {
  return {node_lost,      not_run,           repeated,       resumed,        no_target,      evidence_left_out,
          required_check, container_differs, outlier,        transport_seen, storage_target, restore_drill,
          workload_bar,   recipe_speed,      recipe_scaling, equal_losses,   service_targets};
}

}  // namespace onpar::accept
