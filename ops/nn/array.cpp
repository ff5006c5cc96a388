#include "ops/nn/array.h"

#include <numeric>

namespace samebits::ops::nn {

int64_t Array::size() const { return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies()); }

bool Array::dense() const {
  int64_t expected = 1;
  for (int64_t axis = rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != expected) return size() == 0;
    expected *= shape[axis];
  }
  return true;
}

void require(bool condition, const char* complaint) {
  if (!condition) throw Error(complaint);
}

void require_dense(const Array& array, DType dtype, int64_t size) {
  require(array.dtype == dtype, "the tensors must have one dtype");
  require(array.size() == size, "the sizes of the tensors do not match");
  require(array.dense(), "expected a contiguous tensor");
}

void require_dense(const OptionalArray& array, DType dtype, int64_t size) {
  if (array) require_dense(*array, dtype, size);
}

Shape broadcast_strides(const Array& array, const Shape& shape) {
  const int64_t missing = std::ssize(shape) - array.rank();
  require(missing >= 0, "a tensor has more dimensions than the result that it must broadcast to");
  Shape strides(shape.size());
  for (int64_t axis = 0; axis < array.rank(); ++axis) {
    if (array.shape[axis] == 1) continue;
    if (array.shape[axis] != shape[missing + axis]) {
      throw Error("The size of a tensor (" + std::to_string(array.shape[axis]) +
                  ") must match the size of the result (" + std::to_string(shape[missing + axis]) + ") at dimension " +
                  std::to_string(missing + axis));
    }
    strides[missing + axis] = array.strides[axis];
  }
  return strides;
}

}  // namespace samebits::ops::nn
