// onpar prove --kit . && cc -O2 -shared -fPIC -I. histogram.c -o histogram.so
// onpar prove histogram --candidate histogram.so
#include "onpar_candidate.h"

int onpar_run(const struct onpar_call* call) {
  const uint8_t* bytes = call->tensors[0].data;
  int64_t* counts = call->tensors[1].data;
  memset(counts, 0, 256 * sizeof *counts);
  for (int64_t at = 0; at < call->tensors[0].elements; ++at) ++counts[bytes[at]];
  return 0;
}

const char* onpar_describe(void) { return "cc " __VERSION__; }
