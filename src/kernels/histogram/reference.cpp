#include "histogram.h"

onpar_status onpar_histogram_reference(const uint8_t* bytes, int64_t count, int64_t* counts) {
  if (count < 0) return ONPAR_BAD_ARGUMENT;
  for (int value = 0; value < 256; ++value) counts[value] = 0;
  for (int64_t index = 0; index < count; ++index) ++counts[bytes[index]];
  return ONPAR_DONE;
}
