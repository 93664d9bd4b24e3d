// The loop of the CPU port. cpu.cpp includes it once for each instruction set, after that set's ONPAR_TARGET, types,
// loads and stores: a template cannot change its target.

template <onpar_quant_input input>
ONPAR_TARGET inline Floats load(const void* x, int64_t index) {
  if constexpr (input == ONPAR_FLOAT16) return load_float16(static_cast<const uint16_t*>(x) + index);
  if constexpr (input == ONPAR_BFLOAT16) return load_bfloat16(static_cast<const uint16_t*>(x) + index);
  Floats values;
  memcpy(&values, static_cast<const float*>(x) + index, sizeof values);
  return values;
}

ONPAR_TARGET inline Floats magnitude(Floats values) {
  return reinterpret_cast<Floats>(reinterpret_cast<Words>(values) & 0x7FFFFFFF);
}

/// As to_e4m3fn(), after the clamp. e4m3fnuz has the same steps one power of two lower, and no -0.
template <onpar_quant_format format>
ONPAR_TARGET inline Words encode(Floats quotient) {
  constexpr uint32_t least_normal = least_normal_e4m3fn - (format == ONPAR_E4M3FN ? 0 : 1 << 23);
  const Floats limit = Floats{} + limit_of(format);
  const Floats raised = larger(quotient, -limit);
  const Floats size = smaller(magnitude(raised), limit);
  const Words exponent = reinterpret_cast<Words>(larger(size, Floats{} + float_of(least_normal))) & exponent_mask;
  const Words shifted = exponent + rounding_shift;
  const Words steps = reinterpret_cast<Words>(size + reinterpret_cast<Floats>(shifted)) - shifted;
  const Words code = steps + ((exponent - least_normal) >> 20);
  const Words sign = reinterpret_cast<Words>(raised) >> 24 & 0x80;
  return code | (format == ONPAR_E4M3FN ? sign : sign & (code + 0x7F));
}

template <onpar_quant_input input, onpar_quant_format format>
ONPAR_TARGET void quantize(const Job& job, int64_t begin, int64_t end) {
  constexpr int lanes = sizeof(Floats) / sizeof(float);
  constexpr int64_t batch = 8;  // Scales first for a few groups, so that no division waits for its reduction.
  const onpar_quant quant = job.quant;
  const void* x = job.x;
  uint8_t* q = job.q;
  for (int64_t first = begin; first < end; first += batch) {
    const int64_t count = std::min(batch, end - first);
    std::array<float, batch> scales;
    for (int64_t group = 0; group < count; ++group) {
      Floats even = Floats{} + least_amax;
      Floats odd = even;
      for (int64_t at = (first + group) * quant.group, stop = at + quant.group; at < stop; at += 2 * lanes) {
        even = larger(magnitude(load<input>(x, at)), even);
        odd = larger(magnitude(load<input>(x, at + lanes)), odd);
      }
      scales[group] = scale_of(largest(larger(even, odd)), limit_of(format), quant.ue8m0 != 0);
    }
    for (int64_t group = 0; group < count; ++group) {
      const float scale = scales[group];
      store_scale(quant, job.scales, first + group, scale);
      for (int64_t at = (first + group) * quant.group, stop = at + quant.group; at < stop; at += 4 * lanes) {
        prefetch<input, 4 * lanes>(x, at);
        store_bytes(q + at, encode<format>(load<input>(x, at) / scale),
                    encode<format>(load<input>(x, at + lanes) / scale),
                    encode<format>(load<input>(x, at + 2 * lanes) / scale),
                    encode<format>(load<input>(x, at + 3 * lanes) / scale));
      }
    }
  }
}

constexpr Loops loops{{{quantize<ONPAR_FLOAT16, ONPAR_E4M3FN>, quantize<ONPAR_FLOAT16, ONPAR_E4M3FNUZ>},
                       {quantize<ONPAR_BFLOAT16, ONPAR_E4M3FN>, quantize<ONPAR_BFLOAT16, ONPAR_E4M3FNUZ>},
                       {quantize<ONPAR_FLOAT32, ONPAR_E4M3FN>, quantize<ONPAR_FLOAT32, ONPAR_E4M3FNUZ>}}};

#undef ONPAR_TARGET
