#include "ops/device.h"

#include <fmt/format.h>

#include "ops/cpu/kernels.h"
#include "ops/opencl/device.h"

namespace samebits::ops {

DType data_dtype(const Op& op, std::span<const Type> inputs) { return inputs[op.name == "where" ? 1 : 0].dtype; }

std::vector<DeviceInfo> list_devices() {
  std::vector<DeviceInfo> devices = opencl::list();
  devices.insert(devices.begin(), cpu::open(Numerics::native, 1)->info());
  return devices;
}

std::unique_ptr<Device> open_device(std::string_view id, Numerics numerics, int threads) {
  if (id == "cpu") return cpu::open(numerics, threads);
  if (id == "opencl") return opencl::open("opencl:0", numerics);
  if (id.starts_with("opencl:")) return opencl::open(id, numerics);
  throw DeviceError(fmt::format("there is no device '{}'; use cpu, opencl or opencl:N", id));
}

}  // namespace samebits::ops
