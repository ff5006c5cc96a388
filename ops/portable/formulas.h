// What each elementwise op computes, for the CPU, for OpenCL and for the oracle alike.
//
// A row is X(name, result type, statements). The statements set `r` from the operands `a` and `b`, of type T, and
// from `mask`. U is the unsigned type of T's size. A bool is an i32 here, and a narrow float is a float.
#pragma once

// clang-format off

// Rounded as IEEE 754 says. maximum and minimum pass NaN on and put -0 below +0, so their order never matters.
#define SB_REAL_FORMULAS(X) \
  X(negative, T, r = -a) \
  X(abs, T, r = fabs(a)) \
  X(sign, T, r = a > 0 ? (T)1 : (a < 0 ? (T)-1 : fabs(a))) \
  X(floor, T, r = floor(a)) \
  X(sqrt, T, r = sqrt(a)) \
  X(relu, T, r = a <= 0 ? (T)0 : a) \
  X(add, T, r = a + b) \
  X(subtract, T, r = a - b) \
  X(multiply, T, r = a * b) \
  X(divide, T, r = a / b) \
  X(maximum, T, r = a > b ? a : b; r = a == b ? (a == 0 ? a + b : a) : r; r = a != a ? a : r) \
  X(minimum, T, r = a < b ? a : b; r = a == b ? (a == 0 ? copysign(a, copysign((T)1, a) + copysign((T)1, b) - 1) : a) : r; \
                r = a != a ? a : r) \
  X(mod, T, const T rest = fmod(a, b); \
            r = rest == 0 ? copysign(rest, b) : ((rest < 0) != (b < 0) ? rest + b : rest)) \
  X(floor_divide, T, const T rest = fmod(a, b); \
                     const T near = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0); \
                     const T whole = floor(near) + (near - floor(near) > (T)0.5f ? 1 : 0); \
                     r = b == 0 ? a / b : (near == 0 ? copysign(near, a / b) : whole)) \
  X(to_int32, i32, r = fabs(a) < (T)0x1p31f ? (i32)a : (a > 0 ? 0x7fffffff : (a < 0 ? -0x7fffffff - 1 : 0))) \
  X(to_int64, i64, const i64 largest = 0x7fffffffffffffffL; \
                   r = fabs(a) < (T)0x1p63f ? (i64)a : (a > 0 ? largest : (a < 0 ? -largest - 1 : 0))) \
  X(to_float16, float, r = round_to_float16(F(odd_float)(a))) \
  X(to_bfloat16, float, r = round_to_bfloat16(F(odd_float)(a)))

// A row is X(name, our own, the device's library's). Reproducible numerics use the first, native ones the second.
#define SB_APPROXIMATIONS(X) \
  X(exp, F(own_exp)(a), exp(a)) \
  X(log, F(own_log)(a), log(a)) \
  X(log1p, F(own_log1p)(a), log1p(a)) \
  X(tanh, F(own_tanh)(a), tanh(a)) \
  X(sigmoid, F(own_sigmoid)(a), (a < 0 ? exp(a) : (T)1) / (1 + exp(-fabs(a)))) \
  X(sin, F(own_sine)(a, 0), sin(a)) \
  X(cos, F(own_sine)(a, 1), cos(a)) \
  X(pow, F(own_pow)(a, b), pow(a, b))

// Overflow wraps, and a zero divisor gives 0, as in NumPy.
#define SB_INTEGER_FORMULAS(X) \
  X(negative, T, r = (T)(0 - (U)a)) \
  X(abs, T, r = (T)abs(a)) \
  X(sign, T, r = a > 0 ? 1 : (a < 0 ? -1 : 0)) \
  X(floor, T, r = a) \
  X(relu, T, r = a < 0 ? 0 : a) \
  X(add, T, r = (T)((U)a + (U)b)) \
  X(subtract, T, r = (T)((U)a - (U)b)) \
  X(multiply, T, r = (T)((U)a * (U)b)) \
  X(maximum, T, r = a > b ? a : b) \
  X(minimum, T, r = a < b ? a : b) \
  X(mod, T, const T rest = a % (b == 0 || b == -1 ? 1 : b); \
            r = rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest) \
  X(floor_divide, T, const T divisor = b == 0 || b == -1 ? 1 : b; \
                     const T whole = a / divisor - (a % divisor != 0 && (a < 0) != (b < 0) ? 1 : 0); \
                     r = b == 0 ? 0 : (b == -1 ? (T)(0 - (U)a) : whole)) \
  X(to_int32, i32, r = (i32)a) \
  X(to_int64, i64, r = (i64)a) \
  X(to_float16, float, r = round_to_float16(odd_float_of_integer(a))) \
  X(to_bfloat16, float, r = round_to_bfloat16(odd_float_of_integer(a)))

// For floats and integers alike. Mesa folds a * 0 to 0, so isfinite halves instead.
#define SB_COMMON_FORMULAS(X) \
  X(isfinite, i32, r = (a == a) & ((a == 0) | (a / 2 != a))) \
  X(isnan, i32, r = a != a) \
  X(logical_not, i32, r = a == 0) \
  X(logical_and, i32, r = (a != 0) & (b != 0)) \
  X(logical_or, i32, r = (a != 0) | (b != 0)) \
  X(less, i32, r = a < b) \
  X(less_equal, i32, r = a <= b) \
  X(greater, i32, r = a > b) \
  X(greater_equal, i32, r = a >= b) \
  X(equal, i32, r = a == b) \
  X(not_equal, i32, r = a != b) \
  X(where, T, r = mask != 0 ? a : b) \
  X(to_bool, i32, r = a != 0) \
  X(to_float32, float, r = (float)a) \
  SB_IF_FLOAT64(X(to_float64, double, r = (double)a))

// clang-format on

#if !defined(__OPENCL_VERSION__) || defined(SB_FLOAT64)
#define SB_IF_FLOAT64(code) code
#else
#define SB_IF_FLOAT64(code)
#endif

// The row that only some devices have comes last, so that the others' codes are the same everywhere.
#define SB_REAL_CODE(name, result, body) real_##name,
#define SB_APPROXIMATION_CODES(name, own, library) own_##name##_code, library_##name,
#define SB_INTEGER_CODE(name, result, body) integer_##name,
#define SB_COMMON_CODE(name, result, body) common_##name,
enum Code {
  SB_REAL_FORMULAS(SB_REAL_CODE) SB_APPROXIMATIONS(SB_APPROXIMATION_CODES) SB_INTEGER_FORMULAS(SB_INTEGER_CODE)
      SB_COMMON_FORMULAS(SB_COMMON_CODE) kCodeCount
};
