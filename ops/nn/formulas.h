// The elementwise formulas that only PyTorch's programs use. Those of scenarios are in ops/portable/formulas.h.
//
// A row is X(name, number of operands, result). The operands are a, b, c and d, of type T, and M is Functions<T>.
// The gradient comes first in a backward formula.
#pragma once

// clang-format off
#define SB_NN_FORMULAS(X) \
  X(expm1, 1, M::expm1(a)) \
  X(atan, 1, M::atan(a)) \
  X(erf, 1, M::erf(a)) \
  X(erfc, 1, M::erfc(a)) \
  X(rsqrt, 1, 1 / std::sqrt(a)) \
  X(is_below, 2, a < b ? T(1) : T(0)) \
  X(fma, 3, std::fma(a, b, c)) \
  X(add_scaled, 3, std::fma(c, b, a)) \
  X(lerp, 3, std::fma(std::fabs(c) < T(0.5) ? c : c - 1, b - a, std::fabs(c) < T(0.5) ? a : b)) \
  X(addcmul, 4, std::fma(d * b, c, a)) \
  X(addcdiv, 4, a + d * b / c) \
  X(gelu, 1, M::gelu(a)) \
  X(gelu_backward, 2, a * M::gelu_slope(b)) \
  X(gelu_tanh, 1, M::gelu_tanh(a)) \
  X(gelu_tanh_backward, 2, a * M::gelu_tanh_slope(b)) \
  X(silu, 1, a * M::logistic(a)) \
  X(silu_backward, 2, a * M::gated_slope(b, b)) \
  X(mish, 1, a * M::own_tanh(M::softplus(a))) \
  X(mish_backward, 2, a * M::mish_slope(b)) \
  X(sigmoid_backward, 2, a * (1 - b) * b) \
  X(tanh_backward, 2, a * std::fma(-b, b, T(1))) \
  X(softplus, 3, a * b > c ? a : M::softplus(a * b) / b) \
  X(softplus_backward, 4, b * c > d ? a : a * M::logistic(b * c)) \
  X(elu, 4, a > 0 ? a * c : M::expm1(a * d) * b)
// clang-format on
