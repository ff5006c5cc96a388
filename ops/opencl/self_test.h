#pragma once

#include "ops/device.h"

namespace samebits::ops::opencl {

// Throws DeviceError unless the device's float32 arithmetic gives the CPU's bits where devices are known to differ.
void require_exact_arithmetic(Device& device);

}  // namespace samebits::ops::opencl
