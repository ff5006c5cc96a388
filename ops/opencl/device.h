#pragma once

#include "ops/device.h"

namespace samebits::ops::opencl {

std::vector<DeviceInfo> list();

// Opens the device with that id, such as "opencl:0". Throws DeviceError.
std::unique_ptr<Device> open(std::string_view id, Numerics numerics);

}  // namespace samebits::ops::opencl
