#include "ops/shapes.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace samebits::ops {

Shape broadcast_shapes(const Shape& left, const Shape& right) {
  Shape result = left.size() >= right.size() ? left : right;
  for (std::size_t back = 1; back <= std::min(left.size(), right.size()); ++back) {
    const std::int64_t a = left[left.size() - back];
    const std::int64_t b = right[right.size() - back];
    if (a != b && a != 1 && b != 1) {
      throw Error(
          fmt::format("shapes {} and {} do not broadcast; counting from the last axis, sizes must be equal or 1",
                      to_string(left), to_string(right)));
    }
    result[result.size() - back] = a == 1 ? b : a;
  }
  return result;
}

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), std::int64_t{1}, std::multiplies<>());
  return strides;
}

std::vector<std::int64_t> resolve_axes(const std::vector<std::int64_t>& axes, const Shape& shape) {
  const std::int64_t rank = std::ssize(shape);
  std::vector<std::int64_t> resolved;
  resolved.reserve(axes.size());
  for (const std::int64_t axis : axes) {
    if (axis < -rank || axis >= rank) {
      throw Error(fmt::format("axis {} is out of range for shape {}; axes count from 0", axis, to_string(shape)));
    }
    const std::int64_t from_front = axis < 0 ? axis + rank : axis;
    if (std::count(resolved.begin(), resolved.end(), from_front) > 0)
      throw Error(fmt::format("axis {} is repeated", axis));
    resolved.push_back(from_front);
  }
  return resolved;
}

std::vector<std::int64_t> transposed_axes(const std::vector<std::int64_t>& axes, const Shape& shape) {
  if (axes.size() == shape.size()) return resolve_axes(axes, shape);
  if (!axes.empty()) {
    throw Error(fmt::format("axes {} must name each axis of shape {} once", to_string(axes), to_string(shape)));
  }
  std::vector<std::int64_t> reversed(shape.size());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return reversed;
}

Shape reduced_shape(const Shape& shape, const std::vector<std::int64_t>& axes, bool keepdims) {
  Shape result = shape;
  for (const std::int64_t axis : resolve_axes(axes, shape)) result[axis] = keepdims ? 1 : -1;
  std::erase(result, -1);
  return result;
}

Product product_of(const Attributes& attributes, const Shape& a, const Shape& b) {
  const auto strides = [](const Shape& shape, bool transposed) {
    const std::int64_t batch = shape.size() > 2 ? shape.end()[-2] * shape.back() : 0;
    return transposed ? MatrixStrides{batch, 1, shape.back()} : MatrixStrides{batch, shape.back(), 1};
  };
  const Shape& batched = a.size() > 2 ? a : b;
  Product product{.batch = std::accumulate(batched.begin(), batched.end() - 2, std::int64_t{1}, std::multiplies<>()),
                  .m = a.end()[attributes.transpose_a ? -1 : -2],
                  .n = b.end()[attributes.transpose_b ? -2 : -1],
                  .k = a.end()[attributes.transpose_a ? -2 : -1],
                  .a = strides(a, attributes.transpose_a),
                  .b = strides(b, attributes.transpose_b)};
  // Matrices that lie one under another and share the other operand are one tall matrix.
  if (b.size() == 2 && !attributes.transpose_a) product.m *= std::exchange(product.batch, 1);
  return product;
}

std::vector<Axis> collapse(const Shape& shape, const Shape& from, const Shape& to) {
  std::vector<Axis> axes;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) continue;
    if (!axes.empty() && axes.back().from == shape[i] * from[i] && axes.back().to == shape[i] * to[i]) {
      axes.back() = {axes.back().length * shape[i], from[i], to[i]};
    } else {
      axes.push_back({shape[i], from[i], to[i]});
    }
  }
  if (axes.empty()) axes.push_back({1, 1, 1});
  return axes;
}

std::vector<Axis> broadcast_axes(const Shape& source, const Shape& target) {
  const std::int64_t count = element_count(target);
  if (element_count(source) == count) return {{count, 1, 1}};
  if (element_count(source) == 1) return {{count, 0, 1}};
  Shape from = dense_strides(source);
  for (std::size_t i = 0; i < source.size(); ++i) from[i] = source[i] == 1 ? 0 : from[i];
  from.insert(from.begin(), target.size() - source.size(), 0);
  return collapse(target, from, dense_strides(target));
}

}  // namespace samebits::ops
