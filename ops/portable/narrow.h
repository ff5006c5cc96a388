// float16 and bfloat16, which are stored in 16 bits and computed with as the float32 of the same value.
#pragma once

SB_FUNCTION float float16_value(u32 bits) {
  const u32 magnitude = bits & 0x7fff;
  const u32 normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 224U << 23 : 112U << 23);
  const u32 subnormal = as_uint((float)(i32)magnitude * 0x1p-24f);
  return as_float((magnitude < 0x400 ? subnormal : normal) | (bits & 0x8000) << 16);
}

SB_FUNCTION float bfloat16_value(u32 bits) { return as_float(bits << 16); }

// The next two take a value that is already rounded to the narrow type.
SB_FUNCTION u32 float16_bits(float x) {
  const u32 magnitude = as_uint(x) & 0x7fffffff;
  const u32 subnormal = as_uint(fabs(x) + 0.5f) & 0x3ff;
  const u32 finite = magnitude < 113U << 23 ? subnormal : (magnitude >> 13) - (112U << 10);
  const u32 special = magnitude == 0x7f800000 ? 0x7c00 : 0x7e00;
  return (magnitude < 0x7f800000 ? finite : special) | (as_uint(x) >> 16 & 0x8000);
}

SB_FUNCTION u32 bfloat16_bits(float x) { return as_uint(x) >> 16; }

// Adding a number 2^13 times as large pushes the 13 unwanted bits out, and rounds to nearest even.
SB_FUNCTION float round_to_float16(float x) {
  const float magnitude = fabs(x) > 65536.0f ? 65536.0f : fabs(x);
  const u32 exponent = as_uint(magnitude) & 0x7f800000;
  const float pusher = as_float((exponent < 113U << 23 ? 113U << 23 : exponent) + (13U << 23));
  const float rounded = (magnitude + pusher) - pusher;
  return copysign(rounded > 65504.0f ? INFINITY : rounded, x);
}

SB_FUNCTION float round_to_bfloat16(float x) {
  const u32 bits = as_uint(x);
  return as_float(x != x ? 0x7fc00000 : (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000);
}

// The next two round to odd: an inexact result gets its last bit set, so that rounding it again to a narrow type
// gives what rounding once would have.
SB_FUNCTION float odd_float_of_integer(i64 x) {
  const u64 magnitude = abs(x);
  const float nearest = (float)magnitude;
  const u64 back = (u64)nearest;
  const u32 odd = (as_uint(nearest) - (back > magnitude ? 1 : 0)) | (back != magnitude ? 1 : 0);
  return as_float(odd | ((u32)((u64)x >> 32) & 0x80000000));  // Mesa 22 loses the sign of `x < 0 ? -y : y` here
}

#if !defined(__OPENCL_VERSION__) || defined(SB_FLOAT64)
SB_FUNCTION float odd_float_of_double(double x) {
  const float nearest = (float)x;
  const double back = nearest;
  return as_float((as_uint(nearest) - (fabs(back) > fabs(x) ? 1 : 0)) | (back != x ? 1 : 0));
}
#endif
