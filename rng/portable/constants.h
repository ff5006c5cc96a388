// Constants of the portable maths. A _HI constant is the nearest float to the value, and _LO the nearest to the rest.
#pragma once

#define SB_FRACTION_BITS BY_PRECISION(23, 52)
#define SB_EXPONENT_BIAS BY_PRECISION(127, 1023)
#define SB_MIN_NORMAL BY_PRECISION(0x1p-126f, 0x1p-1022)
// Adding this rounds to an integer and leaves that integer in the low bits.
#define SB_ROUNDER BY_PRECISION(0x1.8p23f, 0x1.8p52)

#define SB_LOG2_E BY_PRECISION(0x1.715476p+0f, 0x1.71547652b82fep+0)
#define SB_LN2_HI BY_PRECISION(0x1.62e430p-1f, 0x1.62e42fefa39efp-1)
#define SB_LN2_LO BY_PRECISION(-0x1.05c610p-29f, 0x1.abc9e3b39803fp-56)
#define SB_SQRT_HALF BY_PRECISION(0x1.6a09e6p-1f, 0x1.6a09e667f3bcdp-1)
#define SB_TWO_THIRDS_HI BY_PRECISION(0x1.555556p-1f, 0x1.5555555555555p-1)
#define SB_TWO_THIRDS_LO BY_PRECISION(-0x1.555556p-26f, 0x1.5555555555555p-55)
#define SB_TWO_OVER_PI BY_PRECISION(0x1.45f306p-1f, 0x1.45f306dc9c883p-1)
#define SB_HALF_PI_HI BY_PRECISION(0x1.921fb6p+0f, 0x1.921fb54442d18p+0)
#define SB_HALF_PI_LO BY_PRECISION(-0x1.777a5cp-25f, 0x1.1a62633145c07p-54)
#define SB_HALF_PI_REST BY_PRECISION(-0x1.ee59dap-50f, -0x1.f1976b7ed8fbcp-110)

// exp has overflowed or underflowed beyond this.
#define SB_EXP_LIMIT BY_PRECISION(105.0f, 750.0)
// Below this, three pieces of pi/2 reduce an angle accurately.
#define SB_SMALL_ANGLE BY_PRECISION(0x1p15f, 0x1p30)

// 2/pi in binary: the integer part, then 1216 bits of the fraction.
SB_TABLE u64 kTwoOverPiBits[20] = {
    0x0000000000000000UL, 0xa2f9836e4e441529UL, 0xfc2757d1f534ddc0UL, 0xdb6295993c439041UL, 0xfe5163abdebbc561UL,
    0xb7246e3a424dd2e0UL, 0x06492eea09d1921cUL, 0xfe1deb1cb129a73eUL, 0xe88235f52ebb4484UL, 0xe99c7026b45f7e41UL,
    0x3991d639835339f4UL, 0x9c845f8bbdf9283bUL, 0x1ff897ffde05980fUL, 0xef2f118b5a0a6d1fUL, 0x6d367ecf27cb09b7UL,
    0x4f463f669e5fea2dUL, 0x7527bac7ebe5f17bUL, 0x3d0739f78a5292eaUL, 0x6bfb5fb11f8d5d08UL, 0x56033046fc7b6babUL};
