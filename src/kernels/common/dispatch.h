// Chooses instructions and shares work among threads, for the CPU ports.
#pragma once

#include <algorithm>
#include <cstdint>
#include <system_error>
#include <thread>
#include <vector>

#include <sched.h>

#include "cpu.h"

#if defined(__x86_64__)
// GCC 12 reports the undefined vectors inside its own AVX-512 intrinsics (GCC bug 105593).
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#include <immintrin.h>
#pragma GCC diagnostic pop
#define ONPAR_AVX2 __attribute__((target("avx2,f16c")))
#define ONPAR_AVX512 __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl")))
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace onpar::kernels {

inline bool can_run(onpar_isa isa) {
#if defined(__x86_64__)
  if (isa == ONPAR_ISA_AVX2) return __builtin_cpu_supports("avx2");  // Every such CPU also has F16C.
  if (isa == ONPAR_ISA_AVX512) {
    return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl");
  }
#elif defined(__aarch64__)
  if (isa == ONPAR_ISA_NEON) return true;
#endif
  return isa == ONPAR_ISA_BEST || isa == ONPAR_ISA_PORTABLE;
}

inline onpar_isa chosen_isa(onpar_isa wanted) {
  if (wanted != ONPAR_ISA_BEST) return wanted;
  for (const onpar_isa isa : {ONPAR_ISA_AVX512, ONPAR_ISA_AVX2, ONPAR_ISA_NEON}) {
    if (can_run(isa)) return isa;
  }
  return ONPAR_ISA_PORTABLE;
}

/// As many as were asked for, but none with less than `least_share` of the items.
inline int64_t thread_count(onpar_cpu cpu, int64_t items, int64_t least_share) {
  int64_t most = cpu.threads;
  if (most <= 0) {
    cpu_set_t allowed;
    most = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  }
  return std::clamp<int64_t>(items / least_share, 1, most);
}

/// Calls `work(share, begin, end)` for each of that many equal shares of the items, at the same time.
template <typename Work>
void share_out(int64_t items, int64_t shares, const Work& work) {
  const int64_t each = (items + shares - 1) / shares;
  const auto run = [&](int64_t share) {
    work(share, std::min(items, share * each), std::min(items, (share + 1) * each));
  };
  std::vector<std::jthread> helpers;
  for (int64_t share = 1; share < shares; ++share) {
    try {
      helpers.emplace_back(run, share);
    } catch (const std::system_error&) {
      run(share);  // Login nodes limit threads.
    }
  }
  run(0);
}

}  // namespace onpar::kernels
