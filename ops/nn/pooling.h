// Averages over boxes, for pooling in up to three dimensions. Sums are taken in float64, in row-major order.
#pragma once

#include "ops/nn/array.h"

namespace samebits::ops::nn {

// A box's extent along one axis. Its sum is divided by the product of its axes' divisors.
struct Window {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t divisor = 1;
};

// For each of the last axes of x, the window of each position in y. Both arrays are dense.
using Windows = std::vector<std::vector<Window>>;

void average_pool(Workers& workers, const Array& y, const Array& x, const Windows& windows);
void average_pool_backward(Workers& workers, const Array& x, const Array& y, const Windows& windows);

}  // namespace samebits::ops::nn
