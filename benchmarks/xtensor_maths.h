// exp and tanh by xtensor with xsimd, for each SIMD target of x86-64.
#pragma once

#include <cstddef>

namespace samebits::benchmarks {

enum class Function { exp, tanh };

#pragma GCC visibility push(default)
void xtensor_avx512(Function function, const float* x, std::size_t count, float* out);
void xtensor_avx2(Function function, const float* x, std::size_t count, float* out);
#pragma GCC visibility pop

}  // namespace samebits::benchmarks
