#include "ops/table/definitions.h"

#include <fmt/format.h>

namespace samebits::ops::table {

void require_one_dtype(const Type& left, const Type& right) {
  if (left.dtype == right.dtype) return;
  throw Error(fmt::format("operands are {} and {}; cast one of them", name(left.dtype), name(right.dtype)));
}

void require_numbers(const Type& type) {
  if (type.dtype == DType::boolean) throw Error("expected numbers but got bool; cast it first");
}

Value emit(std::string_view name, std::initializer_list<Value> operands, const Attributes& attributes) {
  std::vector<Emitter::Ref> refs;
  for (const Value& operand : operands) refs.push_back(operand.ref);
  Emitter* emitter = operands.begin()->emitter;
  return {emitter, emitter->apply({&op(name), attributes}, refs)};
}

Value reshape(Value x, const Shape& shape) { return x.shape() == shape ? x : emit("reshape", {x}, {.shape = shape}); }

Value broadcast_to(Value x, const Shape& shape) {
  return x.shape() == shape ? x : emit("broadcast_to", {x}, {.shape = shape});
}

Value sum_to(Value x, const Shape& shape) {
  const Shape from = x.shape();
  const std::int64_t added = std::ssize(from) - std::ssize(shape);
  Attributes attributes{.keepdims = added == 0};
  for (std::int64_t axis = 0; axis < std::ssize(from); ++axis) {
    if (axis < added || from[axis] != shape[axis - added]) attributes.axes.push_back(axis);
  }
  return attributes.axes.empty() ? x : reshape(emit("sum", {x}, attributes), shape);
}

decltype(Op::gradient) gradient(Rule rule) {
  if (rule == nullptr) return nullptr;
  return [rule](const Backward& backward) -> std::optional<Emitter::Ref> {
    const auto value = [&](Emitter::Ref ref) { return Value{&backward.emitter, ref}; };
    const Site site{backward,
                    backward.attributes,
                    backward.input,
                    value(backward.inputs[backward.input]),
                    value(backward.output),
                    value(backward.output_gradient)};
    if (!is_float(site.y.type().dtype)) return std::nullopt;
    return sum_to(rule(site), site.x.shape()).ref;
  };
}

}  // namespace samebits::ops::table
