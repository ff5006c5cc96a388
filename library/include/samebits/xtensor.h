// Tensors from and to xtensor's arrays. Only a program that includes this header needs xtensor.
#pragma once

#if __has_include(<xtensor/containers/xarray.hpp>)
#include <xtensor/containers/xarray.hpp>
#else
#include <xtensor/xarray.hpp>
#endif

#include <algorithm>
#include <type_traits>

#include "samebits/tensor.h"

namespace samebits {

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_same_v<T, float>) {
    return DType::float32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::float64;
  } else {
    static_assert(std::is_integral_v<T> && std::is_signed_v<T> && (sizeof(T) == 4 || sizeof(T) == 8),
                  "a Tensor holds bool, float, double, or signed integers of 32 or 64 bits: use xt::cast");
    return sizeof(T) == 4 ? DType::int32 : DType::int64;
  }
}

// Copies the bits of an array, a view or a lazy expression, of any layout. Its element type gives the dtype.
template <class E>
Tensor to_tensor(const xt::xexpression<E>& expression) {
  using T = std::remove_cv_t<typename E::value_type>;
  const xt::xarray<T, xt::layout_type::row_major> dense = expression;
  return Tensor::from_bytes(dtype_of<T>(), Shape(dense.shape().begin(), dense.shape().end()), dense.data(),
                            dense.size() * sizeof(T));
}

// Copies the bits of a tensor whose dtype is T's. Any other throws Error, so that nothing is rounded unseen.
template <class T>
xt::xarray<T, xt::layout_type::row_major> to_xarray(const Tensor& tensor) {
  if (tensor.dtype() != dtype_of<T>()) {
    throw Error("to_xarray: the tensor's dtype is not the element type asked for; apply the op \"cast\" first");
  }
  auto array = xt::xarray<T, xt::layout_type::row_major>::from_shape(tensor.shape());
  std::copy_n(static_cast<const T*>(tensor.bytes()), array.size(), array.data());
  return array;
}

}  // namespace samebits
