// Between the library's public types and the project's own, which are free to change.
#pragma once

#include <new>

#include "ops/tensor.h"
#include "samebits/tensor.h"

namespace samebits {

struct Tensor::State {
  ops::Tensor tensor;
};

struct TensorAccess {
  static Tensor wrap(ops::Tensor tensor) {
    return Tensor(std::make_shared<const Tensor::State>(Tensor::State{std::move(tensor)}));
  }
  static const ops::Tensor& unwrap(const Tensor& tensor) { return tensor.state_->tensor; }
};

inline ops::DType internal_dtype(DType dtype) {
  static_assert(static_cast<int>(DType::float64) == static_cast<int>(ops::DType::float64));
  return static_cast<ops::DType>(dtype);
}

// The types of the project's own exceptions are hidden from callers.
template <class Body>
decltype(auto) with_public_errors(const Body& body) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw Error(error.what());
  }
}

}  // namespace samebits
