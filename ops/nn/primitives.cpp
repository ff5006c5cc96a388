#include "ops/nn/primitives.h"

#include <cstring>

#include "ops/cpu/arithmetic.h"
#include "ops/nn/elementwise.h"
#include "ops/nn/formula_loops.h"
#include "rng/fill.h"

namespace samebits::ops::nn {
namespace {

void clear(const Array& out) {
  if (out.size() > 0) std::memset(out.data, 0, out.size() * size_of(out.dtype));
}

MatrixStrides matrix_strides(const Shape& strides) {
  return {strides.size() == 3 ? strides[0] : 0, strides.end()[-2], strides.back()};
}

template <class T>
void scan_block(T* out, const T* x, int64_t length, int64_t inner, bool multiplies) {
  constexpr int64_t kColumns = 64;
  for (int64_t first = 0; first < inner; first += kColumns) {
    const int64_t width = std::min(kColumns, inner - first);
    double totals[kColumns];
    std::fill_n(totals, width, multiplies ? 1.0 : 0.0);
    for (int64_t row = first; row < length * inner; row += inner) {
      for (int64_t j = 0; j < width; ++j) {
        totals[j] = multiplies ? totals[j] * x[row + j] : totals[j] + x[row + j];
        out[row + j] = static_cast<T>(totals[j]);
      }
    }
  }
}

}  // namespace

void sum(Workers& workers, const Array& out, const Array& x, int64_t outer, int64_t length, int64_t inner) {
  require_dense(x, out.dtype, outer * length * inner);
  require_dense(out, x.dtype, outer * inner);
  with_real_type(x.dtype, [](auto) {});
  if (x.size() == 0) return clear(out);
  cpu::reduce_in_order(workers, x.dtype, Reducer::sum, x.data, {outer, length, inner}, out.data);
}

void scan(Workers& workers, const Array& out, const Array& x, int64_t outer, int64_t length, int64_t inner,
          bool multiplies) {
  require_dense(x, out.dtype, outer * length * inner);
  require_dense(out, x.dtype, x.size());
  const int64_t block = length * inner;
  with_real_type(x.dtype, [&]<class T>(T) {
    workers.split(outer, 16 * block, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        scan_block(out.as<T>() + i * block, x.as<T>() + i * block, length, inner, multiplies);
      }
    });
  });
}

void matmul(Workers& workers, const Array& out, const Array& a, const Array& b, const OptionalArray& bias) {
  require(a.rank() == b.rank() && a.rank() == out.rank() && (a.rank() == 2 || a.rank() == 3),
          "expected two matrices, or two batches of matrices");
  const Product product{.batch = a.rank() == 3 ? a.shape[0] : 1,
                        .m = a.shape.end()[-2],
                        .n = b.shape.back(),
                        .k = a.shape.back(),
                        .a = matrix_strides(a.strides),
                        .b = matrix_strides(b.strides)};
  require(b.shape.end()[-2] == product.k && (a.rank() == 2 || b.shape[0] == product.batch),
          "the shapes of the matrices cannot be multiplied");
  require(a.dtype == b.dtype && (!bias || bias->dtype == a.dtype), "the matrices must have the same dtype");
  require(out.shape.back() == product.n && out.shape.end()[-2] == product.m, "the result has the wrong shape");
  require_dense(out, a.dtype, product.batch * product.m * product.n);
  with_real_type(a.dtype, [](auto) {});
  cpu::Matrices matrices{.a = a.data, .b = b.data, .c = out.data, .bias = data_or_null<void>(bias)};
  if (bias) matrices.bias_strides = matrix_strides(broadcast_strides(*bias, out.shape));
  if (out.size() == 0) return;
  if (product.k > 0) return cpu::multiply(workers, a.dtype, product, matrices);
  clear(out);
  if (bias) apply(workers, "add", out, {out, *bias});
}

void add_rows(Workers& workers, const Array& out, const Array& indices, const Array& updates) {
  require(out.rank() > 0, "expected a tensor with rows");
  const int64_t rows = out.shape[0];
  const int64_t width = Array{.shape = {out.shape.begin() + 1, out.shape.end()}}.size();
  require_dense(out, updates.dtype, rows * width);
  require_dense(indices, DType::int64, indices.size());
  require_dense(updates, out.dtype, indices.size() * width);
  const std::span<const int64_t> targets(indices.as<int64_t>(), indices.size());
  for (const int64_t row : targets) {
    if (row < 0 || row >= rows) throw std::out_of_range("index " + std::to_string(row) + " is out of range");
  }
  with_real_type(out.dtype, [&]<class T>(T) {
    // Threads share the columns, so that each element takes its updates in order.
    workers.split(width, 4 * indices.size(), [&](int64_t begin, int64_t end) {
      for (std::size_t i = 0; i < targets.size(); ++i) {
        T* row = out.as<T>() + targets[i] * width;
        const T* update = updates.as<T>() + i * width;
        for (int64_t j = begin; j < end; ++j) row[j] += update[j];
      }
    });
  });
}

void draw(Workers& workers, const std::string& distribution, const Array& out, std::uint64_t key, std::uint64_t high,
          double probability) {
  const bool bernoulli = distribution == "bernoulli";
  require(bernoulli || distribution == "uniform" || distribution == "normal", "no such distribution");
  require_dense(out, out.dtype, out.size());
  const rng::Draw whole{
      .distribution = distribution == "normal" ? rng::Distribution::normal : rng::Distribution::uniform,
      .wide = out.dtype == DType::float64,
      .count = out.size(),
      .stream = {key, high}};
  with_real_type(out.dtype, [&]<class T>(T) {
    workers.split(whole.count, 8, [&](int64_t begin, int64_t end) {
      if (!bernoulli) return rng::fill(whole, begin, end - begin, out.as<T>() + begin);
      constexpr int64_t kBlock = 1536;
      const FormulaLoop is_below = find_formula("is_below", out.dtype).loop;
      alignas(64) T uniforms[kBlock];
      alignas(64) T limits[kBlock];
      std::fill_n(limits, std::min(kBlock, end - begin), static_cast<T>(probability));
      const void* const operands[kMaxOperands] = {uniforms, limits};
      for (int64_t first = begin; first < end; first += kBlock) {
        const int64_t count = std::min(kBlock, end - first);
        rng::fill(whole, first, count, uniforms);
        is_below(operands, out.as<T>() + first, count);
      }
    });
  });
}

}  // namespace samebits::ops::nn
