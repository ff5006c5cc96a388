#include "ops/backend.h"
#include "ops/host.h"
#include "ops/oracle/tally.h"

namespace samebits::ops {
namespace oracle {

Tensor as_float64(Device& cpu, const Tensor& x) {
  return x.dtype() == DType::float64 ? x : evaluate(cpu, {&op("cast"), {.dtype = DType::float64}}, {&x, 1});
}

bool holds_subnormals(const Tensor& x) {
  const Format format(working_dtype(x.dtype()));
  for (std::int64_t i = 0, count = x.size(); i < count; ++i) {
    const double magnitude = std::fabs(x.double_at(i));
    if (magnitude > 0 && magnitude < format.min_normal) return true;
  }
  return false;
}

namespace {

// Ops that round nothing have one right answer, which the CPU gives. Zeros of either sign count as equal.
Verdict judge_exactly(const Case& c) {
  const Tensor expected = c.cpu.run(c.call, c.inputs, c.result.type());
  if (compare(c.result, expected).count == 0) return {};
  // A device may treat subnormals as zeros, which changes what a comparison says.
  const bool compares = c.call.op->kind == Kind::elementwise || c.call.op->kind == Kind::reduction;
  const bool excused = compares && !c.custom && std::any_of(c.inputs.begin(), c.inputs.end(), holds_subnormals);
  const Format format(expected.dtype());
  Tally tally(expected.dtype());
  for (std::int64_t i = 0, count = expected.size(); i < count; ++i) {
    const double value = c.result.double_at(i);
    const double right = expected.double_at(i);
    const long double error = is_float(expected.dtype())
                                  ? format.distance<long double>(value, right)
                                  : std::abs(static_cast<long double>(c.result.integer_at(i)) - expected.integer_at(i));
    if (error > 0)
      tally.add({i, value, right, static_cast<double>(error), 0}, excused ? Accuracy::unclassified : Accuracy::wrong);
  }
  return tally.verdict();
}

}  // namespace
}  // namespace oracle

Verdict judge(const Device& device, const Call& call, std::span<const Tensor> inputs, const Tensor& result) {
  if (result.size() == 0) return {};
  const std::unique_ptr<Device> cpu = open_device("cpu", Numerics::reproducible, 1);
  std::vector<Type> types;
  for (const Tensor& input : inputs) types.push_back(input.type());
  const oracle::Case c{device, *cpu, call, inputs, result, device.is_custom(*call.op, data_dtype(*call.op, types))};
  if (!is_float(result.dtype())) return oracle::judge_exactly(c);
  if (call.op->accumulates) return oracle::judge_accumulation(c);
  return call.op->kind == Kind::elementwise ? oracle::judge_elementwise(c) : oracle::judge_exactly(c);
}

}  // namespace samebits::ops
