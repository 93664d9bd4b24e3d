// bin_sum.h in OpenCL C 1.2, with integers alone, so a device that flushes subnormals is still exact. tally.h describes
// a bin's 21 words. Zero the tallies, launch onpar_bin_sum_add with a few work-groups for each compute unit, and then
// onpar_bin_sum_round with a work-item for each bin.
#define SIGN_WORDS 10
#define FLAGS 20
#define WORDS 21
#define LOCAL_BINS 384  // Within the least local memory allowed.
#define INFINITE 0x7F800000u

// OpenCL 1.2 has no pointer that serves both address spaces.
#define DEFINE_ADDING(space)                                                                        \
  void carry_##space(space uint* word, uint amount) {                                               \
    while (amount != 0) amount = atomic_add(word++, amount) > ~amount;                              \
  }                                                                                                 \
  void add_##space(space uint* tally, uint bits) {                                                  \
    if ((bits & INFINITE) == INFINITE) {                                                            \
      atomic_or(tally + FLAGS, bits & 0x7FFFFF ? 3u : 1 + (bits >> 31));                            \
      return;                                                                                       \
    }                                                                                               \
    const uint place = max(bits >> 23 & 255, 1u) - 1;                                               \
    const ulong term = (ulong)((bits & 0x7FFFFFFF) - (place << 23)) << place % 32;                  \
    space uint* word = tally + (bits >> 31) * SIGN_WORDS + place / 32;                              \
    carry_##space(word + 1, (uint)(term >> 32) + (atomic_add(word, (uint)term) > ~(uint)term));     \
  }
DEFINE_ADDING(local)
DEFINE_ADDING(global)

kernel void onpar_bin_sum_add(global const uint* values, global const uint* indices, long count, uint bins,
                              global uint* tallies) {
  local uint nearby[LOCAL_BINS * WORDS];
  const uint local_words = min(bins, (uint)LOCAL_BINS) * WORDS;
  for (uint at = get_local_id(0); at < local_words; at += get_local_size(0)) nearby[at] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (long at = get_global_id(0); at < count; at += get_global_size(0)) {
    const uint bin = indices[at];
    if (bin >= bins) continue;
    if (bin < LOCAL_BINS) {
      add_local(nearby + bin * WORDS, values[at]);
    } else {
      add_global(tallies + bin * WORDS, values[at]);
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (uint at = get_local_id(0); at < local_words; at += get_local_size(0)) {
    if (at % WORDS != FLAGS) {
      carry_global(tallies + at, nearby[at]);
    } else if (nearby[at] != 0) {
      atomic_or(tallies + at, nearby[at]);
    }
  }
}

uint round_magnitude(const uint* words) {
  int top = SIGN_WORDS - 1;
  while (top > 1 && words[top] == 0) --top;
  const ulong head = upsample(words[top], words[top - 1]);
  const int dropped = 40 - (int)clz(head);
  if (dropped <= 0) return words[0];
  const ulong kept = head >> dropped;
  ulong rest = head - (kept << dropped);
  for (int word = 0; word < top - 1; ++word) rest |= words[word] != 0;
  const bool rounds_up = rest + kept % 2 > 1ul << (dropped - 1);
  return min(((ulong)(32 * (top - 1) + dropped) << 23) + kept + rounds_up, (ulong)INFINITE);
}

kernel void onpar_bin_sum_round(global const uint* tallies, uint bins, global uint* sums) {
  const size_t bin = get_global_id(0);
  if (bin >= bins) return;
  global const uint* tally = tallies + bin * WORDS;
  uint surplus[SIGN_WORDS];
  uint deficit[SIGN_WORDS];
  long up = 0;
  long down = 0;
  for (int word = 0; word < SIGN_WORDS; ++word, up >>= 32, down >>= 32) {
    const long step = (long)tally[word] - tally[SIGN_WORDS + word];
    surplus[word] = up += step;
    deficit[word] = down -= step;
  }
  const uint finite = up < 0 ? 0x80000000u | round_magnitude(deficit) : round_magnitude(surplus);
  const uint flags = tally[FLAGS];
  sums[bin] = flags == 0 ? finite : flags == 3 ? 0x7FC00000u : INFINITE | (flags - 1) << 31;
}
