// The loop of the CPU port. cpu.cpp includes it once for each instruction set, after that set's ONPAR_TARGET and
// `lanes`: a template cannot change its target.

/// Vectors turn a run of values into slots and terms, and scalar additions then scatter them.
ONPAR_TARGET void add_runs(const float* values, const int32_t* indices, int64_t runs, Share& share) {
  using Words = uint32_t __attribute__((vector_size(4 * lanes)));
  using Ints = int32_t __attribute__((vector_size(4 * lanes)));
  const Words bins = Words{} + share.bins;
  int64_t* partials = share.partials.data();
  for (; runs > 0; --runs, values += run_length, indices += run_length) {
    alignas(64) std::array<uint32_t, run_length> slots;
    alignas(64) std::array<int32_t, run_length> mantissas;
    alignas(64) std::array<int32_t, run_length> factors;
    Words exponents{};
    for (int at = 0; at < run_length; at += lanes) {
      Words bits;
      Words bin;
      memcpy(&bits, values + at, sizeof bits);
      memcpy(&bin, indices + at, sizeof bin);
      const Words exponent = bits >> 23 & 255;
      const auto normal = reinterpret_cast<Words>(exponent != 0);
      const Words place = exponent + normal;  // All ones is -1.
      const Ints sign = reinterpret_cast<Ints>(bits) >> 31;
      const Ints mantissa = (reinterpret_cast<Ints>((bits & 0x7FFFFF) | (normal & 0x800000)) ^ sign) - sign;
      const Words slot = (place >> 4) * share.stride + (bin < bins ? bin : bins);
      const Words factor = (Words{} + 1) << (place & 15);
      memcpy(&slots[at], &slot, sizeof slot);
      memcpy(&mantissas[at], &mantissa, sizeof mantissa);
      memcpy(&factors[at], &factor, sizeof factor);
      exponents |= exponent + 1;
    }
#pragma GCC unroll 8
    for (int at = 0; at < run_length; ++at) partials[slots[at]] += int64_t{mantissas[at]} * factors[at];
    uint32_t seen = 0;
    for (int lane = 0; lane < lanes; ++lane) seen |= exponents[lane];
    if (seen > 255) share.flag_non_finite(values, indices);
  }
}

#undef ONPAR_TARGET
