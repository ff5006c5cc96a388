// Tensors in host memory, as kernels make and read them.
#pragma once

#include <cstdint>

#include "ops/tensor.h"

namespace samebits::ops {

// Kernels index with 32 bits.
constexpr std::int64_t kMaxElements = 0x7fffffff;
constexpr std::size_t kMaxRank = 16;

inline std::size_t byte_count(const Type& type) { return element_count(type.shape) * size_of(type.dtype); }

// Counts bytes against what all tensors together may hold, which is half the machine's memory. Throws Error, where the
// system would rather let the allocation succeed and kill the process later.
class Reservation {
 public:
  explicit Reservation(std::size_t bytes);
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation();
  std::size_t bytes() const { return bytes_; }

 private:
  std::size_t bytes_;
};

// A new tensor whose contents are still to be written through `data`.
struct Blank {
  explicit Blank(const Type& type);
  Tensor tensor;
  std::byte* data;

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data);
  }
};

template <class T>
const T* values_of(const Tensor& tensor) {
  return reinterpret_cast<const T*>(tensor.bytes().data());
}

// The type that kernels compute in: float32 for the narrow floats and int32 for bool.
inline DType working_dtype(DType dtype) {
  if (dtype == DType::float16 || dtype == DType::bfloat16) return DType::float32;
  return dtype == DType::boolean ? DType::int32 : dtype;
}

// Calls `body` with a zero of the C++ type that `dtype` is computed in.
template <class Body>
decltype(auto) with_working_type(DType dtype, Body&& body) {
  switch (working_dtype(dtype)) {
    case DType::int32:
      return body(std::int32_t{});
    case DType::int64:
      return body(std::int64_t{});
    case DType::float64:
      return body(double{});
    default:
      return body(float{});
  }
}

// Calls `body` with a zero of the unsigned type of that many bytes.
template <class Body>
decltype(auto) with_element_size(std::size_t size, Body&& body) {
  switch (size) {
    case 1:
      return body(std::uint8_t{});
    case 2:
      return body(std::uint16_t{});
    case 4:
      return body(std::uint32_t{});
    default:
      return body(std::uint64_t{});
  }
}

}  // namespace samebits::ops
