// What our kernels are measured against. Each baseline writes float32 results into memory that it set aside beforehand.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "benchmarks/xtensor_maths.h"
#include "ops/shapes.h"
#include "rng/draw.h"

namespace samebits::benchmarks {

// One timed call. It returns its results on the host, where they last until the next call.
using Work = std::function<std::span<const float>()>;

Work random123_uniform(const rng::Draw& draw);
Work vector_sum(const ops::Tensor& x);
Work libm_maths(Function function, const ops::Tensor& x);
// On the SIMD target that our kernels use. Throws where that is neither AVX-512 nor AVX2.
Work xtensor_maths(Function function, const ops::Tensor& x);
Work openblas_product(const ops::Product& product, const ops::Tensor& a, const ops::Tensor& b, int threads);

// `device` is an id such as "opencl:0". The product has no transposed operand.
Work clblast_product(const std::string& device, const ops::Product& product, const ops::Tensor& a,
                     const ops::Tensor& b);
Work clblast_sum(const std::string& device, const ops::Tensor& x);

}  // namespace samebits::benchmarks
