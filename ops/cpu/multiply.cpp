// Matrix products. Each result is one chain of fused multiply-adds along k, from +0. A tile of results stays in
// registers for a block of k and resumes from memory for the next, which keeps the chain whole.
#include <hwy/aligned_allocator.h>

#include <array>
#include <utility>

#include "ops/cpu/arithmetic.h"
#include "ops/formulas.h"
#include "ops/host.h"

#ifndef HWY_TARGET_INCLUDE
namespace samebits::ops::cpu {

// A block of the results of one member of a batch.
struct Share {
  std::int64_t member, row, column, rows, columns;
};

}  // namespace samebits::ops::cpu
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/multiply.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace samebits::ops::cpu::HWY_NAMESPACE {
namespace {

using std::int64_t;

// One thread's share of one product.
template <class T>
struct Part {
  const T* a;
  const T* b;
  T* c;
  int64_t c_row;
  bool resume;
  const T* bias;  // may be null
  MatrixStrides bias_strides;

  // The same product from row i, column j and term l on.
  Part at(const Product& p, int64_t i, int64_t j, int64_t l) const {
    return {a + i * p.a.row + l * p.a.column,
            b + l * p.b.row + j * p.b.column,
            c + i * c_row + j,
            c_row,
            resume || l > 0,
            bias == nullptr ? nullptr : bias + i * bias_strides.row + j * bias_strides.column,
            bias_strides};
  }

  void add_bias(int64_t rows, int64_t width) const {
    for (int64_t i = 0; bias != nullptr && i < rows; ++i) {
      T* __restrict row = c + i * c_row;
      const T* __restrict terms = bias + i * bias_strides.row;
      for (int64_t j = 0; j < width; ++j) row[j] = portable::add(row[j], terms[j * bias_strides.column]);
    }
  }
};

// For integers, and for targets on which Highway's MulAdd rounds twice.
template <class T>
void multiply_plainly(const Product& p, const Part<T>& part) {
  for (int64_t i = 0; i < p.m; ++i) {
    T* __restrict row = part.c + i * part.c_row;
    if (!part.resume) std::fill_n(row, p.n, T{0});
    for (int64_t l = 0; l < p.k; ++l) {
      const T left = part.a[i * p.a.row + l * p.a.column];
      for (int64_t j = 0; j < p.n; ++j) {
        const T right = part.b[l * p.b.row + j * p.b.column];
        if constexpr (std::is_integral_v<T>) {
          row[j] = portable::add(row[j], portable::Formula<portable::integer_multiply>::apply(left, right));
        } else {
          row[j] = std::fma(left, right, row[j]);
        }
      }
    }
  }
  part.add_bias(p.m, p.n);
}

// A panel is as many columns of b as one tile takes. Packed, its rows are adjacent.
template <class T>
struct Panels {
  using D = hn::ScalableTag<T>;
  static constexpr int64_t kLanes = hn::MaxLanes(D());
  static constexpr int64_t kVectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;  // AVX2 has only 16 registers
  static constexpr int64_t kPanel = kVectors * kLanes;

  static int64_t padded_width(int64_t width) { return ceil_divide(width, kLanes) * kLanes; }

  static HWY_INLINE void prefetch(const T* x, int64_t count) {
    for (int64_t i = 0; i < count; i += 64 / sizeof(T)) __builtin_prefetch(x + i);
  }

  // Packs every whole panel of a b that is not transposed, reading it in the order in which it lies in memory.
  static void pack_rows(const Product& p, const T* __restrict b, T* __restrict out) {
    constexpr int64_t kRowsAhead = 4;
    const D d;
    for (int64_t l = 0; l < p.k; ++l) {
      for (int64_t j = 0; j + kPanel <= p.n; j += kPanel) {
        prefetch(b + (l + kRowsAhead) * p.b.row + j, kPanel);
#pragma GCC unroll 4
        for (int64_t v = 0; v < kPanel; v += kLanes) {
          hn::Store(hn::LoadU(d, b + l * p.b.row + j + v), d, out + j * p.k + l * kPanel + v);
        }
      }
    }
  }

  // Packs one panel of any width and layout, padded with zeros to whole vectors.
  static void pack_panel(const Product& p, const T* __restrict b, int64_t width, T* __restrict out) {
    const D d;
    const int64_t stride = padded_width(width);
    const int64_t whole_width = width / kLanes * kLanes;
    const int64_t whole_depth = p.b.column == 1 ? p.k : (p.b.row == 1 ? p.k / kLanes * kLanes : 0);
    for (int64_t j = 0; j < whole_width; j += kLanes) {
      if (p.b.column == 1) {
        for (int64_t l = 0; l < p.k; ++l) hn::Store(hn::LoadU(d, b + l * p.b.row + j), d, out + l * stride + j);
        continue;
      }
      for (int64_t l = 0; l < whole_depth; l += kLanes) {
        hn::Vec<D> rows[kLanes];
        load_transposed(b + j * p.b.column + l, p.b.column, rows);
#pragma GCC unroll 16
        for (int64_t i = 0; i < kLanes; ++i) hn::Store(rows[i], d, out + (l + i) * stride + j);
      }
    }
    for (int64_t l = 0; width < stride && l < p.k; ++l) hn::Store(hn::Zero(d), d, out + l * stride + whole_width);
    for (int64_t j = 0; j < width; ++j) {
      for (int64_t l = j < whole_width ? whole_depth : 0; l < p.k; ++l)
        out[l * stride + j] = b[l * p.b.row + j * p.b.column];
    }
  }
};

// One row by a matrix. Each element of b is used once, so it is not packed.
template <class T>
struct OneRow {
  using D = hn::ScalableTag<T>;
  static constexpr int64_t kLanes = kLanesOf<T>;
  static constexpr int64_t kLine = 64 / sizeof(T);
  static constexpr int64_t kChains = kLine / kLanes;  // independent chains hide the latency of each multiply-add

  // For a transposed b of at least kLine columns.
  static void by_columns(const Product& p, const T* a, const T* b, T* c) {
    const D d;
    const bool beyond_caches = p.n * p.k * sizeof(T) > 16 << 20;
    for (int64_t next = 0; next < p.n; next += kLine) {
      const int64_t j = std::min(next, p.n - kLine);  // the last columns overlap those before
      const T* columns = b + j * p.b.column;
      Vector<T> totals[kChains];
      for (Vector<T>& total : totals) total = hn::Zero(d);
      int64_t l = 0;
      for (; l + kLine <= p.k; l += kLine) {
        for (int64_t i = 0; beyond_caches && i < kLine; ++i)
          __builtin_prefetch(columns + (kLine + i) * p.b.column + l, 0, 2);
#pragma GCC unroll 16
        for (int64_t square = 0; square < kChains * kChains; ++square) {
          const int64_t chain = square / kChains;
          const int64_t first = l + square % kChains * kLanes;
          Vector<T> rows[kLanes];
          load_transposed(columns + chain * kLanes * p.b.column + first, p.b.column, rows);
#pragma GCC unroll 16
          for (int64_t i = 0; i < kLanes; ++i)
            totals[chain] = hn::MulAdd(hn::Set(d, a[(first + i) * p.a.column]), rows[i], totals[chain]);
        }
      }
      for (int64_t chain = 0; chain < kChains; ++chain) hn::StoreU(totals[chain], d, c + j + chain * kLanes);
      for (; l < p.k; ++l) {
        for (int64_t i = 0; i < kLine; ++i)
          c[j + i] = std::fma(a[l * p.a.column], columns[i * p.b.column + l], c[j + i]);
      }
    }
  }

  // For a b whose rows are adjacent. It is read in the order in which it lies, a few rows at a time.
  static void by_rows(const Product& p, const T* a, const T* b, T* c) {
    constexpr int64_t kDepth = 8;
    std::fill_n(c, p.n, T{0});
    int64_t l = 0;
    for (; l + kDepth <= p.k; l += kDepth) add_rows<kDepth>(p, a + l * p.a.column, b + l * p.b.row, c);
    for (; l < p.k; ++l) add_rows<1>(p, a + l * p.a.column, b + l * p.b.row, c);
  }

  template <int64_t depth>
  static HWY_INLINE void add_rows(const Product& p, const T* a, const T* b, T* c) {
    const D d;
    const int64_t width = p.n;
    const int64_t b_row = p.b.row;
    Vector<T> left[depth];
#pragma GCC unroll 8
    for (int64_t l = 0; l < depth; ++l) left[l] = hn::Set(d, a[l * p.a.column]);
    int64_t j = 0;
    for (; j + kLanes <= width; j += kLanes) {
      Vector<T> total = hn::LoadU(d, c + j);
#pragma GCC unroll 8
      for (int64_t l = 0; l < depth; ++l) total = hn::MulAdd(left[l], hn::LoadU(d, b + l * b_row + j), total);
      hn::StoreU(total, d, c + j);
    }
    for (; j < width; ++j) {
      for (int64_t l = 0; l < depth; ++l) c[j] = std::fma(hn::GetLane(left[l]), b[l * b_row + j], c[j]);
    }
  }
};

template <class T>
class TiledProduct {
 public:
  static void run(const Product& p, const Part<T>& part) {
    const bool by_columns = p.b.row == 1 && p.n >= OneRow<T>::kLine;
    if (p.m == 1 && !part.resume && (by_columns || (p.b.column == 1 && p.n > 2 * kPanel))) {
      (by_columns ? OneRow<T>::by_columns : OneRow<T>::by_rows)(p, part.a, part.b, part.c);
      return part.add_bias(1, p.n);
    }
    thread_local const auto packed = hwy::AllocateAligned<T>(kDepth * kWidth);
    // An unpacked b is read in shallow, wide blocks, whose long rows the CPU prefetches.
    const bool shallow = p.b.column == 1 && p.m <= kFewRows && p.n > 2 * kPanel;
    const int64_t depth = shallow ? kDepth / 16 : kDepth;
    const int64_t width = shallow ? kWidth * 4 : kWidth;
    for (int64_t j = 0; j < p.n; j += width) {
      for (int64_t l = 0; l < p.k; l += depth) {
        Product block = p;
        block.n = std::min(width, p.n - j);
        block.k = std::min(depth, p.k - l);
        Part<T> share = part.at(p, 0, j, l);
        if (l + depth < p.k) share.bias = nullptr;
        run_block(block, share, packed.get());
      }
    }
  }

 private:
  using D = hn::ScalableTag<T>;
  static constexpr int64_t kLanes = Panels<T>::kLanes;
  static constexpr int64_t kVectors = Panels<T>::kVectors;
  static constexpr int64_t kPanel = Panels<T>::kPanel;
  static constexpr int64_t kRows = 6;
  static constexpr int64_t kFewRows = 3 * kRows;  // too few to repay the packing of b
  // A packed block of b, kDepth by kWidth, stays in the second-level cache.
  static constexpr int64_t kDepth = 256;
  static constexpr int64_t kWidth = (HWY_TARGET == HWY_AVX2 ? 1024 : 2048) / sizeof(T);

  struct Tile {
    const T* a;
    int64_t a_row;
    int64_t a_column;
    const T* b;
    int64_t b_row;
    T* c;
    int64_t c_row;
    int64_t depth;
    bool resume;
  };

  template <int64_t rows, int64_t vectors>
  static void tile_kernel(const Tile& tile) {
    const D d;
    const Tile t = tile;
    hn::Vec<D> totals[rows * vectors];
#pragma GCC unroll 24
    for (int64_t i = 0; i < rows * vectors; ++i) {
      totals[i] = t.resume ? hn::LoadU(d, t.c + i / vectors * t.c_row + i % vectors * kLanes) : hn::Zero(d);
    }
#pragma GCC unroll 4
    for (int64_t l = 0; l < t.depth; ++l) {
      hn::Vec<D> right[vectors];
#pragma GCC unroll 4
      for (int64_t v = 0; v < vectors; ++v) right[v] = hn::LoadU(d, t.b + l * t.b_row + v * kLanes);
#pragma GCC unroll 24
      for (int64_t i = 0; i < rows * vectors; ++i) {
        totals[i] = hn::MulAdd(hn::Set(d, t.a[i / vectors * t.a_row + l * t.a_column]), right[i % vectors], totals[i]);
      }
    }
#pragma GCC unroll 24
    for (int64_t i = 0; i < rows * vectors; ++i)
      hn::StoreU(totals[i], d, t.c + i / vectors * t.c_row + i % vectors * kLanes);
  }

  template <std::size_t... i>
  static constexpr auto make_kernels(std::index_sequence<i...> /*shapes*/) {
    return std::array{&tile_kernel<i / kVectors + 1, i % kVectors + 1>...};
  }

  // A tile that ends inside a vector goes through a copy.
  static void run_tile(const Tile& tile, int64_t rows, int64_t width) {
    static constexpr auto kKernels = make_kernels(std::make_index_sequence<kRows * kVectors>());
    const auto kernel = kKernels[(rows - 1) * kVectors + (width - 1) / kLanes];
    if (width % kLanes == 0) return kernel(tile);
    HWY_ALIGN T copy[kRows * kPanel];
    for (int64_t i = 0; tile.resume && i < rows; ++i) {
      for (int64_t j = 0; j < kPanel; ++j) copy[i * kPanel + j] = j < width ? tile.c[i * tile.c_row + j] : 0;
    }
    Tile padded = tile;
    padded.c = copy;
    padded.c_row = kPanel;
    kernel(padded);
    for (int64_t j = 0; j < width; ++j) {
      for (int64_t i = 0; i < rows; ++i) tile.c[i * tile.c_row + j] = copy[i * kPanel + j];
    }
  }

  // While the tile at (i, j) is computed, fetches the next tile of c and a share of the next rows of a.
  static HWY_INLINE void prefetch_next(const Product& p, const T* a, const T* c, int64_t c_row, int64_t i, int64_t j) {
    const T* next = j + kPanel < p.n ? c + i * c_row + j + kPanel : c + (i + kRows) * c_row;
    for (int64_t row = 0; row < kRows; ++row) Panels<T>::prefetch(next + row * c_row, kPanel);
    if (p.a.column == 1 && j / kPanel < kRows) Panels<T>::prefetch(a + (i + kRows + j / kPanel) * p.a.row, p.k);
  }

  static void run_block(const Product& p, const Part<T>& part, T* packed) {
    const auto [a, b, c, c_row, resume, bias, bias_strides] = part;
    // Packing pays only when b is read again and again and does not fit the first-level cache as it lies.
    const bool in_place = p.b.column == 1 && (p.m <= kFewRows || p.k * p.b.row * sizeof(T) <= 16384);
    const auto is_packed = [&](int64_t width) { return !in_place || width % kLanes != 0; };
    const bool by_rows = !in_place && p.b.column == 1;
    if (by_rows) Panels<T>::pack_rows(p, b, packed);
    for (int64_t j = by_rows ? p.n / kPanel * kPanel : 0; j < p.n; j += kPanel) {
      const int64_t width = std::min(kPanel, p.n - j);
      if (is_packed(width)) Panels<T>::pack_panel(p, b + j * p.b.column, width, packed + j * p.k);
    }
    // Rows of a that lie a multiple of 2 KiB apart evict each other from the first-level cache, tile after tile.
    const bool rows_collide = p.a.column == 1 && p.a.row * sizeof(T) % 2048 == 0 && p.n > 8 * kPanel;
    constexpr int64_t kStripRow = kDepth + 16;
    T strip[kRows * kStripRow];
    for (int64_t i = 0; i < p.m; i += kRows) {
      const int64_t rows = std::min(kRows, p.m - i);
      Tile tile{.a = a + i * p.a.row,
                .a_row = p.a.row,
                .a_column = p.a.column,
                .c_row = c_row,
                .depth = p.k,
                .resume = resume};
      if (p.a.row == 1 && p.a.column != 1 && p.n > 2 * kPanel && rows == kRows) {
        for (int64_t l = 0; l < p.k; ++l) hwy::CopyBytes<kRows * sizeof(T)>(tile.a + l * p.a.column, strip + l * kRows);
        tile.a = strip;
        tile.a_column = kRows;
      } else if (rows_collide) {
        for (int64_t row = 0; row < rows; ++row) std::copy_n(tile.a + row * p.a.row, p.k, strip + row * kStripRow);
        tile.a = strip;
        tile.a_row = kStripRow;
      }
      for (int64_t j = 0; j < p.n; j += kPanel) {
        const int64_t width = std::min(kPanel, p.n - j);
        tile.b = is_packed(width) ? packed + j * p.k : b + j;
        tile.b_row = is_packed(width) ? Panels<T>::padded_width(width) : p.b.row;
        tile.c = c + i * c_row + j;
        if (p.k >= kDepth / 4) prefetch_next(p, a, c, c_row, i, j);  // a shallower tile is over too soon
        run_tile(tile, rows, width);
      }
      if (bias != nullptr) part.at(p, i, 0, 0).add_bias(rows, p.n);
    }
  }
};

template <class T>
void multiply_as(const Product& p, const Matrices& all, const Share& share) {
  const auto* bias = static_cast<const T*>(all.bias);
  const Part<T> member{static_cast<const T*>(all.a) + share.member * p.a.batch,
                       static_cast<const T*>(all.b) + share.member * p.b.batch,
                       static_cast<T*>(all.c) + share.member * p.m * all.c_row,
                       all.c_row,
                       all.resume,
                       bias == nullptr ? nullptr : bias + share.member * all.bias_strides.batch,
                       all.bias_strides};
  const Product sizes{1, share.rows, share.columns, p.k, p.a, p.b};
  if constexpr (kHasFma && std::is_floating_point_v<T>) {
    TiledProduct<T>::run(sizes, member.at(p, share.row, share.column, 0));
  } else {
    multiply_plainly(sizes, member.at(p, share.row, share.column, 0));
  }
}

void multiply_share(DType dtype, const Product& p, const Matrices& matrices, const Share& share) {
  with_working_type(dtype, []<class T>(T) { return multiply_as<T>; })(p, matrices, share);
}

template <class T>
void transpose_as(const T* x, int64_t rows, int64_t columns, int64_t x_row, T* out, int64_t out_row) {
  constexpr int64_t kLanes = kLanesOf<T>;
  const int64_t whole_rows = rows / kLanes * kLanes;
  const int64_t whole_columns = columns / kLanes * kLanes;
  for (int64_t i = 0; i < whole_rows; i += kLanes) {
    for (int64_t j = 0; j < whole_columns; j += kLanes) {
      Vector<T> square[kLanes];
      load_transposed(x + i * x_row + j, x_row, square);
#pragma GCC unroll 16
      for (int64_t v = 0; v < kLanes; ++v) hn::StoreU(square[v], hn::ScalableTag<T>(), out + (j + v) * out_row + i);
    }
  }
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = i < whole_rows ? whole_columns : 0; j < columns; ++j) out[j * out_row + i] = x[i * x_row + j];
  }
}

void transpose_matrix(DType dtype, const void* x, int64_t rows, int64_t columns, int64_t x_row, void* out,
                      int64_t out_row) {
  if (dtype == DType::float32) {
    transpose_as(static_cast<const float*>(x), rows, columns, x_row, static_cast<float*>(out), out_row);
  } else {
    transpose_as(static_cast<const double*>(x), rows, columns, x_row, static_cast<double*>(out), out_row);
  }
}

}  // namespace
}  // namespace samebits::ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::ops::cpu {

HWY_EXPORT(multiply_share);
HWY_EXPORT(transpose_matrix);

void transpose(DType dtype, const void* x, std::int64_t rows, std::int64_t columns, std::int64_t x_row, void* out,
               std::int64_t out_row) {
  HWY_DYNAMIC_DISPATCH(transpose_matrix)(dtype, x, rows, columns, x_row, out, out_row);
}

void multiply(Workers& workers, DType dtype, const Product& product, const Matrices& matrices) {
  Product p = product;
  Matrices all = matrices;
  // A single column fills one lane of each vector, but its transpose, which is laid out the same, fills them all.
  if (p.n == 1 && all.c_row == 0 && (p.a.row == 1 || (p.m >= 16 && is_float(dtype)))) {
    p = {p.batch, 1, p.m, p.k, {p.b.batch, p.b.column, p.b.row}, {p.a.batch, p.a.column, p.a.row}};
    std::swap(all.a, all.b);
    std::swap(all.bias_strides.row, all.bias_strides.column);
  }
  if (all.c_row == 0) all.c_row = p.n;
  // Threads take whole tiles along the longer side. Columns are preferred, since then no part of b is packed twice.
  const bool by_column = p.n >= p.m;
  const std::int64_t side = by_column ? p.n : p.m;
  const std::int64_t unit = by_column ? 64 : 6;
  const std::int64_t units = ceil_divide(side, unit);
  const std::int64_t cost = ceil_divide(p.m * ceil_divide(p.n, 16) * p.k * 2, units);
  workers.split(p.batch * units, cost, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t member = begin / units; member * units < end; ++member) {
      const std::int64_t first = std::max<std::int64_t>(begin - member * units, 0) * unit;
      const std::int64_t length = std::min((end - member * units) * unit, side) - first;
      const Share share = by_column ? Share{member, 0, first, p.m, length} : Share{member, first, 0, length, p.n};
      HWY_DYNAMIC_DISPATCH(multiply_share)(dtype, p, all, share);
    }
  });
}

}  // namespace samebits::ops::cpu
#endif
