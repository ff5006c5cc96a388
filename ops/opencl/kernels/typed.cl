// The kernels that exist for each working type T. TERM is T, or its unsigned twin, on which overflow wraps.

#define CODE(name) JOIN(PREFIX, _##name)
#define COMBINE_CASE(name, result, body) \
  case JOIN(PREFIX, _##name): {          \
    result r;                            \
    body;                                \
    return (T)r;                         \
  }

// Called with a constant code, so that only one formula is left of it.
SB_FUNCTION T TYPED(combine)(int code, T a, T b) {
  switch (code) { FORMULAS(COMBINE_CASE) }
  return a;
}

#include "ops/opencl/kernels/reduce.cl"
#include "ops/opencl/kernels/multiply.cl"
#include "ops/opencl/kernels/scatter.cl"

#undef T
#undef U
#undef TYPED
#undef LARGEST
#undef SMALLEST
#undef MULTIPLY_ADD
#undef FORMULAS
#undef PREFIX
#undef TERM
