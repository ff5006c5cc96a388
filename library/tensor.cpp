#include "library/internal.h"
#include "src/engine/journal.h"

namespace samebits {

Tensor::Tensor(std::shared_ptr<const State> state) : state_(std::move(state)) {}

Tensor::Tensor(DType dtype, const Shape& shape, const std::vector<double>& values)
    : Tensor(with_public_errors([&] {
        return TensorAccess::wrap(ops::Tensor::from_doubles({internal_dtype(dtype), shape}, values));
      })) {}

Tensor Tensor::from_bytes(DType dtype, const Shape& shape, const void* bytes, std::size_t size) {
  const std::span contents(static_cast<const std::byte*>(bytes), size);
  return with_public_errors([&] {
    return TensorAccess::wrap(ops::Tensor::from_bytes({internal_dtype(dtype), shape}, contents));
  });
}

DType Tensor::dtype() const { return static_cast<DType>(state_->tensor.dtype()); }
const Shape& Tensor::shape() const { return state_->tensor.shape(); }
std::size_t Tensor::byte_count() const { return state_->tensor.size() * ops::size_of(state_->tensor.dtype()); }

std::vector<double> Tensor::values() const {
  return with_public_errors([&] { return engine::leading_values(state_->tensor, state_->tensor.size()); });
}

const void* Tensor::bytes() const {
  return with_public_errors([&] { return state_->tensor.bytes().data(); });
}

}  // namespace samebits
