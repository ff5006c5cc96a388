// Sums, scans, products, scatters and draws. docs/numerics.md gives their orders.
#pragma once

#include "ops/nn/array.h"

namespace samebits::ops::nn {

// These two take a dense x as [outer, length, inner], and work along its middle axis.
void sum(Workers& workers, const Array& out, const Array& x, int64_t outer, int64_t length, int64_t inner);
void scan(Workers& workers, const Array& out, const Array& x, int64_t outer, int64_t length, int64_t inner,
          bool multiplies);

// Two matrices, or two batches of them, into a dense result. The bias broadcasts.
void matmul(Workers& workers, const Array& out, const Array& a, const Array& b, const OptionalArray& bias);

// Adds row i of the updates to row indices[i], in order. Throws std::out_of_range for a row that `out` lacks.
void add_rows(Workers& workers, const Array& out, const Array& indices, const Array& updates);

// "uniform", "normal" or "bernoulli", from the start of a stream.
void draw(Workers& workers, const std::string& distribution, const Array& out, std::uint64_t key, std::uint64_t high,
          double probability);

}  // namespace samebits::ops::nn
