// Users' kernels, and the calling conventions of docs/custom-kernels.md.
#pragma once

#include "ops/opencl/runtime.h"

namespace samebits::ops::opencl {

class Custom {
 public:
  // Throws Error when the source does not build or the kernel does not fit the op's convention.
  Custom(Runtime& runtime, const CustomKernel& definition);

  std::int64_t local_size() const { return local_size_; }

  // No operand is empty. `device` lays the operands out for the kernel.
  Tensor run(Device& device, const Call& call, std::span<const Tensor> inputs, const Type& result) const;

 private:
  void choose_local_size(const CustomKernel& definition);

  Runtime& runtime_;
  OwnedProgram program_;
  OwnedKernel kernel_;
  std::int64_t local_size_ = 0;
  bool takes_scratch_ = false;
};

}  // namespace samebits::ops::opencl
