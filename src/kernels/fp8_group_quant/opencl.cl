// fp8_group_quant.h in OpenCL C 1.2. Build it with -DINPUT=, -DFORMAT= and -DGROUP=, as that header numbers them, and
// launch GROUP / 16 work-items a group, in work-groups of 64.
//
// OpenCL's division may be 2.5 ulp out. Where the device offers it, add -cl-fp32-correctly-rounded-divide-sqrt and
// -DEXACT_DIVISION; elsewhere the quotient is corrected here.
#pragma OPENCL FP_CONTRACT OFF

#define TEAM (GROUP / 16)
#define LIMIT (FORMAT == 0 ? 448.0f : 224.0f)
#define LEAST_NORMAL ((FORMAT == 0 ? 121u : 120u) << 23)
#define EXPONENT 0x7F800000u

enum { row_major, column_major, tma_aligned, packed };

float16 divide(float16 x, float by) {
  const float16 rough = x / by;
#ifdef EXACT_DIVISION
  return rough;
#else
  // One step brings the quotient within an ulp. Of that and its neighbours, the nearest leaves the least remainder,
  // which fma gives exactly.
  const float16 near = rough + fma(-rough, (float16)by, x) / by;
  float16 best = near;
  for (int step = -1; step <= 1; step += 2) {
    const float16 other = as_float16(as_int16(near) + step);
    best = select(best, other, fabs(fma(-other, (float16)by, x)) < fabs(fma(-best, (float16)by, x)));
  }
  return select(rough, best, isnormal(rough) & isfinite(near));
#endif
}

float16 load(global const void* x, size_t run) {
#if INPUT == 0
  return vload_half16(run, (global const half*)x);
#elif INPUT == 1
  return as_float16(convert_uint16(vload16(run, (global const ushort*)x)) << 16);
#else
  return vload16(run, (global const float*)x);
#endif
}

// The addition does the rounding: its last place is that of the FP8 value.
uchar16 encode(float16 quotient) {
  const float16 raised = select((float16)-LIMIT, quotient, quotient > -LIMIT);
  const float16 size = fmin(fabs(raised), LIMIT);
  const uint16 exponent = max(as_uint16(size) & EXPONENT, LEAST_NORMAL);
  const uint16 shifted = exponent + (20u << 23);
  const uint16 code = as_uint16(size + as_float16(shifted)) - shifted + ((exponent - LEAST_NORMAL) >> 20);
  const uint16 sign = as_uint16(raised) >> 24 & 0x80u;
  return convert_uchar16(code | (FORMAT == 0 ? sign : sign & (code + 0x7Fu)));
}

void store_scale(global float* scales, long rows, long groups, int layout, long index, float scale) {
  const long row = index / groups;
  const long group = index % groups;
  const long stride = layout == column_major ? rows : (rows + 3) / 4 * 4;
  if (layout != packed) {
    scales[layout == row_major ? index : group * stride + row] = scale;
    return;
  }
  global uchar* word = (global uchar*)(scales + group / 4 * stride + row);
  word[group % 4] = as_uint(scale) >> 23;
  for (long at = group % 4 + 1; group == groups - 1 && at < 4; ++at) word[at] = 0;
  for (long at = 4; row == rows - 1 && group % 4 == 0 && at < 4 * (stride - row); ++at) word[at] = 0;
}

kernel __attribute__((reqd_work_group_size(64, 1, 1))) void onpar_quant(global const void* x, global uchar* q,
                                                                        global float* scales, long rows, long columns,
                                                                        int layout, int ue8m0) {
  local float largest[64];
  const size_t run = get_global_id(0);
  const size_t item = get_local_id(0);
  const bool has_work = run < rows * columns / 16;
  const float16 values = has_work ? load(x, run) : (float16)0;

  const float16 of16 = select((float16)1e-10f, fabs(values), fabs(values) > 1e-10f);
  const float8 of8 = max(of16.lo, of16.hi);
  const float4 of4 = max(of8.lo, of8.hi);
  largest[item] = max(max(of4.x, of4.y), max(of4.z, of4.w));
  barrier(CLK_LOCAL_MEM_FENCE);
  if (!has_work) return;

  float amax = 0;
  for (int member = 0; member < TEAM; ++member) amax = max(amax, largest[item / TEAM * TEAM + member]);
  float scale = divide((float16)amax, LIMIT).s0;
  if (ue8m0) scale = as_float((as_uint(fmax(scale, 1e-10f)) + 0x7FFFFFu) & EXPONENT);
  vstore16(encode(divide(values, scale)), run, q);
  if (item % TEAM == 0) store_scale(scales, rows, columns / GROUP, layout, run / TEAM, scale);
}
