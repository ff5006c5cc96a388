// A matrix product whose operands are found through tables of offsets. Every pass of a convolution is one, so no
// matrix of patches is ever built.
#pragma once

#include <span>

#include "ops/nn/array.h"

namespace samebits::ops::nn {

// The terms of a result are cut into chains of this many. This can never change; see docs/numerics.md.
constexpr int64_t kChainLength = 256;

// Where a matrix lies. The offsets and strides are in elements.
struct Placed {
  void* data = nullptr;
  int64_t group = 0;   // the stride from one group to the next
  int64_t column = 0;  // for b and c
};

// For each group, row i and column j:
//   c[c_rows[i] + j * c.column] = bias[j] + the sum over l of a[a_rows[i] + a_terms[l]] * b[b_terms[l] + j * b.column]
struct Contraction {
  DType dtype = DType::float32;
  int64_t groups = 1;
  int64_t columns = 0;
  Placed a, b, c;
  const void* bias = nullptr;  // null, or [groups, columns]
  std::span<const int64_t> a_rows, c_rows, a_terms, b_terms;
};

void contract(Workers& workers, const Contraction& contraction);

}  // namespace samebits::ops::nn
