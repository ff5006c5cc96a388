// Ordered sums and products on plain memory, which scenarios and the kernels for PyTorch share.
#pragma once

#include "ops/backend.h"
#include "ops/cpu/workers.h"

namespace samebits::ops::cpu {

// `dtype` is a working type, and no extent is 0.
void reduce_in_order(Workers& workers, DType dtype, Reducer reducer, const void* x, Extent extent, void* out);

// Where the matrices of a Product are.
struct Matrices {
  const void* a = nullptr;
  const void* b = nullptr;
  void* c = nullptr;
  std::int64_t c_row = 0;      // the stride of c's rows, where they are not adjacent
  bool resume = false;         // the chains go on from c, instead of starting at +0
  const void* bias = nullptr;  // added to the finished results
  MatrixStrides bias_strides;
};

// `dtype` is a working type, and no size is 0. The operands may have any strides.
void multiply(Workers& workers, DType dtype, const Product& product, const Matrices& matrices);

// out[j * out_row + i] = x[i * x_row + j], for float32 and float64.
void transpose(DType dtype, const void* x, std::int64_t rows, std::int64_t columns, std::int64_t x_row, void* out,
               std::int64_t out_row);

}  // namespace samebits::ops::cpu
