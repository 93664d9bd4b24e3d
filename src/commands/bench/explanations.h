#pragma once

#include <array>

#include "result/finding.h"

namespace onpar::bench::explained {

inline constexpr Explanation wrong_data{
    "bench.wrong-data", "A test got wrong data back",
    "Every test checks what its timed work left behind. gpu.burn also compares each GEMM bit for bit with the "
    "first, "
    "and the first with those of like GPUs. A job on this hardware can train on bad numbers with no error at all, so "
    "the figure is withheld, however fast it was.",
    "Drain the node. Run the test again to see whether it follows one device, check `onpar audit` for ECC and Xid "
    "errors, and have the part replaced."};
inline constexpr Explanation device_error{
    "bench.device-error", "The driver or NCCL reported a failure",
    "An uncorrectable ECC or NVLink error, a fault inside a kernel, or a collective that could not be set up or "
    "completed. A real job would have ended at the same place.",
    "Look for Xid errors with `onpar audit`. For NCCL, run again with NCCL_DEBUG=WARN."};
inline constexpr Explanation hang{
    "bench.hang", "A test stopped answering",
    "Each test runs in a child process, which is ended when it has been silent for --timeout. The other GPUs go on; "
    "ranks end together, and those that got least far are named.",
    "Look for Xid errors with `onpar audit`, and reset or drain the GPU. If it is only slow, raise --timeout."};
inline constexpr Explanation crash{
    "bench.crash", "A test's process died",
    "It ended with a signal or an exit code in the middle of its work. Signal 9 is usually the kernel's killer for "
    "lack of memory, or a scheduler's limit.",
    "Check dmesg and the job's memory limit, and run the test again alone."};
inline constexpr Explanation slow_gpu{
    "bench.slow-gpu", "One GPU is slower than the others of its node",
    "Each GPU is held against the median of the others of its model. Synchronous training runs at the pace of the "
    "slowest. Memory fails under 90%, GEMMs under 85% and pinned transfers under 70%, if the whole interval is "
    "that low.",
    "Run `onpar audit` for that GPU's clocks, power limit, temperature and PCIe link. If they are in order, have it "
    "replaced."};
inline constexpr Explanation slow_link{
    "bench.slow-link", "Some pairs of GPUs are slower than the rest",
    "On an NVLink board every pair should give the same bandwidth. If one GPU is in all the slow pairs, it is named.",
    "Check the links with `nvidia-smi nvlink -s` and `onpar audit`, and that the fabric manager runs."};
inline constexpr Explanation slow_numa_node{
    "bench.slow-numa-node", "One NUMA node's memory is slower than the others'",
    "Nodes with as many cores should read their own memory equally fast. It warns under 80%.",
    "Look for a missing or slowed DIMM with `dmidecode -t memory`, and for other work on those cores."};
inline constexpr Explanation low{
    "bench.low", "A figure is under what this hardware should give",
    "It is held against the lowest figure known from healthy machines of the chip. Where none is known, it only "
    "warns, "
    "and only far under the data sheet.",
    "Run `onpar audit` for clocks, power limits and PCIe links. A healthy node's result, given with --reference, "
    "shows whether the platform is built that way."};
inline constexpr Explanation below_reference{
    "bench.below-reference", "A figure is under the reference's",
    "It fails under the bar, less what that kind of figure moves between healthy runs, if the two intervals are "
    "apart. Storage fails if it is under the bar even without its slowest round. With other sizes or cores, a slow "
    "figure leaves the verdict unknown.",
    "Compare the two nodes' settings with `onpar audit --reference`."};
inline constexpr Explanation above_ceiling{
    "bench.above-ceiling", "A figure is above what the hardware can give",
    "That is an error of measurement, or the chip is not the one that its name says, so it is never a pass.",
    "Run it again. If it stays, please report it with the result document."};
inline constexpr Explanation throttled{
    "bench.throttled", "A GPU was slowed by heat or by its power supply",
    "The driver's reasons are read beside every sample. One that shows in a tenth of a figure's samples counts. The "
    "power cap does not: a healthy GPU reaches it under load.",
    "Check the airflow or coolant, the GPU's heat sink, and the power supplies and their cables."};
inline constexpr Explanation noisy_host{
    "bench.noisy-host", "Other work takes time from a pinned thread",
    "A thread that only reads the clock lost over 5% of its time. A rank that is interrupted holds up all the others.",
    "Stop other work on the node or keep it off the ranks' cores, and check for CPU quotas and stolen time."};
inline constexpr Explanation gpu_in_use{
    "bench.gpu-in-use", "A GPU is in use",
    "Measuring it would slow the other job and give low figures, so it is left alone unless --force is given.",
    "Wait until it is idle, choose others with --devices, or give --force."};
inline constexpr Explanation unavailable{
    "bench.unavailable", "A test could not run",
    "It lacks a GPU, a driver, a library or room. A test that did not run is never a pass.",
    "Supply what it lacks, or name only the tests that apply."};
inline constexpr Explanation not_reached{
    "bench.not-reached", "A test was not finished because of another failure",
    "A GPU that has hung or failed takes no further part, and ranks cannot go on without each other.",
    "Put the other finding right, and run it again."};
inline constexpr Explanation interrupted{"bench.interrupted", "The run was interrupted",
                                         "The figures so far are kept, and the rest are unknown.",
                                         "Run the remaining tests."};
inline constexpr Explanation reduced{
    "bench.reduced", "Buffers had to shrink",
    "With little free memory the tests still run and check their data, but caches and launch costs colour the "
    "figures, "
    "so they are not judged.",
    "Free the memory, and run it again."};
inline constexpr Explanation no_sensors{
    "bench.no-sensors", "NVML cannot be read",
    "Without it, a GPU that is in use cannot be told from an idle one, and samples have no clocks or power.",
    "Make libnvidia-ml.so.1 available (in a container, the `utility` capability), or name it with --nvml-library."};

inline constexpr std::array all{wrong_data,  device_error,   hang,       crash,           slow_gpu,
                                slow_link,   slow_numa_node, low,        below_reference, above_ceiling,
                                throttled,   noisy_host,     gpu_in_use, unavailable,     not_reached,
                                interrupted, reduced,        no_sensors};

}  // namespace onpar::bench::explained
