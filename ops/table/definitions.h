// What the files of the op table share: their lists, and a notation for gradients.
//
// Shape rules throw Error without naming the op and need not count operands; the table sees to both.
#pragma once

#include <initializer_list>

#include "ops/op.h"

namespace samebits::ops::table {

std::vector<Op> elementwise_ops();
std::vector<Op> reduction_ops();
std::vector<Op> product_ops();
std::vector<Op> indexing_ops();
std::vector<Op> layout_ops();

using Types = std::span<const Type>;

void require_one_dtype(const Type& left, const Type& right);
void require_numbers(const Type& type);

// A value in a gradient's computation.
struct Value {
  Emitter* emitter;
  Emitter::Ref ref;

  Type type() const { return emitter->type(ref); }
  Shape shape() const { return type().shape; }
  Value constant(double value) const { return {emitter, emitter->scalar(value, type().dtype)}; }
};

Value emit(std::string_view name, std::initializer_list<Value> operands, const Attributes& attributes = {});

// Operands of an overloaded operator are evaluated in no fixed order, so at most one of the two may emit ops.
inline Value operator-(Value x) { return emit("negative", {x}); }
inline Value operator+(Value x, Value y) { return emit("add", {x, y}); }
inline Value operator-(Value x, Value y) { return emit("subtract", {x, y}); }
inline Value operator*(Value x, Value y) { return emit("multiply", {x, y}); }
inline Value operator/(Value x, Value y) { return emit("divide", {x, y}); }
inline Value operator-(double x, Value y) { return y.constant(x) - y; }

// These emit nothing when the value has that shape already.
Value reshape(Value x, const Shape& shape);
Value broadcast_to(Value x, const Shape& shape);
Value sum_to(Value x, const Shape& shape);  // undoes a broadcast

// What a gradient rule is given: `g` is the gradient of the result `y`, and that of the operand `x` is wanted.
struct Site {
  const Backward& backward;
  const Attributes& attributes;
  std::size_t wanted;
  Value x;
  Value y;
  Value g;

  Value operand(std::size_t index) const { return {x.emitter, backward.inputs[index]}; }
};

using Rule = Value (*)(const Site&);

// The rule as Op::gradient, which sums the rule's result to the operand's shape. A null rule lets no gradient flow.
decltype(Op::gradient) gradient(Rule rule);

}  // namespace samebits::ops::table
