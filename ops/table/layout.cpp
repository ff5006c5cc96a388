// Ops that move elements and compute nothing.
#include <fmt/format.h>

#include <algorithm>

#include "ops/shapes.h"
#include "ops/table/definitions.h"

namespace samebits::ops::table {
namespace {

Type infer_reshape(const Attributes& attributes, Types inputs) {
  Shape shape = attributes.shape;
  const std::int64_t count = element_count(inputs[0].shape);
  if (std::count(shape.begin(), shape.end(), -1) > 1) {
    throw Error(fmt::format("shape {} has more than one -1", to_string(shape)));
  }
  if (const auto open = std::find(shape.begin(), shape.end(), -1); open != shape.end()) {
    *open = 1;
    const std::int64_t others = element_count(shape);
    if (others == 0) throw Error(fmt::format("the -1 in {} could be any size", to_string(attributes.shape)));
    *open = count / others;
  }
  if (element_count(shape) != count) {
    throw Error(fmt::format("the {} elements of shape {} do not fill shape {}", count, to_string(inputs[0].shape),
                            to_string(attributes.shape)));
  }
  return {inputs[0].dtype, shape};
}

Type infer_broadcast_to(const Attributes& attributes, Types inputs) {
  element_count(attributes.shape);
  if (broadcast_shapes(inputs[0].shape, attributes.shape) != attributes.shape) {
    throw Error(fmt::format("shape {} is larger than {}", to_string(inputs[0].shape), to_string(attributes.shape)));
  }
  return {inputs[0].dtype, attributes.shape};
}

Type infer_transpose(const Attributes& attributes, Types inputs) {
  Shape shape = transposed_axes(attributes.axes, inputs[0].shape);
  for (std::int64_t& axis : shape) axis = inputs[0].shape[axis];
  return {inputs[0].dtype, shape};
}

Type infer_concatenate(const Attributes& attributes, Types inputs) {
  if (attributes.axes.size() != 1) throw Error(fmt::format("expected one axis but got {}", attributes.axes.size()));
  Type result = inputs[0];
  const std::int64_t axis = resolve_axes(attributes.axes, result.shape)[0];
  for (const Type& input : inputs.subspan(1)) {
    require_one_dtype(result, input);
    Shape aligned = input.shape;
    if (aligned.size() == result.shape.size()) aligned[axis] = result.shape[axis];
    if (aligned != result.shape) {
      throw Error(fmt::format("shapes {} and {} may differ only in axis {}", to_string(inputs[0].shape),
                              to_string(input.shape), axis));
    }
    result.shape[axis] += input.shape[axis];
  }
  return result;
}

void require_window(const Attributes& attributes, const Shape& part, const Shape& whole) {
  element_count(attributes.shape);
  if (part.size() != whole.size() || attributes.begin.size() != whole.size() ||
      attributes.step.size() != whole.size()) {
    throw Error(fmt::format("shape {} needs a start, a step and a size for each of its axes", to_string(whole)));
  }
  for (std::size_t axis = 0; axis < whole.size(); ++axis) {
    const std::int64_t begin = attributes.begin[axis];
    const std::int64_t step = attributes.step[axis];
    if (step == 0) throw Error(fmt::format("the step of axis {} is 0", axis));
    const __int128_t last = begin + static_cast<__int128_t>(step) * (part[axis] - 1);
    if (part[axis] > 0 && (begin < 0 || begin >= whole[axis] || last < 0 || last >= whole[axis])) {
      throw Error(fmt::format("{} elements from index {} in steps of {} are out of range for axis {} of shape {}",
                              part[axis], begin, step, axis, to_string(whole)));
    }
  }
}

Type infer_slice(const Attributes& attributes, Types inputs) {
  require_window(attributes, attributes.shape, inputs[0].shape);
  return {inputs[0].dtype, attributes.shape};
}

Type infer_pad(const Attributes& attributes, Types inputs) {
  require_window(attributes, inputs[0].shape, attributes.shape);
  return {inputs[0].dtype, attributes.shape};
}

Value transpose_gradient(const Site& s) {
  const std::vector<std::int64_t> order = transposed_axes(s.attributes.axes, s.x.shape());
  std::vector<std::int64_t> inverse(order.size());
  for (std::int64_t axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
  return emit("transpose", {s.g}, {.axes = inverse});
}

Value concatenate_gradient(const Site& s) {
  const Shape shape = s.x.shape();
  const std::int64_t axis = resolve_axes(s.attributes.axes, shape)[0];
  Attributes window{.shape = shape, .begin = Shape(shape.size(), 0), .step = Shape(shape.size(), 1)};
  for (std::size_t i = 0; i < s.wanted; ++i) window.begin[axis] += s.operand(i).shape()[axis];
  return emit("slice", {s.g}, window);
}

Value adjoint_window(std::string_view name, const Site& s) {
  return emit(name, {s.g}, {.shape = s.x.shape(), .begin = s.attributes.begin, .step = s.attributes.step});
}

Op layout(std::string_view name, decltype(&infer_pad) infer, Rule rule, int arity = 1) {
  return {.name = name, .kind = Kind::layout, .arity = arity, .infer = infer, .gradient = gradient(rule)};
}

}  // namespace

std::vector<Op> layout_ops() {
  return {
      layout("reshape", infer_reshape, [](const Site& s) { return reshape(s.g, s.x.shape()); }),
      layout("broadcast_to", infer_broadcast_to, [](const Site& s) { return s.g; }),
      layout("transpose", infer_transpose, transpose_gradient),
      layout("concatenate", infer_concatenate, concatenate_gradient, -1),
      layout("slice", infer_slice, [](const Site& s) { return adjoint_window("pad", s); }),
      layout("pad", infer_pad, [](const Site& s) { return adjoint_window("slice", s); }),
  };
}

}  // namespace samebits::ops::table
