#include "ops/device.h"

#include <fmt/core.h>

#include "ops/cpu/kernels.h"

namespace samebits::ops {

DType data_dtype(const Op& op, std::span<const Type> inputs) { return inputs[op.name == "where" ? 1 : 0].dtype; }

std::vector<DeviceInfo> list_devices() { return {cpu::open(Numerics::native, 1)->info()}; }

std::unique_ptr<Device> open_device(std::string_view id, Numerics numerics, int threads) {
  if (id == "cpu") return cpu::open(numerics, threads);
  throw DeviceError(fmt::format("there is no device '{}'", id));
}

}  // namespace samebits::ops
