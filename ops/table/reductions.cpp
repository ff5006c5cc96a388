#include <fmt/format.h>

#include "ops/shapes.h"
#include "ops/table/definitions.h"

namespace samebits::ops::table {
namespace {

Shape result_shape(const Attributes& attributes, Types inputs) {
  return reduced_shape(inputs[0].shape, attributes.axes, attributes.keepdims);
}

// The sum of bools counts them.
Type infer_sum(const Attributes& attributes, Types inputs) {
  return {inputs[0].dtype == DType::boolean ? DType::int32 : inputs[0].dtype, result_shape(attributes, inputs)};
}

Type infer_extremum(const Attributes& attributes, Types inputs) {
  const Shape& shape = inputs[0].shape;
  for (const std::int64_t axis : resolve_axes(attributes.axes, shape)) {
    if (shape[axis] == 0) throw Error(fmt::format("axis {} of shape {} is empty", axis, to_string(shape)));
  }
  return {inputs[0].dtype, result_shape(attributes, inputs)};
}

Type infer_argmax(const Attributes& attributes, Types inputs) {
  if (attributes.axes.size() != 1) throw Error(fmt::format("expected one axis but got {}", attributes.axes.size()));
  return {DType::int32, infer_extremum(attributes, inputs).shape};
}

Type infer_truth(const Attributes& attributes, Types inputs) {
  return {DType::boolean, result_shape(attributes, inputs)};
}

// Gives a value of the result's shape the reduced axes back, so that it broadcasts against the operand.
Value with_kept_axes(const Site& s, Value value) {
  return value.shape().empty() ? value : reshape(value, reduced_shape(s.x.shape(), s.attributes.axes, true));
}

Value sum_gradient(const Site& s) { return broadcast_to(with_kept_axes(s, s.g), s.x.shape()); }

// Ties share the gradient equally.
Value reduced_extremum_gradient(const Site& s) {
  const Value hits = emit("cast", {emit("equal", {s.x, with_kept_axes(s, s.y)})}, {.dtype = s.x.type().dtype});
  return hits * with_kept_axes(s, s.g / emit("sum", {hits}, s.attributes));
}

Op reduction(std::string_view name, decltype(&infer_sum) infer, Rule rule = nullptr, bool accumulates = false) {
  return {
      .name = name, .kind = Kind::reduction, .accumulates = accumulates, .infer = infer, .gradient = gradient(rule)};
}

}  // namespace

std::vector<Op> reduction_ops() {
  return {
      reduction("sum", infer_sum, sum_gradient, true),
      reduction("max", infer_extremum, reduced_extremum_gradient),
      reduction("min", infer_extremum, reduced_extremum_gradient),
      reduction("all", infer_truth),
      reduction("any", infer_truth),
      reduction("argmax", infer_argmax),
  };
}

}  // namespace samebits::ops::table
