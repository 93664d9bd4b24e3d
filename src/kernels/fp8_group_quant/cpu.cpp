#include <array>

#include "../common/dispatch.h"
#include "arithmetic.h"

namespace onpar::kernels::quant {
namespace {

struct Job {
  onpar_quant quant;
  const void* x;
  uint8_t* q;
  void* scales;
};

/// By input type, then format. Each quantizes a range of groups.
using Loops = std::array<std::array<void (*)(const Job&, int64_t, int64_t), 2>, 3>;

/// Keeps memory busy while the divider works. The address may lie past the input, so it is not made as a pointer.
template <onpar_quant_input input, int values>
inline void prefetch(const void* x, int64_t index) {
  constexpr int width = input == ONPAR_FLOAT32 ? 4 : 2;
  const uintptr_t ahead = reinterpret_cast<uintptr_t>(x) + index * width + 4096;
  for (int byte = 0; byte < values * width; byte += 64) {
    __builtin_prefetch(reinterpret_cast<const void*>(ahead + byte));  // NOLINT(performance-no-int-to-ptr)
  }
}

// In each set, larger() gives its second argument when the first is NaN.

namespace portable {
#define ONPAR_TARGET
using Floats = float __attribute__((vector_size(16)));
using Words = uint32_t __attribute__((vector_size(16)));

Floats load_float16(const uint16_t* x) {
  return Floats{from_float16(x[0]), from_float16(x[1]), from_float16(x[2]), from_float16(x[3])};
}
Floats load_bfloat16(const uint16_t* x) { return reinterpret_cast<Floats>(Words{x[0], x[1], x[2], x[3]} << 16); }
Floats larger(Floats a, Floats b) { return a > b ? a : b; }
Floats smaller(Floats a, Floats b) { return a < b ? a : b; }
float largest(Floats a) { return std::max({a[0], a[1], a[2], a[3]}); }
void store_bytes(uint8_t* q, Words a, Words b, Words c, Words d) {
  for (const Words words : {a, b, c, d}) {
    for (int lane = 0; lane < 4; ++lane) *q++ = static_cast<uint8_t>(words[lane]);
  }
}
#include "vector_loop.inc"
}  // namespace portable

#if defined(__x86_64__)
namespace avx2 {
#define ONPAR_TARGET ONPAR_AVX2
using Floats = __m256;
using Words = uint32_t __attribute__((vector_size(32)));

ONPAR_TARGET __m128i load_halves(const uint16_t* x) { return _mm_loadu_si128(reinterpret_cast<const __m128i*>(x)); }
ONPAR_TARGET Floats load_float16(const uint16_t* x) { return _mm256_cvtph_ps(load_halves(x)); }
ONPAR_TARGET Floats load_bfloat16(const uint16_t* x) {
  return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load_halves(x)), 16));
}
ONPAR_TARGET Floats larger(Floats a, Floats b) { return _mm256_max_ps(a, b); }
ONPAR_TARGET Floats smaller(Floats a, Floats b) { return _mm256_min_ps(a, b); }
ONPAR_TARGET float largest(Floats a) {
  __m128 half = _mm_max_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1));
  half = _mm_max_ps(half, _mm_movehl_ps(half, half));
  return _mm_cvtss_f32(_mm_max_ss(half, _mm_movehdup_ps(half)));
}
ONPAR_TARGET __m256i narrow(Words a, Words b) {
  return _mm256_packus_epi32(reinterpret_cast<__m256i>(a), reinterpret_cast<__m256i>(b));
}
ONPAR_TARGET void store_bytes(uint8_t* q, Words a, Words b, Words c, Words d) {
  const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);  // Packing works within each 128 bits.
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(q),
                      _mm256_permutevar8x32_epi32(_mm256_packus_epi16(narrow(a, b), narrow(c, d)), order));
}
#include "vector_loop.inc"
}  // namespace avx2

namespace avx512 {
#define ONPAR_TARGET ONPAR_AVX512
using Floats = __m512;
using Words = uint32_t __attribute__((vector_size(64)));

ONPAR_TARGET Floats load_float16(const uint16_t* x) { return _mm512_cvtph_ps(_mm256_loadu_epi16(x)); }
ONPAR_TARGET Floats load_bfloat16(const uint16_t* x) {
  return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_loadu_epi16(x)), 16));
}
ONPAR_TARGET Floats larger(Floats a, Floats b) { return _mm512_max_ps(a, b); }
ONPAR_TARGET Floats smaller(Floats a, Floats b) { return _mm512_min_ps(a, b); }
ONPAR_TARGET float largest(Floats a) { return _mm512_reduce_max_ps(a); }
ONPAR_TARGET __m512i narrow(Words a, Words b) {
  return _mm512_packus_epi32(reinterpret_cast<__m512i>(a), reinterpret_cast<__m512i>(b));
}
ONPAR_TARGET void store_bytes(uint8_t* q, Words a, Words b, Words c, Words d) {
  const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  _mm512_storeu_si512(q, _mm512_permutexvar_epi32(order, _mm512_packus_epi16(narrow(a, b), narrow(c, d))));
}
#include "vector_loop.inc"
}  // namespace avx512

#elif defined(__aarch64__)
namespace neon {
#define ONPAR_TARGET
using Floats = float32x4_t;
using Words = uint32x4_t;

Floats load_float16(const uint16_t* x) { return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(x))); }
Floats load_bfloat16(const uint16_t* x) { return vreinterpretq_f32_u32(vshll_n_u16(vld1_u16(x), 16)); }
Floats larger(Floats a, Floats b) { return vbslq_f32(vcgtq_f32(a, b), a, b); }  // FMAXNM keeps a signalling NaN.
Floats smaller(Floats a, Floats b) { return vminq_f32(a, b); }
float largest(Floats a) { return vmaxvq_f32(a); }
uint8x16_t narrow(Words a, Words b) {
  return vreinterpretq_u8_u16(vuzp1q_u16(vreinterpretq_u16_u32(a), vreinterpretq_u16_u32(b)));
}
void store_bytes(uint8_t* q, Words a, Words b, Words c, Words d) { vst1q_u8(q, vuzp1q_u8(narrow(a, b), narrow(c, d))); }
#include "vector_loop.inc"
}  // namespace neon
#endif

const Loops& loops_for([[maybe_unused]] onpar_isa isa) {
#if defined(__x86_64__)
  if (isa == ONPAR_ISA_AVX512) return avx512::loops;
  if (isa == ONPAR_ISA_AVX2) return avx2::loops;
#elif defined(__aarch64__)
  if (isa == ONPAR_ISA_NEON) return neon::loops;
#endif
  return portable::loops;
}

}  // namespace
}  // namespace onpar::kernels::quant

onpar_status onpar_fp8_group_quant_cpu(onpar_quant quant, const void* x, uint8_t* q, void* scales, onpar_cpu cpu) {
  using namespace onpar::kernels;
  if (!quant::is_valid(quant)) return ONPAR_BAD_ARGUMENT;
  if (!can_run(cpu.isa)) return ONPAR_NO_SUCH_ISA;
  const auto loop = quant::loops_for(chosen_isa(cpu.isa))[quant.input][quant.format];
  const quant::Job job{quant, x, q, scales};
  const int64_t groups = quant::group_count(quant);
  share_out(groups, thread_count(cpu, groups, 4096),
            [&](int64_t, int64_t begin, int64_t end) { loop(job, begin, end); });
  return ONPAR_DONE;
}
