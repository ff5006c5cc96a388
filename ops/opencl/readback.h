// Brings many tensors to the host for the price of one wait. Reading each by itself waits for its device each time.
#pragma once

#include "ops/tensor.h"

namespace samebits::ops::opencl {

// Whether reading the tensor would wait for a device.
bool is_unread(const Tensor& tensor);

// Afterwards none of them is unread. Throws DeviceError.
void read_back(std::span<const Tensor* const> tensors);

}  // namespace samebits::ops::opencl
