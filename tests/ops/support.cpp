#include "tests/ops/support.h"

#include <cfloat>
#include <cmath>

namespace samebits::ops::test {
namespace {

std::string device_of(std::string_view platform) {
  for (const DeviceInfo& info : list_devices()) {
    if (info.platform == platform) return info.id;
  }
  throw DeviceError("the tests need the OpenCL platform " + std::string(platform) + "; run them through meson test");
}

Tensor drawn(rng::Distribution distribution, const Shape& shape, int seed, bool wide, std::int64_t high = 0) {
  return cpu().draw({.distribution = distribution,
                     .wide = wide,
                     .count = element_count(shape),
                     .high = high,
                     .stream = rng::make_key(seed)},
                    shape);
}

Tensor awkward(DType dtype, bool small) {
  std::vector<double> edges = {0, -0.0, 1, -1, 2.5, -7, 1e-40, 3e38, -1e19, INFINITY, -INFINITY, NAN};
  if (!small) {
    edges.insert(edges.end(), {0.5, -0.5, 2, 3, 0.1, 1e-7, -6e-8, 65504, 65520, 88.5, -103, 709, 1e10, -2147483648.0,
                               2147483648.0, 1e-310, DBL_MAX, -12345.678});
  }
  return run(cpu(), "cast", {tensor(edges, DType::float64)}, {.dtype = dtype});
}

class Collector {
 public:
  // Keeps the call unless the op rejects this dtype.
  void add(std::string_view name, const std::vector<Tensor>& inputs, const Attributes& attributes = {}) {
    const bool rejects_bool = op(name).accumulates
                                  ? name != "sum"
                                  : name == "negative" || name == "subtract" || name == "mod" || name == "floor_divide";
    if (op(name).floats_only && !is_float(inputs[0].dtype())) return;
    if (!rejects_bool || inputs[0].dtype() != DType::boolean) all.push_back({{&op(name), attributes}, inputs});
  }
  std::vector<Example> all;
};

void add_elementwise(Collector& examples, DType dtype, bool small) {
  const Tensor row = awkward(dtype, small);
  const Tensor column = reshaped(row, {-1, 1});
  const std::int64_t count = small ? 5 : 1031;
  const Tensor a = normals({count}, 1, dtype);
  const Tensor b = normals({count}, 2, dtype);
  for (const Op* op : all_ops()) {
    if (op->kind != Kind::elementwise || op->name == "cast" || op->name == "where") continue;
    examples.add(op->name, op->arity == 1 ? std::vector{row} : std::vector{column, row});
    examples.add(op->name, op->arity == 1 ? std::vector{a} : std::vector{a, b});
  }
  for (const DType target : kAllDtypes) {
    for (const Tensor& x : {row, a}) examples.add("cast", {x}, {.dtype = target});
  }
  examples.add("where", {reshaped(awkward(DType::boolean, small), {-1, 1}), row, normals({}, 3, dtype)});
  examples.add("add", {normals({3, 1, 5, 1}, 1, dtype), normals({4, 1, 2}, 2, dtype)});
  examples.add("add", {normals({0, 3}, 1, dtype), normals({3}, 2, dtype)});
}

void add_reductions(Collector& examples, DType dtype, bool small) {
  for (const std::string_view name : {"sum", "max", "min", "all", "any", "argmax"}) {
    for (const std::int64_t axis : {0, 1, -1}) examples.add(name, {normals({3, 67, 2}, 4, dtype)}, {.axes = {axis}});
    examples.add(name, {awkward(dtype, small)}, {.axes = {0}});
    examples.add(name, {normals({2, 131}, 5, dtype)}, {.axes = {1}, .keepdims = true});
    if (!small) examples.add(name, {normals({3, 40961}, 6, dtype)}, {.axes = {1}});
    if (!small) examples.add(name, {normals({4099, 67}, 7, dtype)}, {.axes = {0}});
  }
  examples.add("sum", {normals({4100}, 8, dtype)}, {.axes = {0}});
  examples.add("sum", {normals({3, 4, 5}, 9, dtype)}, {.axes = {2, 0}});
  examples.add("sum", {normals({3, 0}, 9, dtype)}, {.axes = {1}});
  examples.add("sum", {normals({3}, 9, dtype)});
}

void add_products(Collector& examples, DType dtype, bool small) {
  std::vector<Shape> sizes = {{17, 19, 9}, {3, 1, 5}, {2, 3, 0}};
  if (!small) sizes.insert(sizes.end(), {{1, 1, 1}, {67, 1, 300}, {1, 131, 7}, {50, 531, 263}, {13, 64, 1}});
  for (const Shape& size : sizes) {
    const std::int64_t m = size[0];
    const std::int64_t n = size[1];
    const std::int64_t k = size[2];
    for (const int flags : {0, 1, 2, 3}) {
      const Attributes flips{.transpose_a = flags % 2 == 1, .transpose_b = flags >= 2};
      examples.add("matmul",
                   {normals(flips.transpose_a ? Shape{k, m} : Shape{m, k}, 10, dtype),
                    normals(flips.transpose_b ? Shape{n, k} : Shape{k, n}, 11, dtype)},
                   flips);
    }
  }
  if (!small) examples.add("matmul", {normals({3, 131, 300}, 12, dtype), normals({3, 300, 1}, 13, dtype)});
  examples.add("matmul", {normals({2, 3, 4}, 12, dtype), normals({2, 4, 5}, 13, dtype)});
  examples.add("matmul", {normals({2, 3, 4}, 12, dtype), normals({4, 5}, 13, dtype)});
  examples.add("matmul", {normals({2, 4, 3}, 12, dtype), normals({4, 1}, 13, dtype)}, {.transpose_a = true});
  examples.add("matmul", {normals({3, 4}, 12, dtype), normals({2, 5, 4}, 13, dtype)}, {.transpose_b = true});
}

void add_movement(Collector& examples, DType dtype, bool small) {
  const Tensor x = normals({5, 3, 4}, 14, dtype);
  const Tensor rows = indices({small ? 7 : 3001, 2}, 5, 15);
  for (const Tensor& at : {rows, run(cpu(), "cast", {rows}, {.dtype = DType::int64}), indices({0, 2}, 5, 15)}) {
    examples.add("gather", {x, at});
    examples.add("scatter_add", {x, at, normals({at.shape()[0], 2, 3, 4}, 16, dtype)});
  }
  examples.add("reshape", {x}, {.shape = {-1, 6}});
  examples.add("broadcast_to", {normals({3, 1}, 17, dtype)}, {.shape = {2, 3, 101}});
  examples.add("transpose", {x}, {.axes = {2, 0, 1}});
  examples.add("transpose", {x}, {.axes = {1, 0, 2}});
  examples.add("concatenate", {x, normals({5, 0, 4}, 18, dtype), normals({5, 1, 4}, 18, dtype)}, {.axes = {1}});
  examples.add("slice", {x}, {.shape = {2, 3, 2}, .begin = {1, 2, 3}, .step = {2, -1, -2}});
  examples.add("pad", {x}, {.shape = {7, 6, 5}, .begin = {1, 5, 0}, .step = {1, -2, 1}});
}

}  // namespace

Device& cpu() {
  static const std::unique_ptr<Device> device = open_device("cpu", Numerics::reproducible, 1);
  return *device;
}

std::string pocl() { return device_of("Portable Computing Language"); }
std::string oclgrind() { return device_of("Oclgrind"); }
std::string rusticl() { return device_of("rusticl"); }

Tensor run(Device& device, std::string_view name, const std::vector<Tensor>& inputs, const Attributes& attributes) {
  return evaluate(device, {&op(name), attributes}, inputs);
}

Tensor tensor(const std::vector<double>& values, DType dtype) {
  return Tensor::from_doubles({dtype, {std::ssize(values)}}, values);
}

Tensor reshaped(const Tensor& x, const Shape& shape) { return run(cpu(), "reshape", {x}, {.shape = shape}); }

std::vector<double> values(const Tensor& x) {
  std::vector<double> all(x.size());
  for (std::int64_t i = 0; i < std::ssize(all); ++i) all[i] = x.double_at(i);
  return all;
}

Tensor normals(const Shape& shape, int seed, DType dtype) {
  Tensor x = drawn(rng::Distribution::normal, shape, seed, true);
  if (!is_float(dtype)) x = run(cpu(), "floor", {run(cpu(), "multiply", {x, Tensor::full({DType::float64, {}}, 8)})});
  return run(cpu(), "cast", {x}, {.dtype = dtype});
}

Tensor uniforms(const Shape& shape, int seed) { return drawn(rng::Distribution::uniform, shape, seed, false); }

Tensor indices(const Shape& shape, std::int64_t rows, int seed) {
  return drawn(rng::Distribution::integers, shape, seed, false, rows);
}

testing::AssertionResult same_bits(const Tensor& left, const Tensor& right) {
  if (left.type() != right.type())
    return testing::AssertionFailure() << to_string(left.type()) << " is not " << to_string(right.type());
  const Difference difference = compare(left, right);
  if (difference.count == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << difference.count << " differ, such as element " << difference.index << ": "
                                     << difference.left << " and " << difference.right;
}

std::string error_of(const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

std::string Example::label() const {
  std::string text(call.op->name);
  for (const Tensor& input : inputs) text += " " + to_string(input.type());
  return call.op->name == "cast" ? text + " to " + std::string(name(call.attributes.dtype)) : text;
}

std::vector<Example> examples(DType dtype, bool small) {
  Collector collector;
  for (const auto add : {add_elementwise, add_reductions, add_products, add_movement}) add(collector, dtype, small);
  return collector.all;
}

}  // namespace samebits::ops::test
