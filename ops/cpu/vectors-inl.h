// Vector operations that several kernels share. Highway includes this once for each target.
#if defined(SAMEBITS_VECTORS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMEBITS_VECTORS_INL
#undef SAMEBITS_VECTORS_INL
#else
#define SAMEBITS_VECTORS_INL
#endif

#include <hwy/highway.h>

#include <cmath>
#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace samebits::ops::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Elsewhere Highway's MulAdd rounds twice.
constexpr bool kHasFma = (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || (HWY_ARCH_ARM_A64 && HWY_TARGET < HWY_EMU128);

template <class T>
using Vector = hn::Vec<hn::ScalableTag<T>>;

template <class T>
constexpr std::int64_t kLanesOf = hn::MaxLanes(hn::ScalableTag<T>());

// a * b + c, rounded once on every target.
template <class T>
HWY_INLINE Vector<T> fused(Vector<T> a, Vector<T> b, Vector<T> c) {
  if constexpr (kHasFma) return hn::MulAdd(a, b, c);
  const hn::ScalableTag<T> d;
  HWY_ALIGN T lanes[3][kLanesOf<T>];
  hn::Store(a, d, lanes[0]);
  hn::Store(b, d, lanes[1]);
  hn::Store(c, d, lanes[2]);
  for (std::int64_t i = 0; i < kLanesOf<T>; ++i) lanes[2][i] = std::fma(lanes[0][i], lanes[1][i], lanes[2][i]);
  return hn::Load(d, lanes[2]);
}

// Adds the upper half of a vector's lanes to the lower, until one is left.
template <class D>
HWY_INLINE hn::TFromD<D> fold_vector(D /*d*/, hn::Vec<D> lanes) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (hn::MaxLanes(D()) > 1) {
    const hn::Half<D> half;
    return fold_vector(half, hn::Add(hn::LowerHalf(half, lanes), hn::UpperHalf(half, lanes)));
  }
#endif
  return hn::GetLane(lanes);
}

// Loads a square whose columns lie `stride` apart, each in adjacent elements, and gives its rows.
template <class T>
HWY_INLINE void load_transposed(const T* x, std::int64_t stride, Vector<T> (&rows)[kLanesOf<T>]) {
  const hn::ScalableTag<T> d;
  constexpr std::int64_t kLanes = kLanesOf<T>;
#pragma GCC unroll 16
  for (std::int64_t i = 0; i < kLanes; ++i) rows[i] = hn::LoadU(d, x + i * stride);
#if HWY_TARGET != HWY_SCALAR
    // Each pass moves one bit of an element's index from its lane to its vector.
#pragma GCC unroll 4
  for (std::int64_t pass = 1; pass < kLanes; pass *= 2) {
    Vector<T> next[kLanes];
#pragma GCC unroll 8
    for (std::int64_t i = 0; i < kLanes / 2; ++i) {
      next[i] = hn::ConcatEven(d, rows[2 * i + 1], rows[2 * i]);
      next[i + kLanes / 2] = hn::ConcatOdd(d, rows[2 * i + 1], rows[2 * i]);
    }
#pragma GCC unroll 16
    for (std::int64_t i = 0; i < kLanes; ++i) rows[i] = next[i];
  }
#endif
}

}  // namespace samebits::ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
