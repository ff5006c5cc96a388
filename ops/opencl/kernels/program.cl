// All built-in kernels, as one program for 32-bit types and one, built only when needed, for 64-bit types.
// A driver's cost is mostly per program and per work-group size, so neither depends on what a scenario does.
//
// The host defines SB_CPU, SB_WIDE, SB_FLOAT64 and SB_ATOMICS where they apply, and the SB_ constants it shares.
// On a CPU a work-group is one work-item, whose loops the compiler vectorises. Elsewhere it is SB_LANES work-items.
#include "rng/portable/prelude.h"
#include <Random123/philox.h>
#include "rng/portable/constants.h"
#include "rng/portable/source.h"
#include "ops/portable/narrow.h"
#include "ops/portable/formulas.h"

#if defined(SB_WIDE) && defined(SB_ATOMICS)
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif

#define JOIN(a, b) JOIN_EXPANDED(a, b)
#define JOIN_EXPANDED(a, b) a##b

// Each work-item takes `share` consecutive items.
#define FOR_EACH(item, count, share) \
  for (u32 item = get_global_id(0) * (share), end = min(item + (share), count); item < end; ++item)

enum Reducer { kSum, kMax, kMin };

#define SB_BITS 32
#include "rng/portable/exponential.h"
#include "rng/portable/trigonometric.h"
#include "rng/portable/distributions.h"
SB_FUNCTION float odd_float_32(float x) { return x; }

#ifdef SB_FLOAT64
#undef SB_BITS
#define SB_BITS 64
#include "rng/portable/exponential.h"
#include "rng/portable/trigonometric.h"
SB_FUNCTION float odd_float_64(double x) { return odd_float_of_double(x); }
#endif

#include "ops/opencl/kernels/map.cl"

#undef SB_BITS
#ifdef SB_WIDE
#define SB_BITS 64
#include "rng/portable/distributions.h"
#else
#define SB_BITS 32
#include "rng/portable/precision.h"
#include "ops/opencl/kernels/layout.cl"
#endif

#include "ops/opencl/kernels/draw.cl"

#define T BY_PRECISION(int, long)
#define U UINT
#define TYPED(name) name##_integer
#define LARGEST BY_PRECISION(INT_MAX, LONG_MAX)
#define SMALLEST BY_PRECISION(INT_MIN, LONG_MIN)
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#define FORMULAS SB_INTEGER_FORMULAS
#define PREFIX integer
#define TERM BY_PRECISION(uint, ulong)
#include "ops/opencl/kernels/typed.cl"

#if SB_BITS == 32 || defined(SB_FLOAT64)
#define T REAL
#define U UINT
#define TYPED(name) name##_real
#define LARGEST ((T)INFINITY)
#define SMALLEST (-(T)INFINITY)
#define MULTIPLY_ADD fma
#define FORMULAS SB_REAL_FORMULAS
#define PREFIX real
#define TERM REAL
#include "ops/opencl/kernels/typed.cl"
#endif
