// histogram.h in OpenCL C 1.2, with 32-bit atomics alone. Zero the counts, then launch a few work-groups for each
// compute unit, and at least one for each 2^31 bytes.
#define COPIES 16  // Of the bins, so that neighbours seldom meet. They fill half of the least local memory allowed.

kernel void onpar_histogram(global const uchar* bytes, long count, global uint* count_halves) {
  local uint bins[256 * COPIES];
  const int item = get_local_id(0);
  const int items = get_local_size(0);
  for (int at = item; at < 256 * COPIES; at += items) bins[at] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);

  local uint* column = bins + item % COPIES;
  for (long run = get_global_id(0); run < count / 16; run += get_global_size(0)) {
    const uint4 loaded = as_uint4(vload16(run, bytes));
    const uint words[] = {loaded.x, loaded.y, loaded.z, loaded.w};
    for (int at = 0; at < 16; ++at) atomic_inc(column + COPIES * (words[at / 4] >> at % 4 * 8 & 255));
  }
  for (long at = count / 16 * 16 + get_global_id(0); at < count; at += get_global_size(0)) {
    atomic_inc(column + COPIES * bytes[at]);
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  for (int value = item; value < 256; value += items) {
    uint total = 0;
    for (int copy = 0; copy < COPIES; ++copy) total += bins[COPIES * value + copy];
    if (atomic_add(count_halves + 2 * value, total) > ~total) atomic_inc(count_halves + 2 * value + 1);
  }
}
