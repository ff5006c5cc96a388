// Elementwise ops. Each also has a row of the same name in ops/portable/formulas.h.
#include <fmt/format.h>

#include "ops/shapes.h"
#include "ops/table/definitions.h"

namespace samebits::ops::table {
namespace {

Type same_dtype(const Attributes& /*attributes*/, Types inputs) {
  if (inputs.size() == 1) return inputs[0];
  require_one_dtype(inputs[0], inputs[1]);
  return {inputs[0].dtype, broadcast_shapes(inputs[0].shape, inputs[1].shape)};
}

Type same_numbers(const Attributes& attributes, Types inputs) {
  require_numbers(inputs[0]);
  return same_dtype(attributes, inputs);
}

Type truth(const Attributes& attributes, Types inputs) {
  return {DType::boolean, same_dtype(attributes, inputs).shape};
}

Type choice(const Attributes& attributes, Types inputs) {
  if (inputs[0].dtype != DType::boolean) {
    throw Error(fmt::format("the mask must be bool but is {}; compare it with 0", name(inputs[0].dtype)));
  }
  const Type branches = same_dtype(attributes, inputs.subspan(1));
  return {branches.dtype, broadcast_shapes(inputs[0].shape, branches.shape)};
}

Type conversion(const Attributes& attributes, Types inputs) { return {attributes.dtype, inputs[0].shape}; }

Value where(Value mask, Value a, Value b) { return emit("where", {mask, a, b}); }
Value compare(std::string_view name, Value x, double with) { return emit(name, {x, x.constant(with)}); }
Value only_where(Value mask, Value g) { return where(mask, g, g.constant(0)); }

Value divide_gradient(const Site& s) {
  const Value scaled = s.g / s.operand(1);
  return s.wanted == 0 ? scaled : -(scaled * s.y);
}

// The guards keep 0 * infinity out where the limit is 0.
Value pow_gradient(const Site& s) {
  const Value base = s.operand(0);
  const Value exponent = s.operand(1);
  const Value one = base.constant(1);
  if (s.wanted == 1) return s.g * (s.y * emit("log", {where(compare("greater", base, 0), base, one)}));
  const Value lowered = exponent - one;
  return s.g * (exponent * emit("pow", {base, where(compare("equal", exponent, 0), one, lowered)}));
}

// A tie shares the gradient equally.
Value extremum_gradient(const Site& s) {
  const Value half = s.g * s.g.constant(0.5);
  const Value share = where(emit("equal", {s.operand(0), s.operand(1)}), half, s.g);
  return only_where(emit("equal", {s.x, s.y}), share);
}

Value mod_gradient(const Site& s) {
  return s.wanted == 0 ? s.g : -(s.g * emit("floor_divide", {s.operand(0), s.operand(1)}));
}

Value where_gradient(const Site& s) {
  return s.wanted == 1 ? only_where(s.operand(0), s.g) : where(s.operand(0), s.g.constant(0), s.g);
}

Op exact(std::string_view name, int arity, decltype(&same_dtype) infer, Rule rule = nullptr, int ulp_limit = 1) {
  return {.name = name, .arity = arity, .infer = infer, .gradient = gradient(rule), .ulp_limit = ulp_limit};
}

// The limits are those of the OpenCL C specification's table of relative errors.
Op on_floats(std::string_view name, int arity, int ulp_limit, Rule rule) {
  Op op = exact(name, arity, same_dtype, rule, ulp_limit);
  op.floats_only = true;
  return op;
}

Op approximate(std::string_view name, int arity, int ulp_limit, Rule rule) {
  Op op = on_floats(name, arity, ulp_limit, rule);
  op.approximate = true;
  return op;
}

}  // namespace

std::vector<Op> elementwise_ops() {
  return {
      exact("negative", 1, same_numbers, [](const Site& s) { return -s.g; }),
      exact("abs", 1, same_dtype, [](const Site& s) { return s.g * emit("sign", {s.x}); }),
      exact("sign", 1, same_dtype),
      exact("floor", 1, same_dtype),
      exact("relu", 1, same_dtype, [](const Site& s) { return only_where(compare("greater", s.x, 0), s.g); }),
      on_floats("sqrt", 1, 3, [](const Site& s) { return s.g / (s.y + s.y); }),
      approximate("exp", 1, 3, [](const Site& s) { return s.g * s.y; }),
      approximate("log", 1, 3, [](const Site& s) { return s.g / s.x; }),
      approximate("log1p", 1, 2, [](const Site& s) { return s.g / (s.x + s.x.constant(1)); }),
      approximate("tanh", 1, 5, [](const Site& s) { return s.g * (1 - s.y * s.y); }),
      // OpenCL has no sigmoid: this is the limit of an exp, a sum and a quotient.
      approximate("sigmoid", 1, 10, [](const Site& s) { return s.g * (s.y * (1 - s.y)); }),
      approximate("sin", 1, 4, [](const Site& s) { return s.g * emit("cos", {s.x}); }),
      approximate("cos", 1, 4, [](const Site& s) { return -(s.g * emit("sin", {s.x})); }),
      exact("add", 2, same_dtype, [](const Site& s) { return s.g; }),
      exact("subtract", 2, same_numbers, [](const Site& s) { return s.wanted == 0 ? s.g : -s.g; }),
      exact("multiply", 2, same_dtype, [](const Site& s) { return s.g * s.operand(1 - s.wanted); }),
      on_floats("divide", 2, 3, divide_gradient),
      approximate("pow", 2, 16, pow_gradient),
      exact("floor_divide", 2, same_numbers, nullptr, 6),
      exact("mod", 2, same_numbers, mod_gradient),
      exact("maximum", 2, same_dtype, extremum_gradient),
      exact("minimum", 2, same_dtype, extremum_gradient),
      exact("isfinite", 1, truth),
      exact("isnan", 1, truth),
      exact("logical_not", 1, truth),
      exact("logical_and", 2, truth),
      exact("logical_or", 2, truth),
      exact("less", 2, truth),
      exact("less_equal", 2, truth),
      exact("greater", 2, truth),
      exact("greater_equal", 2, truth),
      exact("equal", 2, truth),
      exact("not_equal", 2, truth),
      exact("where", 3, choice, where_gradient),
      exact("cast", 1, conversion, [](const Site& s) { return emit("cast", {s.g}, {.dtype = s.x.type().dtype}); }),
  };
}

}  // namespace samebits::ops::table
