#include "ops/backend.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "ops/host.h"

namespace samebits::ops {
namespace {

// Empty when a kept axis lies between two reduced ones.
std::optional<Extent> extent_of(const Attributes& attributes, const Shape& shape) {
  const std::int64_t rank = std::ssize(shape);
  Extent extent;
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    const auto names_it = [&](std::int64_t named) { return named == axis || named == axis - rank; };
    if (shape[axis] == 1 || std::none_of(attributes.axes.begin(), attributes.axes.end(), names_it)) {
      (extent.length == 1 ? extent.outer : extent.inner) *= shape[axis];
    } else if (extent.inner == 1) {
      extent.length *= shape[axis];
    } else {
      return std::nullopt;
    }
  }
  return extent;
}

Reducer reducer_of(std::string_view name) {
  if (name == "sum") return Reducer::sum;
  if (name == "argmax") return Reducer::argmax;
  return name == "max" || name == "any" ? Reducer::max : Reducer::min;
}

// The strides and the offset, in `whole`, of the window that slice reads and pad writes.
std::pair<Shape, std::int64_t> window_in(const Shape& whole, const Shape& part, const Attributes& attributes) {
  Shape strides = dense_strides(whole);
  const std::int64_t offset =
      std::inner_product(strides.begin(), strides.end(), attributes.begin.begin(), std::int64_t{0});
  for (std::size_t axis = 0; axis < part.size(); ++axis) strides[axis] *= part[axis] == 1 ? 1 : attributes.step[axis];
  return {strides, offset};
}

std::vector<Piece> pieces_of(const Call& call, std::span<const Tensor> inputs, const Shape& result) {
  const std::string_view name = call.op->name;
  const Tensor& x = inputs[0];
  if (name == "broadcast_to") return {{&x, 0, 0, broadcast_axes(x.shape(), result)}};
  const Shape dense = dense_strides(result);
  if (name == "transpose") {
    const Shape strides = dense_strides(x.shape());
    Shape from = transposed_axes(call.attributes.axes, x.shape());
    for (std::int64_t& axis : from) axis = strides[axis];
    return {{&x, 0, 0, collapse(result, from, dense)}};
  }
  if (name == "slice") {
    const auto [strides, offset] = window_in(x.shape(), result, call.attributes);
    return {{&x, offset, 0, collapse(result, strides, dense)}};
  }
  if (name == "pad") {
    if (x.size() == 0) return {};
    const auto [strides, offset] = window_in(result, x.shape(), call.attributes);
    return {{&x, 0, offset, collapse(x.shape(), dense_strides(x.shape()), strides)}};
  }
  const std::int64_t axis = resolve_axes(call.attributes.axes, result)[0];
  std::vector<Piece> pieces;
  std::int64_t offset = 0;
  for (const Tensor& part : inputs) {
    if (part.size() > 0)
      pieces.push_back({&part, 0, offset, collapse(part.shape(), dense_strides(part.shape()), dense)});
    offset += part.shape()[axis] * dense[axis];
  }
  return pieces;
}

template <class Index>
void check_range(std::string_view name, const Tensor& indices, const Shape& shape) {
  const Index* begin = values_of<Index>(indices);
  const Index* end = begin + indices.size();
  const Index* bad = std::find_if(begin, end, [rows = shape[0]](Index index) { return index < 0 || index >= rows; });
  if (bad == end) return;
  throw Error(fmt::format("{}: index {} is out of range for the {} rows of shape {}; indices count from 0", name, *bad,
                          shape[0], to_string(shape)));
}

}  // namespace

Type type_of(const rng::Draw& draw, const Shape& shape) {
  if (element_count(shape) != draw.count) {
    throw Error(
        fmt::format("{}: {} values do not fill shape {}", name(draw.distribution), draw.count, to_string(shape)));
  }
  if (draw.distribution == rng::Distribution::integers) {
    if (draw.low >= draw.high)
      throw Error(fmt::format("integers: low ({}) must be below high ({})", draw.low, draw.high));
    if (!draw.wide && (draw.low < -kMaxElements - 1 || draw.high > kMaxElements + 1)) {
      throw Error(fmt::format("integers: the range from {} to {} does not fit int32", draw.low, draw.high));
    }
  }
  if (draw.distribution >= rng::Distribution::integers) return {draw.wide ? DType::int64 : DType::int32, shape};
  return {draw.wide ? DType::float64 : DType::float32, shape};
}

std::int64_t reduced_length(const Attributes& attributes, const Shape& shape) {
  std::int64_t length = 1;
  for (const std::int64_t axis : resolve_axes(attributes.axes, shape)) length *= shape[axis];
  return length;
}

void check_indices(const Call& call, std::span<const Tensor> inputs) {
  const auto check = inputs[1].dtype() == DType::int32 ? check_range<std::int32_t> : check_range<std::int64_t>;
  check(call.op->name, inputs[1], inputs[0].shape());
}

RowGroups group_by_row(const Tensor& indices, std::int64_t rows) {
  const auto count = static_cast<std::int32_t>(indices.size());
  RowGroups groups{std::vector<std::int32_t>(rows + 1), std::vector<std::int32_t>(count)};
  for (std::int32_t i = 0; i < count; ++i) ++groups.starts[indices.integer_at(i)];
  std::partial_sum(groups.starts.begin(), groups.starts.end(), groups.starts.begin());
  for (std::int32_t i = count; i-- > 0;) groups.positions[--groups.starts[indices.integer_at(i)]] = i;
  return groups;
}

Tensor with_reduced_axes_last(Device& device, const Attributes& attributes, const Tensor& x) {
  const std::vector<std::int64_t> reduced = resolve_axes(attributes.axes, x.shape());
  std::vector<std::int64_t> order(x.shape().size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_partition(order.begin(), order.end(),
                        [&](std::int64_t axis) { return std::count(reduced.begin(), reduced.end(), axis) == 0; });
  return evaluate(device, {&op("transpose"), {.axes = order}}, {&x, 1});
}

Tensor evaluate(Device& device, const Call& call, std::span<const Tensor> inputs) {
  std::vector<Type> types;
  for (const Tensor& input : inputs) types.push_back(input.type());
  return device.run(call, inputs, call.op->infer(call.attributes, types));
}

Tensor Backend::run(const Call& call, std::span<const Tensor> inputs, const Type& result) {
  if (call.op->kind == Kind::indexing) check_indices(call, inputs);
  if (element_count(result.shape) == 0) return Blank(result).tensor;
  switch (call.op->kind) {
    case Kind::elementwise:
      return std::move(map(compile(call, inputs, result, numerics_), inputs)[0]);
    case Kind::reduction:
      return run_reduction(call, inputs[0], result);
    case Kind::product: {
      const Product product = product_of(call.attributes, inputs[0].shape(), inputs[1].shape());
      if (product.k == 0) return Tensor::full(result, 0);
      const DType working = working_dtype(result.dtype);
      if (working == result.dtype) return multiply(product, inputs[0], inputs[1], result);
      return cast(multiply(product, widen(inputs[0]), widen(inputs[1]), {working, result.shape}), result.dtype);
    }
    case Kind::indexing:
      if (inputs.size() == 2) return gather(inputs[0], inputs[1], result);
      if (inputs[1].size() == 0) return inputs[0];
      return cast(scatter_add(widen(inputs[0]), inputs[1], widen(inputs[2])), result.dtype);
    default:
      return run_layout(call, inputs, result);
  }
}

Kernel Backend::prepare(const Fusion& fusion) {
  return [this, program = compile(fusion, numerics_)](std::span<const Tensor> inputs) {
    if (element_count(program.shape) > 0) return map(program, inputs);
    std::vector<Tensor> empty;
    for (const Program::Output& output : program.outputs) empty.push_back(Blank({output.dtype, program.shape}).tensor);
    return empty;
  };
}

Tensor Backend::cast(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : Backend::run({&op("cast"), {.dtype = dtype}}, {&x, 1}, {dtype, x.shape()});
}

Tensor Backend::widen(const Tensor& x) { return cast(x, working_dtype(x.dtype())); }

Tensor Backend::run_reduction(const Call& call, Tensor x, const Type& result) {
  if (x.size() == 0) return Tensor::full(result, call.op->name == "all" ? 1 : 0);
  const Reducer reducer = reducer_of(call.op->name);
  std::optional<Extent> extent = extent_of(call.attributes, x.shape());
  // The usual case skips the casts, whose copies of shapes show in a sum that takes a microsecond.
  if (extent && result.dtype == working_dtype(result.dtype) && x.dtype() == result.dtype) {
    return reduce(reducer, x, *extent, result);
  }
  if (!extent) {
    extent = Extent{element_count(result.shape), reduced_length(call.attributes, x.shape()), 1};
    x = with_reduced_axes_last(*this, call.attributes, x);
  }
  if (result.dtype == DType::boolean) x = cast(x, DType::boolean);
  const Type working{working_dtype(result.dtype), result.shape};
  return cast(reduce(reducer, widen(x), *extent, working), result.dtype);
}

Tensor Backend::run_layout(const Call& call, std::span<const Tensor> inputs, const Type& result) {
  if (call.op->name == "reshape") return {result, inputs[0].buffer()};
  const std::vector<Piece> pieces = pieces_of(call, inputs, result.shape);
  const std::int64_t count = element_count(result.shape);
  if (pieces.size() == 1 && pieces[0].source->size() == count) {
    const Axis& first = pieces[0].axes[0];
    if (first.length == count && first.from == 1 && first.to == 1) return {result, pieces[0].source->buffer()};
  }
  return assemble(pieces, call.op->name == "pad", result);
}

}  // namespace samebits::ops
