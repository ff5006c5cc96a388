// Shape arithmetic that both the shape rules and the kernels need. These throw Error without naming the op.
#pragma once

#include "ops/op.h"

namespace samebits::ops {

Shape broadcast_shapes(const Shape& left, const Shape& right);
Shape dense_strides(const Shape& shape);

// The axes counted from the front, in the order given. None may repeat.
std::vector<std::int64_t> resolve_axes(const std::vector<std::int64_t>& axes, const Shape& shape);

// A transpose's order of axes, which is the reverse when none is given.
std::vector<std::int64_t> transposed_axes(const std::vector<std::int64_t>& axes, const Shape& shape);

// A reduction's result shape, with or without the reduced axes as size 1.
Shape reduced_shape(const Shape& shape, const std::vector<std::int64_t>& axes, bool keepdims);

// Where a matrix's elements lie, counted in elements.
struct MatrixStrides {
  std::int64_t batch = 0;
  std::int64_t row = 0;
  std::int64_t column = 0;
};

// `batch` products of an m by k and a k by n matrix, into dense m by n results.
struct Product {
  std::int64_t batch = 1;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  MatrixStrides a;
  MatrixStrides b;
};

// For operands that matmul's shape rule accepts.
Product product_of(const Attributes& attributes, const Shape& a, const Shape& b);

// One axis of a strided copy: its length, and its stride in the source and in the destination.
struct Axis {
  std::int64_t length = 1;
  std::int64_t from = 0;
  std::int64_t to = 0;
};

// The same copy with as few axes as possible, but at least one.
std::vector<Axis> collapse(const Shape& shape, const Shape& from, const Shape& to);

// The copy that broadcasts a dense `source` to a dense `target`.
std::vector<Axis> broadcast_axes(const Shape& source, const Shape& target);

}  // namespace samebits::ops
