// Strided memory that the caller owns. The kernels of this folder read and write it, and check it first.
#pragma once

#include <hwy/aligned_allocator.h>

#include <new>
#include <optional>

#include "ops/cpu/workers.h"
#include "ops/tensor.h"

namespace samebits::ops::nn {

using cpu::Workers;
using std::int64_t;

struct Array {
  void* data = nullptr;
  DType dtype = DType::float32;
  Shape shape;
  Shape strides;  // in elements, and never negative

  int64_t rank() const { return std::ssize(shape); }
  int64_t size() const;
  bool dense() const;  // row-major, without gaps

  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }
};

using OptionalArray = std::optional<Array>;

template <class T>
T* data_or_null(const OptionalArray& array) {
  return array ? array->as<T>() : nullptr;
}

// Throws Error with `complaint` unless the condition holds.
void require(bool condition, const char* complaint);

// Throws Error unless the array is dense, and has this type and number of elements.
void require_dense(const Array& array, DType dtype, int64_t size);
void require_dense(const OptionalArray& array, DType dtype, int64_t size);

// The strides with which `array` fills `shape`. Throws Error if it does not broadcast.
Shape broadcast_strides(const Array& array, const Shape& shape);

// Calls `body` with a zero of float or double. Throws Error for other types.
template <class Body>
decltype(auto) with_real_type(DType dtype, Body&& body) {
  require(dtype == DType::float32 || dtype == DType::float64, "expected float32 or float64");
  return dtype == DType::float32 ? body(float{}) : body(double{});
}

// Aligned for any vector, and not initialised.
template <class T>
hwy::AlignedFreeUniquePtr<T[]> scratch(int64_t count) {
  auto memory = hwy::AllocateAligned<T>(std::max<int64_t>(count, 1));
  if (!memory) throw std::bad_alloc();
  return memory;
}

}  // namespace samebits::ops::nn
