// xsimd chooses its instructions when it is compiled, so this file is built once for each SIMD target, as a shared
// library that shows only the function that XTENSOR_MATHS names.
#include "benchmarks/xtensor_maths.h"

#define XTENSOR_USE_XSIMD
#if __has_include(<xtensor/containers/xadapt.hpp>)  // from xtensor 0.26
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/core/xmath.hpp>
#include <xtensor/core/xnoalias.hpp>
#else
#include <xtensor/xadapt.hpp>
#include <xtensor/xmath.hpp>
#include <xtensor/xnoalias.hpp>
#endif

namespace samebits::benchmarks {

void XTENSOR_MATHS(Function function, const float* x, std::size_t count, float* out) {
  const std::array shape{count};
  const auto arguments = xt::adapt(x, count, xt::no_ownership(), shape);
  auto results = xt::adapt(out, count, xt::no_ownership(), shape);
  static_assert(xt::xassign_traits<decltype(results), decltype(xt::exp(arguments))>::simd_linear_assign());
  if (function == Function::exp) {
    xt::noalias(results) = xt::exp(arguments);
  } else {
    xt::noalias(results) = xt::tanh(arguments);
  }
}

}  // namespace samebits::benchmarks
