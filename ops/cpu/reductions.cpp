// Reductions of tensors: in the reproducible order, by thread, or to an index.
#include <cmath>

#include "ops/cpu/arithmetic.h"
#include "ops/cpu/kernels.h"
#include "ops/host.h"

namespace samebits::ops::cpu {
namespace {

// As frameworks do it: each thread sums its share, and the shares are added.
void sum_by_thread(Workers& workers, DType dtype, const std::byte* x, Extent extent, std::byte* out) {
  const std::int64_t shares = std::min<std::int64_t>(workers.count(), extent.length);
  const std::int64_t row_bytes = extent.inner * static_cast<std::int64_t>(size_of(dtype));
  std::vector<std::byte> partials(extent.outer * shares * row_bytes);
  workers.run(shares, [&](std::int64_t share) {
    Workers alone;
    const std::int64_t begin = extent.length * share / shares;
    const std::int64_t end = extent.length * (share + 1) / shares;
    for (std::int64_t outer = 0; outer < extent.outer; ++outer) {
      reduce_in_order(alone, dtype, Reducer::sum, x + (outer * extent.length + begin) * row_bytes,
                      {1, end - begin, extent.inner}, &partials[(outer * shares + share) * row_bytes]);
    }
  });
  reduce_in_order(workers, dtype, Reducer::sum, partials.data(), {extent.outer, shares, extent.inner}, out);
}

// The first NaN, or else the first of the largest.
template <class T>
void argmax(Workers& workers, const T* x, Extent extent, std::int32_t* out) {
  workers.split(extent.outer * extent.inner, 8 * extent.length, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t result = begin; result < end; ++result) {
      const T* terms = x + result / extent.inner * extent.length * extent.inner + result % extent.inner;
      std::int32_t best = 0;
      for (std::int32_t i = 1; i < extent.length && !std::isnan(terms[best * extent.inner]); ++i) {
        if (!(terms[i * extent.inner] <= terms[best * extent.inner])) best = i;
      }
      out[result] = best;
    }
  });
}

}  // namespace

Tensor reduce(Workers& workers, Numerics numerics, Reducer reducer, const Tensor& x, Extent extent,
              const Type& result) {
  Blank out(result);
  if (reducer == Reducer::argmax) {
    with_working_type(x.dtype(), [&]<class T>(T) { argmax(workers, values_of<T>(x), extent, out.as<std::int32_t>()); });
  } else if (numerics == Numerics::native && reducer == Reducer::sum && workers.count() > 1 &&
             extent.length >= kLargeAccumulation) {
    sum_by_thread(workers, x.dtype(), x.bytes().data(), extent, out.data);
  } else {
    reduce_in_order(workers, x.dtype(), reducer, x.bytes().data(), extent, out.data);
  }
  return std::move(out.tensor);
}

}  // namespace samebits::ops::cpu
