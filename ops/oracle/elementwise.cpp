// Elementwise results are held to OpenCL's limits. The reference is the CPU's result where IEEE 754 fixes the rounding,
// and otherwise the C library's in a wider type.
#include <array>

#include "ops/backend.h"
#include "ops/formulas.h"
#include "ops/host.h"
#include "ops/oracle/tally.h"

namespace samebits::ops::oracle {
namespace {

template <class Wide>
auto wide_function(int code) -> Wide (*)(Wide, Wide) {
  switch (code) {
#define SB_CASE(name, own, library) \
  case portable::library_##name:    \
    return [](Wide a, Wide b) { return portable::Formula<portable::library_##name>::apply(a, b); };
    SB_APPROXIMATIONS(SB_CASE)
    default:
      return nullptr;
  }
}

// What a textbook formula may lose beyond the limit: exp2(x * log2(e)) loses in proportion to the result's exponent,
// and log(1 + x) or tanh from exp keep only the absolute accuracy of numbers near 1.
double textbook_slack(const Format& format, double expected, int ulp_limit) {
  const double exponent = expected == 0 ? 0 : std::fabs(std::log(std::fabs(expected)));
  return 4 * exponent * format.ulp(expected) + 2 * ulp_limit * format.ulp(std::max(std::fabs(expected), 1.0));
}

template <class Wide>
Verdict judge_as(const Case& c, const Tensor& nearest) {
  const Op& op = *c.call.op;
  const auto broadcast = [&](const Tensor& x) {
    return as_float64(c.cpu, evaluate(c.cpu, {&ops::op("broadcast_to"), {.shape = c.result.shape()}}, {&x, 1}));
  };
  const std::array tensors = {broadcast(c.inputs[c.inputs.size() == 3 ? 1 : 0]), broadcast(c.inputs.back()),
                              as_float64(c.cpu, c.result), nearest ? as_float64(c.cpu, nearest) : c.result};
  const double* a = values_of<double>(tensors[0]);
  const double* b = values_of<double>(tensors[1]);
  const double* values = values_of<double>(tensors[2]);
  const double* rounded = values_of<double>(tensors[3]);
  const auto function = wide_function<Wide>(formula_code(c.call, c.inputs.back().dtype(), Numerics::native));

  const Format format(c.result.dtype());
  const Format working(working_dtype(c.result.dtype()));
  const bool narrow = working_dtype(c.result.dtype()) != c.result.dtype();
  const double ulps = (narrow ? 1 : op.ulp_limit) + 0.5;
  // OpenCL lets a device flush subnormals, in results and in operands.
  const double flushed_operand = Format(working_dtype(c.inputs.back().dtype())).min_normal;
  // A user's kernel is not held to our choices for NaN and infinity either: fmax(x, 0) is a fair relu.
  const auto unusual = [&](double x) {
    return (x != 0 && std::fabs(x) < flushed_operand) || (c.custom && !std::isfinite(x));
  };

  Tally tally(c.result.dtype());
  for (std::int64_t i = 0, count = c.result.size(); i < count; ++i) {
    const Wide wide = op.approximate ? function(a[i], b[i]) : rounded[i];
    const auto error = static_cast<double>(format.distance<Wide>(values[i], wide));
    if (error == 0) continue;
    const auto expected = static_cast<double>(wide);
    const double bound = std::isnan(expected) ? 0 : ulps * format.ulp(expected) + working.min_normal;
    Accuracy accuracy = Accuracy::rounding;
    if (error > bound) {
      const bool textbook = c.custom && op.approximate && std::isfinite(expected) &&
                            error <= bound + textbook_slack(working, expected, op.ulp_limit);
      accuracy = textbook || unusual(a[i]) || unusual(b[i]) ? Accuracy::unclassified : Accuracy::wrong;
    }
    tally.add({i, values[i], expected, error, bound}, accuracy);
  }
  return tally.verdict();
}

}  // namespace

Verdict judge_elementwise(const Case& c) {
  Tensor nearest;
  if (!c.call.op->approximate) {
    nearest = c.cpu.run(c.call, c.inputs, c.result.type());
    if (compare(c.result, nearest).count == 0) return {};
  }
  return c.result.dtype() == DType::float64 ? judge_as<long double>(c, nearest) : judge_as<double>(c, nearest);
}

}  // namespace samebits::ops::oracle
