// A float's mantissa, shifted by the low four bits of its exponent, is an integer below 2^39. So 16 partial sums a bin,
// chosen by the other four bits, stay exact for 2^24 additions.
#include <array>
#include <new>

#include "../common/dispatch.h"
#include "tally.h"

namespace onpar::kernels::bin_sum {
namespace {

constexpr int run_length = 128;
constexpr int64_t runs_a_pass = (int64_t{1} << 24) / run_length;
constexpr int partials_a_bin = 16;

using Tally = std::array<uint32_t, tally_words>;

void add_at(uint32_t* word, uint64_t amount) {
  for (; amount != 0; ++word) {
    const uint64_t sum = *word + (amount & 0xFFFFFFFF);
    *word = static_cast<uint32_t>(sum);
    amount = (amount >> 32) + (sum >> 32);
  }
}

/// What one thread has summed.
struct Share {
  explicit Share(int32_t count)
      : bins(count), stride(bins + 1), partials(size_t{partials_a_bin} * stride), tallies(bins) {}

  /// Such a value has also been added as if it were finite, but the flags outrank the sum.
  void flag_non_finite(const float* values, const int32_t* indices) {
    for (int at = 0; at < run_length; ++at) {
      const uint32_t bits = bits_of(values[at]);
      const auto bin = static_cast<uint32_t>(indices[at]);
      if ((bits & infinity) == infinity && bin < bins) tallies[bin][flags_word] |= flags_of(bits);
    }
  }

  void settle() {
    for (int64_t part = 0; part < partials_a_bin; ++part) {
      for (uint32_t bin = 0; bin < bins; ++bin) {
        const int64_t partial = partials[part * stride + bin];
        if (partial == 0) continue;
        const uint64_t size = std::abs(partial);
        uint32_t* word = tallies[bin].data() + (partial < 0 ? words_a_sign : 0) + part / 2;
        add_at(word, (size & 0xFFFFFFFF) << (part % 2 * 16));
        add_at(word + 1, size >> 32 << (part % 2 * 16));
      }
    }
    std::ranges::fill(partials, 0);
  }

  uint32_t bins;
  uint32_t stride;  ///< One more than the bins: the last takes the values that are skipped.
  std::vector<int64_t> partials;
  std::vector<Tally> tallies;
};

/// On Arm these are NEON's vectors.
namespace portable {
#define ONPAR_TARGET
constexpr int lanes = 4;
#include "vector_loop.inc"
}  // namespace portable

#if defined(__x86_64__)
namespace avx2 {
#define ONPAR_TARGET ONPAR_AVX2
constexpr int lanes = 8;
#include "vector_loop.inc"
}  // namespace avx2

namespace avx512 {
#define ONPAR_TARGET ONPAR_AVX512
constexpr int lanes = 16;
#include "vector_loop.inc"
}  // namespace avx512
#endif

auto loop_for([[maybe_unused]] onpar_isa isa) {
#if defined(__x86_64__)
  if (isa == ONPAR_ISA_AVX512) return avx512::add_runs;
  if (isa == ONPAR_ISA_AVX2) return avx2::add_runs;
#endif
  return portable::add_runs;
}

void add_values(const float* values, const int32_t* indices, int64_t count, onpar_isa isa, Share& share) {
  const auto add_runs = loop_for(isa);
  while (count > 0) {
    const int64_t runs = std::min(count / run_length, runs_a_pass - 1);
    add_runs(values, indices, runs, share);
    values += runs * run_length;
    indices += runs * run_length;
    count -= runs * run_length;
    if (count < run_length) {
      std::array<float, run_length> last_values{};
      std::array<int32_t, run_length> last_indices{};
      std::copy_n(values, count, last_values.begin());
      std::copy_n(indices, count, last_indices.begin());
      add_runs(last_values.data(), last_indices.data(), 1, share);
      count = 0;
    }
    share.settle();
  }
}

float total_of(const std::vector<Share>& shares, int64_t bin) {
  Tally total{};
  for (const Share& share : shares) {
    for (int word = 0; word < flags_word; ++word) add_at(&total[word], share.tallies[bin][word]);
    total[flags_word] |= share.tallies[bin][flags_word];
  }
  return float_of(round_tally(total.data()));
}

}  // namespace
}  // namespace onpar::kernels::bin_sum

onpar_status onpar_bin_sum_cpu(const float* values, const int32_t* indices, int64_t count, int32_t bins, float* sums,
                               onpar_cpu cpu) try {
  using namespace onpar::kernels;
  if (!bin_sum::is_valid(count, bins)) return ONPAR_BAD_ARGUMENT;
  if (!can_run(cpu.isa)) return ONPAR_NO_SUCH_ISA;
  const int64_t threads = thread_count(cpu, count, (1 << 17) + int64_t{64} * bins);
  std::vector shares(threads, bin_sum::Share(bins));
  share_out(count, threads, [&](int64_t share, int64_t begin, int64_t end) {
    bin_sum::add_values(values + begin, indices + begin, end - begin, chosen_isa(cpu.isa), shares[share]);
  });
  share_out(bins, thread_count(cpu, bins, 1 << 13), [&](int64_t, int64_t begin, int64_t end) {
    for (int64_t bin = begin; bin < end; ++bin) sums[bin] = bin_sum::total_of(shares, bin);
  });
  return ONPAR_DONE;
} catch (const std::bad_alloc&) {
  return ONPAR_NO_MEMORY;
}
