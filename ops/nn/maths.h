// The functions that neural networks need beyond rng/maths.h. Like those, they use only operations that IEEE 754
// rounds one way, have no branches, and are frozen: their results are part of the reproducible numerics.
#pragma once

#include <array>
#include <limits>
#include <type_traits>

#include "rng/maths.h"

namespace samebits::ops::nn {

// Polynomials, highest power first. Those of erf and erfc are mpmath's `chebyfit` of the function that they name.
template <class T>
struct Series;

template <>
struct Series<float> {
  static constexpr float kLowestExponent = -87.0F;  // exp of this is still a normal number
  // erf(x) / x - 1, of x^2 in [0, 1].
  static constexpr std::array kErf = {7.87587506e-05F, -0.000801686429F, 0.00518908742F, -0.026854212F,
                                      0.112835947F,    -0.376126267F,    0.128379166F};
  // exp(x^2) erfc(x) / t, of 2t - 1, where t = 3 / (x + 3) and x is in [0, 10.1].
  static constexpr std::array kErfc = {0.000111343268F, -0.000166558648F, -0.00102585639F, -0.000405639269F,
                                       0.00894548079F,  0.0398424255F,    0.103488878F,    0.196742806F,
                                       0.29446482F,     0.358002302F};
};

template <>
struct Series<double> {
  static constexpr double kLowestExponent = -708.0;
  static constexpr std::array kErf = {5.957176147748911e-11,   -1.1372848856791674e-09, 1.4659775274047436e-08,
                                      -1.6350312701054695e-07, 1.6461000484121368e-06,  -1.4925595266831182e-05,
                                      0.0001205533111164271,   -0.000854832698083379,   0.0052239776248180145,
                                      -0.026866170645076792,   0.11283791670954879,     -0.3761263890318375,
                                      0.1283791670955126};
  // For x in [0, 27.3].
  static constexpr std::array kErfc = {
      -5.43898168914635e-10,  2.145509677654928e-09,  8.312587216370008e-10,   -1.632095304869856e-08,
      1.3386854107875958e-08, 7.778819203933766e-08,  -1.3420403387303203e-07, -3.3320398123455664e-07,
      9.20815725155165e-07,   1.5832737856489772e-06, -5.823182058991016e-06,  -1.0132799160852593e-05,
      3.5853754667530714e-05, 9.225929950313979e-05,  -0.0001827698873658798,  -0.001011354002618885,
      -0.0004041388764874841, 0.0089424115416445,     0.03984258709579207,     0.10348908730018448,
      0.19674278570136686,    0.2944648177232946,     0.3580023023627799};
};

template <class T>
struct Functions : portable::Maths<T> {
  using Base = portable::Maths<T>;
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  static constexpr T kInfinity = std::numeric_limits<T>::infinity();
  static constexpr T kSqrtHalf = T(0.7071067811865475244L);

  template <std::size_t kCount>
  SB_FUNCTION T polynomial(const std::array<T, kCount>& coefficients, T x) {
    T result = coefficients[0];
#pragma GCC unroll 32
    for (std::size_t i = 1; i < kCount; ++i) result = std::fma(result, x, coefficients[i]);
    return result;
  }

  // Writes exp(x) as scale * (1 + the returned value), for an x whose exp is a normal number.
  SB_FUNCTION T split_exp(T x, T* scale) {
    constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
    constexpr T kRounder = T(3) * T(Bits{1} << (kFractionBits - 1));
    constexpr T kLn2High = T(0x1.62e42fefa39efp-1);
    constexpr T kLn2Low = sizeof(T) == 4 ? T(-0x1.05c610p-29) : T(0x1.abc9e3b39803fp-56);
    const T rounded = std::fma(x, T(0x1.71547652b82fep+0), kRounder);
    const T n = rounded - kRounder;
    const T r = std::fma(n, -kLn2Low, std::fma(n, -kLn2High, x));
    const Bits exponent = __builtin_bit_cast(Bits, rounded) + (std::numeric_limits<T>::max_exponent - 1);
    *scale = __builtin_bit_cast(T, exponent << kFractionBits);
    return std::fma(r * r, Base::exp_series(r), r);
  }

  // exp(x) for x <= 0, but 0 where that would be nearly subnormal. Subnormal results take a processor a hundred
  // times as long, and every masked position of a softmax would have one.
  SB_FUNCTION T decay(T x) {
    const bool vanishes = x < Series<T>::kLowestExponent;
    T scale;
    const T rest = split_exp(vanishes ? T(0) : x, &scale);
    return vanishes ? T(0) : std::fma(scale, rest, scale);
  }

  SB_FUNCTION T expm1(T x) {
    T scale;
    const T rest = split_exp(std::fabs(x) > 40 ? T(-40) : x, &scale);
    const T result = x > 40 ? Base::own_exp(x > 40 ? x : T(0)) : std::fma(scale, rest, scale - 1);
    return x == 0 ? x : result;
  }

  SB_FUNCTION T logistic(T x) {
    const T e = decay(-std::fabs(x));
    return (x < 0 ? e : T(1)) / (1 + e);
  }

  // log(1 + exp(x)).
  SB_FUNCTION T softplus(T x) { return (x > 0 ? x : T(0)) + Base::own_log1p(decay(-std::fabs(x))); }

  // exp(x^2) erfc(x), for x >= 0.
  SB_FUNCTION T scaled_erfc(T x) {
    const T t = 3 / (x + 3);
    return t * polynomial(Series<T>::kErfc, std::fma(T(2), t, T(-1)));
  }

  SB_FUNCTION T erf_of_small(T x) { return std::fma(x, polynomial(Series<T>::kErf, x * x), x); }

  SB_FUNCTION T erf(T x) {
    const T large = std::copysign(std::fma(-decay(-x * x), scaled_erfc(std::fabs(x)), T(1)), x);
    return std::fabs(x) < 1 ? erf_of_small(x) : large;
  }

  SB_FUNCTION T erfc(T x) {
    const T z = std::fabs(x) > 28 ? T(28) : std::fabs(x);
    const T square = z * z;
    const T tail = Base::exp_of_pair(-square, std::fma(-z, z, square)) * scaled_erfc(z);
    return x < T(0.5) ? (x > -1 ? 1 - erf_of_small(x) : 2 - tail) : tail;
  }

  // The normal distribution's function at x. `bell` is exp(-x^2 / 2).
  SB_FUNCTION T normal_below(T x, T bell) {
    const T tail = T(0.5) * bell * scaled_erfc(std::fabs(x) * kSqrtHalf);
    return x < 0 ? tail : 1 - tail;
  }

  SB_FUNCTION T gelu(T x) { return x * normal_below(x, decay(T(-0.5) * x * x)); }

  SB_FUNCTION T gelu_slope(T x) {
    const T bell = decay(T(-0.5) * x * x);
    return std::fma(x * T(0.3989422804014326779L), bell, normal_below(x, bell));
  }

  // GELU's approximation by tanh is x times the logistic function of x (kLinear + kCubic x^2).
  static constexpr T kLinear = T(1.5957691216057307118L);
  static constexpr T kCubic = T(1.5957691216057307118L * 0.044715L);

  SB_FUNCTION T gelu_tanh(T x) { return x * logistic(x * std::fma(kCubic * x, x, kLinear)); }

  // The slope of x logistic(u), where `inner_slope` is x times the slope of u.
  SB_FUNCTION T gated_slope(T u, T inner_slope) {
    const T e = decay(-std::fabs(u));
    const T larger = 1 / (1 + e);
    const T smaller = e * larger;
    return std::fma(larger * smaller, inner_slope, u < 0 ? smaller : larger);
  }

  SB_FUNCTION T gelu_tanh_slope(T x) {
    return gated_slope(x * std::fma(kCubic * x, x, kLinear), x * std::fma(3 * kCubic * x, x, kLinear));
  }

  SB_FUNCTION T mish_slope(T x) {
    const T t = Base::own_tanh(softplus(x));
    return std::fma(x * logistic(x), std::fma(-t, t, T(1)), t);
  }

  // In float64 for both types. The angle is taken from the nearest of 0, atan(1/2), pi/4, atan(2) and pi/2.
  SB_FUNCTION T atan(T argument) {
    const double x = std::fabs(static_cast<double>(argument));
    const double centre = x < 0.3 ? 0.0 : (x < 0.72 ? 0.5 : (x < 1.4 ? 1.0 : 2.0));
    const double near =
        x < 0.3 ? 0.0 : (x < 0.72 ? 0.4636476090008061 : (x < 1.4 ? 0.7853981633974483 : 1.1071487177940904));
    const double t = (x < 4 ? x - centre : -1.0) / (x < 4 ? std::fma(x, centre, 1.0) : x);
    double series = 0;
#pragma GCC unroll 16
    for (int power = 31; power > 1; power -= 2) series = std::fma(series, -t * t, 1.0 / power);
    const double angle = (x < 4 ? near : 1.5707963267948966) + std::fma(-t * t * t, series, t);
    return std::copysign(static_cast<T>(angle), argument);
  }
};

}  // namespace samebits::ops::nn
