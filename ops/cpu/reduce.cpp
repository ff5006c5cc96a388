// Reductions. Sums follow the reproducible order; max and min use it too, though any order gives them the same bits.
#include <bit>
#include <limits>

#include "ops/cpu/arithmetic.h"
#include "ops/formulas.h"
#include "ops/host.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/reduce.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace samebits::ops::cpu::HWY_NAMESPACE {
namespace {

template <class T, Reducer reducer>
struct Reduction {
  using Limits = std::numeric_limits<T>;
  static constexpr T kLargest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  static constexpr T kSmallest = Limits::has_infinity ? -kLargest : Limits::lowest();
  static constexpr T kStart = reducer == Reducer::sum ? 0 : (reducer == Reducer::max ? kSmallest : kLargest);

  static HWY_INLINE T combine(T a, T b) {
    using namespace portable;
    if (reducer == Reducer::max) return portable::combine<T, real_maximum, integer_maximum>(a, b);
    return reducer == Reducer::min ? portable::combine<T, real_minimum, integer_minimum>(a, b) : add(a, b);
  }

  static HWY_INLINE void combine_into(T* __restrict totals, const T* __restrict terms, std::int64_t count) {
    for (std::int64_t i = 0; i < count; ++i) totals[i] = combine(totals[i], terms[i]);
  }

  // row() for a sum of floats, spelled out so that the lanes stay in registers.
  static HWY_INLINE T sum_row(const T* x, std::int64_t length) {
    const hn::ScalableTag<T> d;
    constexpr std::int64_t kWidth = hn::MaxLanes(d);
    constexpr std::int64_t kVectors = kSumLanes / kWidth;
    hn::Vec<decltype(d)> totals[kVectors];
#pragma GCC unroll 16
    for (auto& total : totals) total = hn::Zero(d);
    const std::int64_t whole = length / kSumLanes * kSumLanes;
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < whole; i += kSumLanes) {
#pragma GCC unroll 16
      for (std::int64_t v = 0; v < kVectors; ++v) totals[v] = hn::Add(totals[v], hn::LoadU(d, x + i + v * kWidth));
    }
    if (whole < length) {
      HWY_ALIGN T lanes[kSumLanes];
#pragma GCC unroll 16
      for (std::int64_t v = 0; v < kVectors; ++v) hn::Store(totals[v], d, lanes + v * kWidth);
      combine_into(lanes, x + whole, length - whole);
      return fold(lanes);
    }
#pragma GCC unroll 16
    for (std::int64_t v = kVectors - 1; v > 0; --v) {
      const auto lower = v - static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(v)));
      totals[lower] = hn::Add(totals[lower], totals[v]);
    }
    return fold_vector(d, totals[0]);
  }

  template <std::int64_t half = kSumLanes / 2>
  static HWY_INLINE T fold(T* lanes) {
    combine_into(lanes, lanes + half, half);
    if constexpr (half > 1) return fold<half / 2>(lanes);
    return lanes[0];
  }

  // One chunk whose terms are adjacent.
  static T row(const T* x, std::int64_t length) {
    if constexpr (reducer == Reducer::sum && std::is_floating_point_v<T>) return sum_row(x, length);
    HWY_ALIGN T lanes[kSumLanes];
    const std::int64_t whole = length / kSumLanes * kSumLanes;
    for (T& lane : lanes) lane = kStart;
    for (std::int64_t i = 0; i < whole; i += kSumLanes) combine_into(lanes, x + i, kSumLanes);
    combine_into(lanes, x + whole, length - whole);
    return fold(lanes);
  }

  // One chunk of each of `width` adjacent columns. Lanes without a term are skipped, which changes nothing.
  static void columns(const T* x, std::int64_t length, std::int64_t stride, std::int64_t width, T* out) {
    constexpr std::int64_t kTile = 64;
    HWY_ALIGN T lanes[kSumLanes][kTile];
    const std::int64_t used = std::min(length, kSumLanes);
    for (std::int64_t first = 0; first < width; first += kTile) {
      const std::int64_t count = std::min(kTile, width - first);
      for (std::int64_t i = 0; i < used; ++i) {
        for (std::int64_t j = 0; j < count; ++j) lanes[i][j] = combine(kStart, x[i * stride + first + j]);
      }
      for (std::int64_t i = used; i < length; ++i) combine_into(lanes[i % kSumLanes], x + i * stride + first, count);
      for (std::int64_t half = kSumLanes / 2; half > 0; half /= 2) {
        for (std::int64_t i = 0; i < half && i + half < used; ++i) combine_into(lanes[i], lanes[i + half], count);
      }
      std::copy_n(lanes[0], count, out + first);
    }
  }

  // Reduces [outer, length, inner] to [outer, chunks, inner], for the results [begin, end) in that order.
  static void chunks(const void* x, Extent extent, std::int64_t begin, std::int64_t end, void* out) {
    const std::int64_t per_row = ceil_divide(extent.length, kSumChunk);
    std::int64_t outer = begin / extent.inner / per_row;
    std::int64_t start = begin / extent.inner % per_row * kSumChunk;
    for (std::int64_t column = begin % extent.inner; begin < end; column = 0) {
      const T* terms = static_cast<const T*>(x) + (outer * extent.length + start) * extent.inner + column;
      const std::int64_t length = std::min(kSumChunk, extent.length - start);
      const std::int64_t width = std::min(extent.inner - column, end - begin);
      if (extent.inner == 1) {
        static_cast<T*>(out)[begin] = row(terms, length);
      } else {
        columns(terms, length, extent.inner, width, static_cast<T*>(out) + begin);
      }
      begin += width;
      start += kSumChunk;
      if (start < extent.length) continue;
      start = 0;
      ++outer;
    }
  }
};

template <class T>
auto chunk_kernel(Reducer reducer) {
  if (reducer == Reducer::sum) return Reduction<T, Reducer::sum>::chunks;
  return reducer == Reducer::max ? Reduction<T, Reducer::max>::chunks : Reduction<T, Reducer::min>::chunks;
}

void reduce_chunks(DType dtype, Reducer reducer, const void* x, Extent extent, std::int64_t begin, std::int64_t end,
                   void* out) {
  with_working_type(dtype, [&]<class T>(T) { return chunk_kernel<T>(reducer); })(x, extent, begin, end, out);
}

}  // namespace
}  // namespace samebits::ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::ops::cpu {

HWY_EXPORT(reduce_chunks);

void reduce_in_order(Workers& workers, DType dtype, Reducer reducer, const void* x, Extent extent, void* out) {
  const Extent next{extent.outer, ceil_divide(extent.length, kSumChunk), extent.inner};
  const std::int64_t results = next.outer * next.length * next.inner;
  std::vector<std::byte> partials(next.length == 1 ? 0 : results * size_of(dtype));
  workers.split(results, std::min(extent.length, kSumChunk), [&](std::int64_t begin, std::int64_t end) {
    HWY_DYNAMIC_DISPATCH(reduce_chunks)
    (dtype, reducer, x, extent, begin, end, next.length == 1 ? out : partials.data());
  });
  if (next.length > 1) reduce_in_order(workers, dtype, reducer, partials.data(), next, out);
}

}  // namespace samebits::ops::cpu
#endif
