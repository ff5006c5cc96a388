#include "ops/opencl/self_test.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "ops/backend.h"
#include "ops/oracle.h"

namespace samebits::ops::opencl {
namespace {

struct Check {
  std::string_view op;
  double scale;  // of the first operand
  std::string_view failure;
};

// pow shows a broken fma at once, because it uses fma to recover the rounding errors of products.
constexpr std::array<Check, 4> kChecks = {{
    {"multiply", 0x1p-135, "it does not keep subnormal numbers"},
    {"divide", 1, "its division is not correctly rounded"},
    {"sqrt", 1, "its square root is not correctly rounded"},
    {"pow", 1, "it does not fuse multiply-adds exactly as written"},
}};

// Numbers with full mantissas, from `scale` to 8 times as much.
Tensor samples(double stride, double scale) {
  std::array<double, 64> values{};
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = scale * (1 + std::fmod(stride * static_cast<double>(i + 1), 7));
  return Tensor::from_doubles({DType::float32, {std::ssize(values)}}, values);
}

}  // namespace

void require_exact_arithmetic(Device& device) {
  const std::unique_ptr<Device> cpu = open_device("cpu", Numerics::reproducible, 1);
  for (const Check& check : kChecks) {
    const Call call{&op(check.op)};
    const std::array operands = {samples(0.6180339887, check.scale), samples(2.7182818285, 1)};
    const std::span<const Tensor> inputs(operands.data(), call.op->arity);
    const Difference difference = compare(evaluate(device, call, inputs), evaluate(*cpu, call, inputs));
    if (difference.count == 0) continue;
    throw DeviceError(
        fmt::format("{} ({}) fails the self-test for reproducible numerics: {} ({} gave {} instead of {})",
                    device.info().id, device.info().name, check.failure, check.op, static_cast<float>(difference.left),
                    static_cast<float>(difference.right)));
  }
}

}  // namespace samebits::ops::opencl
