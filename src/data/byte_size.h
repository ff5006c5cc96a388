#pragma once

#include <cstddef>
#include <optional>

#include "ops/tensor.h"

namespace samebits::data {

// The bytes that a shape read from a file needs; nothing when a size is negative or the product overflows.
inline std::optional<std::size_t> byte_size(const ops::Shape& shape, std::size_t element_size) {
  auto nonzero_product = static_cast<std::int64_t>(element_size);
  bool empty = false;
  for (const std::int64_t size : shape) {
    empty = empty || size == 0;
    if (size < 0 || (size > 0 && __builtin_mul_overflow(nonzero_product, size, &nonzero_product))) return std::nullopt;
  }
  return empty ? 0 : nonzero_product;
}

}  // namespace samebits::data
