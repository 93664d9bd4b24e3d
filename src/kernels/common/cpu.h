// How a CPU port is to run. This header is C.
#pragma once

// NOLINTBEGIN(readability-identifier-naming)
enum onpar_isa { ONPAR_ISA_BEST, ONPAR_ISA_PORTABLE, ONPAR_ISA_AVX2, ONPAR_ISA_AVX512, ONPAR_ISA_NEON };

/// All zeros asks for the best instructions on every CPU that the process may use.
struct onpar_cpu {
  enum onpar_isa isa;
  int threads;
};

enum onpar_status { ONPAR_DONE, ONPAR_BAD_ARGUMENT, ONPAR_NO_SUCH_ISA, ONPAR_NO_MEMORY };
// NOLINTEND(readability-identifier-naming)
