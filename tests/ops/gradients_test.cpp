// Every gradient against central differences, in float64.
#include <cmath>
#include <set>

#include "tests/ops/support.h"

namespace samebits::ops::test {
namespace {

class Eager final : public Emitter {
 public:
  Ref add(const Tensor& value) {
    made.push_back(value);
    return static_cast<Ref>(made.size()) - 1;
  }
  Ref apply(const Call& call, std::span<const Ref> inputs) override {
    std::vector<Tensor> operands;
    for (const Ref input : inputs) operands.push_back(made[input]);
    return add(evaluate(cpu(), call, operands));
  }
  Ref scalar(double value, DType dtype) override { return add(Tensor::full({dtype, {}}, value)); }
  Type type(Ref value) const override { return made[value].type(); }

  std::vector<Tensor> made;
};

Tensor real(const Shape& shape, int seed) { return normals(shape, seed, DType::float64); }
Tensor positive(const Shape& shape, int seed) { return run(cpu(), "exp", {real(shape, seed)}); }

Tensor gradient_of(const Example& example, std::size_t input, const Tensor& weights) {
  Eager eager;
  std::vector<Emitter::Ref> inputs;
  for (const Tensor& operand : example.inputs) inputs.push_back(eager.add(operand));
  const Emitter::Ref output = eager.apply(example.call, inputs);
  const auto gradient =
      example.call.op->gradient({eager, example.call.attributes, inputs, output, eager.add(weights), input});
  return eager.made[gradient.value()];
}

double weighted_result(Example example, std::size_t input, std::int64_t element, double change, const Tensor& weights) {
  std::vector<double> moved = values(example.inputs[input]);
  moved[element] += change;
  example.inputs[input] = Tensor::from_doubles(example.inputs[input].type(), moved);
  const Tensor weighted = run(cpu(), "multiply", {evaluate(cpu(), example.call, example.inputs), weights});
  return run(cpu(), "sum", {reshaped(weighted, {-1})}, {.axes = {0}}).double_at(0);
}

std::vector<Example> differentiable_examples() {
  std::vector<Example> all;
  const auto add = [&](std::string_view name, const std::vector<Tensor>& inputs, const Attributes& attributes = {}) {
    all.push_back({{&op(name), attributes}, inputs});
  };
  const Tensor x = real({2, 3, 4}, 1);
  for (const auto* name : {"negative", "abs", "relu", "exp", "tanh", "sigmoid", "sin", "cos"}) add(name, {x});
  for (const auto* name : {"sqrt", "log", "log1p"}) add(name, {positive({5}, 2)});
  for (const auto* name : {"add", "subtract", "multiply", "divide", "pow", "mod", "maximum", "minimum"}) {
    add(name, {positive({2, 1, 4}, 3), real({3, 1}, 4)});
  }
  add("where", {run(cpu(), "less", {x, real({}, 5)}), real({4}, 6), real({}, 7)});
  add("cast", {x}, {.dtype = DType::float64});
  for (const auto* name : {"sum", "max", "min"}) {
    for (const Shape& axes : {Shape{}, Shape{-2}, Shape{0, 2}, Shape{0, 1, 2}}) add(name, {x}, {.axes = axes});
    add(name, {x}, {.axes = {1}, .keepdims = true});
  }
  for (int flags = 0; flags < 16; ++flags) {
    const Attributes flips{.transpose_a = (flags & 1) != 0, .transpose_b = (flags & 2) != 0};
    Shape a = flips.transpose_a ? Shape{3, 2} : Shape{2, 3};
    Shape b = flips.transpose_b ? Shape{4, 3} : Shape{3, 4};
    if ((flags & 4) != 0) a.insert(a.begin(), {2, 1});
    if ((flags & 8) != 0) b.insert(b.begin(), {2, 1});
    add("matmul", {real(a, 8), real(b, 9)}, flips);
  }
  add("gather", {x, indices({3, 2}, 2, 10)});
  add("scatter_add", {x, indices({5}, 2, 11), real({5, 3, 4}, 12)});
  add("reshape", {x}, {.shape = {4, -1}});
  add("broadcast_to", {real({3, 1}, 13)}, {.shape = {2, 3, 4}});
  add("transpose", {x}, {.axes = {1, 2, 0}});
  add("concatenate", {x, real({2, 1, 4}, 14), x}, {.axes = {-2}});
  add("slice", {x}, {.shape = {1, 2, 2}, .begin = {1, 2, 0}, .step = {1, -1, 3}});
  add("pad", {x}, {.shape = {3, 3, 9}, .begin = {1, 2, 0}, .step = {1, -1, 2}});
  return all;
}

TEST(Gradients, MatchFiniteDifferences) {
  constexpr double kStep = 1e-6;
  std::set<const Op*> covered;
  for (const Example& example : differentiable_examples()) {
    covered.insert(example.call.op);
    const Tensor weights = real(evaluate(cpu(), example.call, example.inputs).shape(), 99);
    for (std::size_t input = 0; input < example.inputs.size(); ++input) {
      if (!is_float(example.inputs[input].dtype())) continue;
      const Tensor gradient = gradient_of(example, input, weights);
      ASSERT_EQ(gradient.type(), example.inputs[input].type()) << example.label();
      for (std::int64_t i = 0; i < gradient.size(); ++i) {
        const double rise =
            weighted_result(example, input, i, kStep, weights) - weighted_result(example, input, i, -kStep, weights);
        EXPECT_NEAR(gradient.double_at(i), rise / (2 * kStep), 1e-6 * (1 + std::fabs(gradient.double_at(i))))
            << example.label() << ", operand " << input;
      }
    }
  }
  for (const Op* op : all_ops()) EXPECT_EQ(covered.contains(op), static_cast<bool>(op->gradient)) << op->name;
}

TEST(Gradients, AreDefinedAtTiesAndAtZero) {
  const auto gradient = [](std::string_view name, const std::vector<Tensor>& inputs, std::size_t input,
                           const Tensor& weights) {
    return values(gradient_of({{&op(name), {.axes = {0}, .keepdims = true}}, inputs}, input, weights));
  };
  EXPECT_EQ(gradient("max", {tensor({3, 1, 3})}, 0, tensor({1})), (std::vector{0.5, 0.0, 0.5}));
  EXPECT_EQ(gradient("maximum", {tensor({0}), tensor({0})}, 1, tensor({1})), std::vector{0.5});
  EXPECT_EQ(gradient("pow", {tensor({0, 0, -3}), tensor({0, 2, 2})}, 0, tensor({1, 1, 1})),
            (std::vector{0.0, 0.0, -6.0}));
  EXPECT_EQ(gradient("pow", {tensor({0}), tensor({2})}, 1, tensor({1})), std::vector{0.0});
}

}  // namespace
}  // namespace samebits::ops::test
