// Our own exp, log and their kin, built from operations that IEEE 754 rounds one way only. Generic: see prelude.h.
//
// The polynomials are Taylor series. There are selections but no branches, so that loops over these functions
// vectorise. Every operation and its order is frozen: the results are part of the reproducible numerics.
#include "rng/portable/precision.h"

// (exp(r) - 1 - r) / r^2 for |r| <= ln(2) / 2.
SB_FUNCTION REAL F(exp_series)(REAL r) {
#if SB_BITS == 64
  REAL q = 1.0 / 6227020800.0;
  q = fma(q, r, 1.0 / 479001600.0);
  q = fma(q, r, 1.0 / 39916800.0);
  q = fma(q, r, 1.0 / 3628800.0);
  q = fma(q, r, 1.0 / 362880.0);
  q = fma(q, r, 1.0 / 40320.0);
  q = fma(q, r, 1.0 / 5040.0);
#else
  REAL q = 1.0f / 5040.0f;
#endif
  q = fma(q, r, K(1.0) / K(720.0));
  q = fma(q, r, K(1.0) / K(120.0));
  q = fma(q, r, K(1.0) / K(24.0));
  q = fma(q, r, K(1.0) / K(6.0));
  return fma(q, r, K(0.5));
}

// exp(x + x_lo) for a tiny x_lo.
SB_FUNCTION REAL F(exp_of_pair)(REAL x, REAL x_lo) {
  const REAL clamped = fabs(x) > SB_EXP_LIMIT ? copysign(SB_EXP_LIMIT, x) : x;
  const REAL rounded = fma(clamped, SB_LOG2_E, SB_ROUNDER);
  const REAL n = rounded - SB_ROUNDER;
  const REAL r_hi = fma(n, -SB_LN2_HI, clamped);
  const REAL r_lo = fma(n, -SB_LN2_LO, x_lo);
  const REAL r = r_hi + r_lo;
  const REAL head = K(1.0) + r_hi;
  const REAL tail = ((K(1.0) - head) + r_hi) + fma(r * r, F(exp_series)(r), r_lo);
  // 2^n is applied in two halves, because it may itself overflow or be subnormal.
  const UINT both = AS_BITS(rounded) - AS_BITS(SB_ROUNDER) + 2 * SB_EXPONENT_BIAS;
  const UINT first = both >> 1;
  return (head + tail) * AS_REAL(first << SB_FRACTION_BITS) * AS_REAL((both - first) << SB_FRACTION_BITS);
}

SB_FUNCTION REAL F(own_exp)(REAL x) { return F(exp_of_pair)(x, K(0.0)); }

SB_FUNCTION REAL F(own_sigmoid)(REAL x) {
  const REAL e = F(own_exp)(-fabs(x));
  return (x < 0 ? e : K(1.0)) / (K(1.0) + e);
}

// m / (m + 2) with m = exp(2|x|) - 1, which does not cancel near 0.
SB_FUNCTION REAL F(own_tanh)(REAL x) {
  const REAL y = fabs(x) > K(20.0) ? K(40.0) : K(2.0) * fabs(x);
  const REAL rounded = fma(y, SB_LOG2_E, SB_ROUNDER);
  const REAL n = rounded - SB_ROUNDER;
  const REAL r = fma(n, -SB_LN2_LO, fma(n, -SB_LN2_HI, y));
  const REAL scale = AS_REAL((AS_BITS(rounded) + SB_EXPONENT_BIAS) << SB_FRACTION_BITS);
  const REAL m = fma(scale, fma(r * r, F(exp_series)(r), r), scale - K(1.0));
  return copysign(m / (m + K(2.0)), x);
}

// Writes a positive x as mantissa * 2^exponent, with the mantissa in [sqrt(1/2), sqrt(2)), and returns the mantissa.
SB_FUNCTION REAL F(split_exponent)(REAL x, REAL* exponent) {
  const REAL normal = x < SB_MIN_NORMAL ? x * K(0x1p54) : x;
  const UINT shifted = AS_BITS(normal) + (AS_BITS(K(1.0)) - AS_BITS(SB_SQRT_HALF));
  const REAL biased = AS_REAL(AS_BITS(SB_ROUNDER) + (shifted >> SB_FRACTION_BITS)) - SB_ROUNDER;
  *exponent = biased - (x < SB_MIN_NORMAL ? (REAL)(SB_EXPONENT_BIAS + 54) : (REAL)SB_EXPONENT_BIAS);
  return AS_REAL((shifted & (((UINT)1 << SB_FRACTION_BITS) - 1)) + AS_BITS(SB_SQRT_HALF));
}

// (2 atanh(s) - 2s - 2s^3 / 3) / s^5 for z = s^2 <= 0.03.
SB_FUNCTION REAL F(log_series)(REAL z) {
#if SB_BITS == 64
  REAL p = 2.0 / 23.0;
  p = fma(p, z, 2.0 / 21.0);
  p = fma(p, z, 2.0 / 19.0);
  p = fma(p, z, 2.0 / 17.0);
  p = fma(p, z, 2.0 / 15.0);
  p = fma(p, z, 2.0 / 13.0);
  p = fma(p, z, 2.0 / 11.0);
#else
  REAL p = 2.0f / 11.0f;
#endif
  p = fma(p, z, K(2.0) / K(9.0));
  p = fma(p, z, K(2.0) / K(7.0));
  return fma(p, z, K(2.0) / K(5.0));
}

// log(x) + correction for a positive, finite x and a tiny correction.
SB_FUNCTION REAL F(log_of_positive)(REAL x, REAL correction) {
  REAL exponent;
  const REAL f = F(split_exponent)(x, &exponent) - K(1.0);
  const REAL s = f / (K(2.0) + f);
  const REAL z = s * s;
  const REAL half_square = K(0.5) * f * f;
  const REAL series = z * fma(F(log_series)(z), z, SB_TWO_THIRDS_HI);
  const REAL low = fma(s, half_square + series, fma(exponent, SB_LN2_LO, correction)) - half_square;
  const REAL head = fma(exponent, SB_LN2_HI, f);
  return head + ((fma(exponent, SB_LN2_HI, -head) + f) + low);
}

// `ordinary` where x is positive and finite, and otherwise what log gives.
SB_FUNCTION REAL F(log_special_cases)(REAL x, REAL ordinary) {
  const REAL positive = x < (REAL)INFINITY ? ordinary : x;
  const REAL other = x == 0 ? -(REAL)INFINITY : (REAL)NAN;
  return x > 0 ? positive : other;
}

SB_FUNCTION REAL F(own_log)(REAL x) { return F(log_special_cases)(x, F(log_of_positive)(x, K(0.0))); }

SB_FUNCTION REAL F(own_log1p)(REAL x) {
  const REAL sum = K(1.0) + x;
  const REAL result = F(log_special_cases)(sum, F(log_of_positive)(sum, (x - (sum - K(1.0))) / sum));
  return x == 0 ? x : result;
}

// log(x) as the returned value plus *lo. pow needs the extra bits, since it multiplies the error by up to 750.
SB_FUNCTION REAL F(log_as_pair)(REAL x, REAL* lo) {
  REAL exponent;
  const REAL m = F(split_exponent)(x, &exponent);
  const REAL d = m + K(1.0);
  const REAL s = (m - K(1.0)) / d;
  const REAL s_lo = fma(-s, m - (d - K(1.0)), fma(-s, d, m - K(1.0))) / d;
  const REAL z = s * s;
  const REAL cube = z * s;
  const REAL cube_lo = fma(K(3.0) * z, s_lo, fma(fma(s, s, -z), s, fma(z, s, -cube)));
  const REAL third = cube * SB_TWO_THIRDS_HI;
  const REAL third_lo =
      fma(cube_lo, SB_TWO_THIRDS_HI, fma(cube, SB_TWO_THIRDS_LO, fma(cube, SB_TWO_THIRDS_HI, -third)));
  const REAL whole = exponent * SB_LN2_HI;
  const REAL whole_lo = fma(exponent, SB_LN2_LO, fma(exponent, SB_LN2_HI, -whole));
  const REAL first = whole + K(2.0) * s;
  const REAL second = first + third;
  const REAL lost = ((whole - first) + K(2.0) * s) + ((first - second) + third);
  const REAL rest = fma(cube * z, F(log_series)(z), lost + fma(K(2.0), s_lo, whole_lo + third_lo));
  const REAL hi = second + rest;
  *lo = (second - hi) + rest;
  return hi;
}

// The special cases are those of C's pow.
SB_FUNCTION REAL F(own_pow)(REAL x, REAL y) {
  REAL log_lo;
  const REAL log_hi = F(log_special_cases)(fabs(x), F(log_as_pair)(fabs(x), &log_lo));
  const REAL product = y * log_hi;
  const REAL product_lo = fma(y, log_lo, fma(y, log_hi, -product));
  const REAL power = F(exp_of_pair)(product, fabs(product) < SB_EXP_LIMIT ? product_lo : K(0.0));
  const REAL magnitude = fabs(x) == 1 ? K(1.0) : power;
  const REAL for_whole = K(2.0) * floor(K(0.5) * y) == y ? magnitude : copysign(magnitude, x);
  const REAL for_finite = x < 0 ? (REAL)NAN : magnitude;
  const REAL for_fraction = fabs(x) < (REAL)INFINITY ? for_finite : magnitude;
  const REAL result = floor(y) == y ? for_whole : for_fraction;
  return y == 0 ? K(1.0) : result;
}
