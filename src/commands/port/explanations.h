#pragma once

#include <vector>

#include "result/finding.h"

namespace onpar::port::explained {

inline constexpr Explanation not_carried{
    "port.not-carried", "Some of the CUDA source has no counterpart in HIP",
    "Inline PTX, tensor-core instructions and CUDA's libraries are listed with their lines, and left as they are.",
    "Rewrite those lines in the port, and check it with --port FILE. If the original cannot be emulated, give a build "
    "of it with --against."};
inline constexpr Explanation does_not_compile{
    "port.compile", "The port does not compile",
    "It is compiled for the target and for the emulator with onpar's own headers, which hold the common part of HIP.",
    "Edit the port, and check it with --port FILE. If it includes a framework's headers, such as PyTorch's, first "
    "move the kernel to a file without them."};
inline constexpr Explanation no_original{
    "port.original", "The original could not be run",
    "The CUDA source runs on the emulator with 32 lanes. It must compile there, and be a sound kernel.",
    "Fix the source or the description's launch, or give a build of the original with --against."};
inline constexpr Explanation warp_size{
    "port.warp-size", "The kernel counts on a warp of 32 lanes",
    "With its calls only renamed it is wrong on 64 lanes: by a hard-coded 32, a 32-bit ballot mask, or a sum in "
    "another order. In the port each half of a wavefront acts as a warp, which keeps the bits.",
    "Keep warp32.h beside the port. If the sums only change their order, --ulps lets the port use whole wavefronts."};
inline constexpr Explanation race{
    "port.race", "Two threads touch the same shared memory with no barrier between them",
    "Such a kernel can be right on one GPU by luck of timing. A barrier is added where one removes the race.",
    "Add a __syncthreads() that every thread of the block reaches between the two lines, in the CUDA source too."};
inline constexpr Explanation spills{"port.spills", "A kernel spills registers on the target",
                                    "Without __launch_bounds__, HIP allows for blocks of 1,024 threads.",
                                    "Give the kernel __launch_bounds__, or keep fewer values in each thread."};

inline std::vector<Explanation> all() { return {not_carried, does_not_compile, no_original, warp_size, race, spills}; }

}  // namespace onpar::port::explained
