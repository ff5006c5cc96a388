// Our own sin and cos. Generic, and frozen like exponential.h.
#include "rng/portable/precision.h"

// sin(r + lo + quadrant * pi/2) for |r| <= pi/4.
SB_FUNCTION REAL F(sine_of_reduced)(REAL r, REAL lo, UINT quadrant) {
  const REAL z = r * r;
#if SB_BITS == 64
  REAL s = 1.0 / 355687428096000.0;
  s = fma(s, z, -1.0 / 1307674368000.0);
  s = fma(s, z, 1.0 / 6227020800.0);
  s = fma(s, z, -1.0 / 39916800.0);
  s = fma(s, z, 1.0 / 362880.0);
  REAL c = 1.0 / 20922789888000.0;
  c = fma(c, z, -1.0 / 87178291200.0);
  c = fma(c, z, 1.0 / 479001600.0);
  c = fma(c, z, -1.0 / 3628800.0);
#else
  REAL s = 1.0f / 362880.0f;
  REAL c = -1.0f / 3628800.0f;
#endif
  s = fma(s, z, K(-1.0) / K(5040.0));
  s = fma(s, z, K(1.0) / K(120.0));
  s = fma(s, z, K(-1.0) / K(6.0));
  c = fma(c, z, K(1.0) / K(40320.0));
  c = fma(c, z, K(-1.0) / K(720.0));
  c = fma(c, z, K(1.0) / K(24.0));
  const REAL head = fma(K(-0.5) * r, r, K(1.0));
  const REAL sine = r + fma(r * z, s, lo * head);
  const REAL cosine = head + (fma(K(-0.5) * r, r, K(1.0) - head) + fma(z * z, c, -r * lo));
  const UINT odd = 0 - (quadrant & 1);
  return AS_REAL(((AS_BITS(cosine) & odd) | (AS_BITS(sine) & ~odd)) ^ ((quadrant & 2) << (SB_BITS - 2)));
}

// sin(x + quarter_turns * pi/2) for |x| < SB_SMALL_ANGLE, without branches.
SB_FUNCTION REAL F(sine_of_small)(REAL x, UINT quarter_turns) {
  const REAL rounded = fma(x, SB_TWO_OVER_PI, SB_ROUNDER);
  const REAL n = rounded - SB_ROUNDER;
  const REAL exact = fma(n, -SB_HALF_PI_HI, x);
  const REAL second = n * -SB_HALF_PI_LO;
  const REAL r = exact + second;
  const REAL taken = r - exact;
  const REAL lost = (exact - (r - taken)) + (second - taken);
  const REAL lo = fma(n, -SB_HALF_PI_REST, lost + fma(n, -SB_HALF_PI_LO, -second));
  const REAL result = F(sine_of_reduced)(r, lo, AS_BITS(rounded) + quarter_turns);
  return x == 0 ? (quarter_turns == 0 ? x : K(1.0)) : result;
}

// The same for a large finite x, by Payne and Hanek's method: only the 192 bits of 2/pi that can reach the fraction
// of x / 2pi are multiplied by the mantissa.
SB_FUNCTION REAL F(sine_of_large)(REAL x, UINT quarter_turns) {
  const u64 bits = AS_BITS(fabs(x));
  const u64 mantissa = (bits & (((u64)1 << SB_FRACTION_BITS) - 1)) | ((u64)1 << SB_FRACTION_BITS);
  const int position = (int)(bits >> SB_FRACTION_BITS) - SB_EXPONENT_BIAS - SB_FRACTION_BITS + 62;
  const int shift = position % 64;
  // mul_hi does the work of shifts across words, which LLVM would turn into an intrinsic that Oclgrind lacks.
  u64 window[3];
  for (int i = 0; i < 3; ++i) {
    const int word = position / 64 + i;
    window[i] = (kTwoOverPiBits[word] << shift) | mul_hi(kTwoOverPiBits[word + 1], (u64)1 << shift);
  }
  const u64 middle = mantissa * window[1];
  const u64 turns_lo = middle + mul_hi(mantissa, window[2]);
  const u64 turns_hi = mantissa * window[0] + mul_hi(mantissa, window[1]) + (turns_lo < middle ? 1 : 0);
  const UINT quadrant = (UINT)((turns_hi + ((u64)1 << 61)) >> 62);

  const u64 past_half = 0 - ((turns_hi >> 61) & 1);
  const u64 fraction_hi = ((turns_hi << 2) | mul_hi(turns_lo, (u64)4)) ^ past_half;
  const u64 fraction_lo = (turns_lo << 2) ^ past_half;
  const REAL head = (REAL)fraction_hi;
  const REAL tail = fma((REAL)fraction_lo, K(0x1p-64), (REAL)(i64)(fraction_hi - (u64)head));
  const REAL r = head * SB_HALF_PI_HI;
  const REAL lo = fma(tail, SB_HALF_PI_HI, fma(head, SB_HALF_PI_LO, fma(head, SB_HALF_PI_HI, -r)));
  const REAL scale = copysign(K(0x1p-64), past_half != 0 ? -x : x);
  return F(sine_of_reduced)(r * scale, lo * scale, (x < 0 ? 0 - quadrant : quadrant) + quarter_turns);
}

SB_FUNCTION REAL F(own_sine)(REAL x, UINT quarter_turns) {
  if (fabs(x) < SB_SMALL_ANGLE) return F(sine_of_small)(x, quarter_turns);
  return fabs(x) < (REAL)INFINITY ? F(sine_of_large)(x, quarter_turns) : (REAL)NAN;
}

// 2 pi times `turns`. In float32 this equals the product in float64, rounded, which is what TensorFlow computes.
SB_FUNCTION REAL F(angle_of_turns)(REAL turns) {
  const REAL quarters = K(4.0) * turns;
  return BY_PRECISION(fma(quarters, SB_HALF_PI_HI, quarters * SB_HALF_PI_LO), quarters * SB_HALF_PI_HI);
}
