// Immutable, dense, row-major tensors. Copies share storage.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "samebits/error.h"

#pragma GCC visibility push(default)
namespace samebits {

enum class DType : std::uint8_t { boolean, int32, int64, float16, bfloat16, float32, float64 };

using Shape = std::vector<std::int64_t>;

class Tensor {
 public:
  // Each value is rounded once, to nearest even.
  Tensor(DType dtype, const Shape& shape, const std::vector<double>& values);
  // Copies `size` bytes. A bool takes one.
  static Tensor from_bytes(DType dtype, const Shape& shape, const void* bytes, std::size_t size);

  DType dtype() const;
  const Shape& shape() const;
  std::vector<double> values() const;
  // Valid while a copy of the tensor lives.
  const void* bytes() const;
  std::size_t byte_count() const;

 private:
  friend struct TensorAccess;
  struct State;
  explicit Tensor(std::shared_ptr<const State> state);
  std::shared_ptr<const State> state_;
};

}  // namespace samebits
#pragma GCC visibility pop
