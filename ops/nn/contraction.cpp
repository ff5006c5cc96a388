#include "ops/nn/contraction.h"

#include <array>
#include <utility>

#include "ops/backend.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/nn/contraction.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace samebits::ops::nn::HWY_NAMESPACE {
namespace {

using namespace cpu::HWY_NAMESPACE;

// A panel of b's columns is packed for one chain, and then meets a block of rows, tile by tile. The block's sums
// stay in the second-level cache until its last chain.
template <class T>
class Contractor {
 public:
  static void run(const Contraction& job, int64_t group, int64_t first_column, int64_t columns, int64_t first_row,
                  int64_t rows) {
    thread_local const auto packed = scratch<T>(kChainLength * kPanel);
    thread_local const auto sums = scratch<T>((kBlockRows + kRows) * kPanel);
    const int64_t terms = std::ssize(job.a_terms);
    const T* a = static_cast<const T*>(job.a.data) + group * job.a.group;
    const int64_t block_rows = ceil_divide(rows, ceil_divide(rows, kBlockRows) * kAlignment) * kAlignment;
    for (int64_t j = first_column; j < first_column + columns; j += kPanel) {
      const int64_t width = std::min(kPanel, first_column + columns - j);
      const int64_t vectors = ceil_divide(width, kLanes);
      const T* b = static_cast<const T*>(job.b.data) + group * job.b.group + j * job.b.column;
      T* c = static_cast<T*>(job.c.data) + group * job.c.group + j * job.c.column;
      const T* bias = job.bias == nullptr ? nullptr : static_cast<const T*>(job.bias) + group * job.columns + j;
      for (int64_t i = first_row; i < first_row + rows; i += block_rows) {
        const int64_t height = std::min(block_rows, first_row + rows - i);
        if (terms == 0) std::fill_n(sums.get(), height * vectors * kLanes, T{0});
        for (int64_t l = 0; l < terms; l += kChainLength) {
          const int64_t depth = std::min(kChainLength, terms - l);
          if (terms > kChainLength || i == first_row)
            pack(b, job.b.column, width, &job.b_terms[l], depth, packed.get());
          kKernels[vectors - 1]({a, &job.a_rows[i], height, &job.a_terms[l], depth, packed.get(), sums.get(), l > 0});
        }
        if (bias != nullptr) add_bias(sums.get(), height, width, bias);
        write(sums.get(), height, width, c, &job.c_rows[i], job.c.column);
      }
    }
  }

 private:
  using D = hn::ScalableTag<T>;
  static constexpr int64_t kLanes = kLanesOf<T>;
  static constexpr int64_t kVectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;  // AVX2 has only 16 registers
  static constexpr int64_t kPanel = kVectors * kLanes;
  static constexpr int64_t kRows = 8;        // the most in a tile
  static constexpr int64_t kAlignment = 48;  // whole tiles and whole vectors
  static constexpr int64_t kBlockRows = 32 * kAlignment;

  static int64_t padded(int64_t width) { return ceil_divide(width, kLanes) * kLanes; }

  // Whether a vector's worth of offsets follow one another.
  static HWY_INLINE bool adjacent(const int64_t* offsets) {
    int64_t gaps = 0;
    for (int64_t i = 0; i < kLanes; ++i) gaps |= offsets[i] - offsets[0] - i;
    return gaps == 0;
  }

  static void pack(const T* __restrict b, int64_t column, int64_t width, const int64_t* terms, int64_t depth,
                   T* __restrict out) {
    const D d;
    const hn::RebindToSigned<D> indices;
    const int64_t stride = padded(width);
    const int64_t whole = column < (1 << 26) ? width / kLanes * kLanes : 0;  // a gather's indices have 32 bits
    HWY_ALIGN hwy::MakeSigned<T> steps[kLanes];
    for (int64_t i = 0; i < kLanes; ++i) steps[i] = static_cast<hwy::MakeSigned<T>>(i * column);
    for (int64_t j = 0; j < whole; j += kLanes) {
      for (int64_t l = 0; l < depth;) {
        const T* from = b + terms[l] + j * column;
        if (column != 1 && l + kLanes <= depth && terms[l + kLanes - 1] == terms[l] + kLanes - 1 &&
            adjacent(terms + l)) {
          Vector<T> square[kLanes];
          load_transposed(from, column, square);
#pragma GCC unroll 16
          for (int64_t i = 0; i < kLanes; ++i) hn::Store(square[i], d, out + (l + i) * stride + j);
          l += kLanes;
        } else {
          hn::Store(column == 1 ? hn::LoadU(d, from) : hn::GatherIndex(d, from, hn::Load(indices, steps)), d,
                    out + l++ * stride + j);
        }
      }
    }
    for (int64_t l = 0; width < stride && l < depth; ++l) hn::Store(hn::Zero(d), d, out + (l + 1) * stride - kLanes);
    for (int64_t j = whole; j < width; ++j) {
      for (int64_t l = 0; l < depth; ++l) out[l * stride + j] = b[terms[l] + j * column];
    }
  }

  struct Block {
    const T* a;
    const int64_t* rows;
    int64_t height;
    const int64_t* terms;
    int64_t depth;
    const T* b;
    T* sums;
    bool adds;  // to the sums of earlier chains
  };

  // The last tile repeats the last row, and writes past the block's sums.
  template <int64_t vectors>
  static void kernel(const Block& block) {
    constexpr int64_t kHeight = vectors * kRows <= 6 * kVectors ? kRows : 6;
    const D d;
    const Block k = block;
    for (int64_t first = 0; first < k.height; first += kHeight) {
      const T* rows[kHeight];
      Vector<T> totals[kHeight * vectors];
#pragma GCC unroll 8
      for (int64_t i = 0; i < kHeight; ++i) rows[i] = k.a + k.rows[std::min(first + i, k.height - 1)];
#pragma GCC unroll 24
      for (Vector<T>& total : totals) total = hn::Zero(d);
      const T* b = k.b;
#pragma GCC unroll 2
      for (const int64_t* term = k.terms; term != k.terms + k.depth; ++term, b += vectors * kLanes) {
        Vector<T> right[vectors];
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; ++v) right[v] = hn::Load(d, b + v * kLanes);
#pragma GCC unroll 24
        for (int64_t i = 0; i < kHeight * vectors; ++i) {
          totals[i] = fused<T>(hn::Set(d, rows[i / vectors][*term]), right[i % vectors], totals[i]);
        }
      }
      T* sums = k.sums + first * vectors * kLanes;
#pragma GCC unroll 24
      for (int64_t i = 0; i < kHeight * vectors; ++i) {
        hn::Store(k.adds ? hn::Add(hn::Load(d, sums + i * kLanes), totals[i]) : totals[i], d, sums + i * kLanes);
      }
    }
  }

  template <std::size_t... i>
  static constexpr auto make_kernels(std::index_sequence<i...> /*widths*/) {
    return std::array{&kernel<i + 1>...};
  }

  static constexpr auto kKernels = make_kernels(std::make_index_sequence<kVectors>());

  static void add_bias(T* __restrict sums, int64_t height, int64_t width, const T* __restrict bias) {
    for (int64_t i = 0; i < height; ++i, sums += padded(width)) {
      for (int64_t j = 0; j < width; ++j) sums[j] += bias[j];
    }
  }

  static void write(const T* __restrict sums, int64_t height, int64_t width, T* __restrict c, const int64_t* rows,
                    int64_t column) {
    const int64_t stride = padded(width);
    for (int64_t i = 0; column == 1 && i < height; ++i) std::copy_n(sums + i * stride, width, c + rows[i]);
    for (int64_t j = 0; column != 1 && j < width; j += kLanes) {
      const int64_t count = std::min(kLanes, width - j);
      for (int64_t i = 0; i < height;) {
        T* to = c + rows[i] + j * column;
        if (i + kLanes <= height && rows[i + kLanes - 1] == rows[i] + kLanes - 1 && adjacent(rows + i)) {
          Vector<T> square[kLanes];
          load_transposed(sums + i * stride + j, stride, square);
#pragma GCC unroll 16
          for (int64_t v = 0; v < kLanes; ++v) {
            if (v < count) hn::StoreU(square[v], D(), to + v * column);
          }
          i += kLanes;
        } else {
          for (int64_t v = 0; v < count; ++v) to[v * column] = sums[i * stride + j + v];
          ++i;
        }
      }
    }
  }
};

// For one column with few terms, as in a depthwise convolution, where a panel would fill only one lane. Here the lanes
// are adjacent offsets in a. Every offset from a run's first row to its last is computed, and the wanted rows are
// picked from those.
template <class T>
class ColumnContractor {
 public:
  static bool takes(const Contraction& job) { return job.columns == 1 && std::ssize(job.a_terms) <= kMostTerms; }

  static void run(const Contraction& job, int64_t group, int64_t first_row, int64_t rows) {
    const T* a = static_cast<const T*>(job.a.data) + group * job.a.group;
    T* c = static_cast<T*>(job.c.data) + group * job.c.group;
    T weights[kMostTerms];
    for (std::size_t l = 0; l < job.b_terms.size(); ++l) {
      weights[l] = static_cast<const T*>(job.b.data)[group * job.b.group + job.b_terms[l]];
    }
    const T bias = job.bias == nullptr ? T(-0.0) : static_cast<const T*>(job.bias)[group];  // adding -0 changes nothing
    const int64_t* a_rows = job.a_rows.data();
    const int64_t* c_rows = job.c_rows.data();
    T sums[kLongestRun];
    for (int64_t first = first_row, end = 0; first < first_row + rows; first = end) {
      const int64_t start = a_rows[first];
      for (end = first + 1; end < first_row + rows; ++end) {
        const int64_t offset = a_rows[end] - start;
        if (a_rows[end] <= a_rows[end - 1] || offset >= std::min(kLongestRun, kSparsest * (end - first + 4))) break;
      }
      if (const int64_t span = a_rows[end - 1] - start + 1; span >= kLanes) {
        compute(a + start, span, job.a_terms, weights, sums);
        for (int64_t i = first; i < end; ++i) c[c_rows[i]] = sums[a_rows[i] - start] + bias;
        continue;
      }
      for (int64_t i = first; i < end; ++i) {
        T total = 0;
        for (std::size_t l = 0; l < job.a_terms.size(); ++l)
          total = std::fma(a[a_rows[i] + job.a_terms[l]], weights[l], total);
        c[c_rows[i]] = total + bias;
      }
    }
  }

 private:
  static constexpr int64_t kLanes = kLanesOf<T>;
  static constexpr int64_t kMostTerms = 64;
  static constexpr int64_t kLongestRun = 2048;
  static constexpr int64_t kSparsest = 6;  // offsets computed for each row that is wanted

  // The last vectors overlap, so that nothing past the span is read.
  static void compute(const T* a, int64_t span, std::span<const int64_t> terms, const T* weights, T* sums) {
    constexpr int64_t kWays = 6;
    const hn::ScalableTag<T> d;
    for (int64_t first = 0; first < span; first += kWays * kLanes) {
      const T* places[kWays];
      Vector<T> totals[kWays];
#pragma GCC unroll 6
      for (int64_t way = 0; way < kWays; ++way) {
        places[way] = a + std::min(first + way * kLanes, span - kLanes);
        totals[way] = hn::Zero(d);
      }
      for (std::size_t l = 0; l < terms.size(); ++l) {
#pragma GCC unroll 6
        for (int64_t way = 0; way < kWays; ++way) {
          totals[way] = fused<T>(hn::LoadU(d, places[way] + terms[l]), hn::Set(d, weights[l]), totals[way]);
        }
      }
#pragma GCC unroll 6
      for (int64_t way = 0; way < kWays; ++way) hn::StoreU(totals[way], d, sums + (places[way] - a));
    }
  }
};

void contract_block(const Contraction& job, int64_t group, int64_t first_column, int64_t columns, int64_t first_row,
                    int64_t rows) {
  with_real_type(job.dtype, [&]<class T>(T) {
    if (ColumnContractor<T>::takes(job)) return ColumnContractor<T>::run(job, group, first_row, rows);
    Contractor<T>::run(job, group, first_column, columns, first_row, rows);
  });
}

}  // namespace
}  // namespace samebits::ops::nn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::ops::nn {

HWY_EXPORT(contract_block);

void contract(Workers& workers, const Contraction& job) {
  // Threads take whole groups and panels where they can, since those that share a panel each pack it.
  constexpr int64_t kColumns = 64;
  constexpr int64_t kRows = 16;
  const int64_t rows = std::ssize(job.a_rows);
  const int64_t panels = ceil_divide(job.columns, kColumns);
  const int64_t strips = ceil_divide(rows, kRows);
  if (strips * panels == 0) return;
  const int64_t cost = kRows * (std::ssize(job.a_terms) + 8) * ceil_divide(job.columns, 8 * panels);
  workers.split(job.groups * panels * strips, cost, [&](int64_t begin, int64_t end) {
    for (int64_t panel = begin / strips; panel * strips < end; ++panel) {
      const int64_t first_row = std::max<int64_t>(begin - panel * strips, 0) * kRows;
      const int64_t last_row = std::min((end - panel * strips) * kRows, rows);
      const int64_t first_column = panel % panels * kColumns;
      HWY_DYNAMIC_DISPATCH(contract_block)
      (job, panel / panels, first_column, std::min(kColumns, job.columns - first_column), first_row,
       last_row - first_row);
    }
  });
}

}  // namespace samebits::ops::nn
#endif
