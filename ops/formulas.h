// The portable formulas as C++: Formula<code>::apply(a, b, mask).
#pragma once

#include <type_traits>

#include "rng/maths.h"

namespace samebits::portable {

using std::cos;
using std::exp;
using std::fmod;
using std::log;
using std::log1p;
using std::pow;
using std::sin;
using std::tanh;

#include "ops/portable/formulas.h"
#include "ops/portable/narrow.h"

template <class Real>
struct Helpers : Maths<Real> {
  SB_FUNCTION float odd_float(float x) { return x; }
  SB_FUNCTION float odd_float(double x) { return odd_float_of_double(x); }
};

enum class Operands : std::uint8_t { real, integer, any };

template <Code code>
struct Formula;

#define F(name) Helpers<T>::name
#define SB_DEFINE(code, operands, Result, body)                                        \
  template <>                                                                          \
  struct Formula<code> {                                                               \
    static constexpr Operands kOperands = Operands::operands;                          \
    template <class T, class U = std::conditional_t<sizeof(T) == 4, u32, u64>>         \
    SB_FUNCTION auto apply(T a, [[maybe_unused]] T b, [[maybe_unused]] i32 mask = 0) { \
      Result r;                                                                        \
      body;                                                                            \
      return r;                                                                        \
    }                                                                                  \
  };
#define SB_DEFINE_REAL(name, Result, body) SB_DEFINE(real_##name, real, Result, body)
#define SB_DEFINE_INTEGER(name, Result, body) SB_DEFINE(integer_##name, integer, Result, body)
#define SB_DEFINE_COMMON(name, Result, body) SB_DEFINE(common_##name, any, Result, body)
#define SB_DEFINE_APPROXIMATION(name, own, library) \
  SB_DEFINE(own_##name##_code, real, T, r = (own)) SB_DEFINE(library_##name, real, T, r = (library))
SB_REAL_FORMULAS(SB_DEFINE_REAL)
SB_APPROXIMATIONS(SB_DEFINE_APPROXIMATION)
SB_INTEGER_FORMULAS(SB_DEFINE_INTEGER)
SB_COMMON_FORMULAS(SB_DEFINE_COMMON)
#undef F

template <Code code, class T>
constexpr bool kTakes = Formula<code>::kOperands != (std::is_integral_v<T> ? Operands::real : Operands::integer);

// How reductions and products combine two values of a working type.
template <class T, Code real, Code integer>
SB_FUNCTION T combine(T a, T b) {
  return Formula < std::is_integral_v<T> ? integer : real > ::apply(a, b);
}

template <class T>
SB_FUNCTION T add(T a, T b) {
  return combine<T, real_add, integer_add>(a, b);
}

}  // namespace samebits::portable
