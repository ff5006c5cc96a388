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

// Loads a square whose columns lie `stride` apart, each in adjacent elements, and gives its rows. AVX-512 loads whole
// columns. Narrower vectors shuffle slowly across their 16-byte blocks, so there the loads fill each block.
template <class T>
HWY_INLINE void load_transposed(const T* x, std::int64_t stride, Vector<T> (&rows)[kLanesOf<T>]) {
  const hn::ScalableTag<T> d;
  constexpr std::int64_t kLanes = kLanesOf<T>;
  constexpr bool kByBlocks = sizeof(Vector<T>) == 32;
  constexpr std::int64_t kSide = kByBlocks ? kLanes / 2 : kLanes;
#pragma GCC unroll 16
  for (std::int64_t i = 0; i < kLanes; ++i) {
    const T* column = x + i % kSide * stride + i / kSide * kSide;
#if HWY_TARGET != HWY_SCALAR
    if constexpr (kByBlocks) {
      const hn::Half<decltype(d)> half;
      rows[i] = hn::Combine(d, hn::LoadU(half, column + kSide * stride), hn::LoadU(half, column));
      continue;
    }
#endif
    rows[i] = hn::LoadU(d, column);
  }
#if HWY_TARGET != HWY_SCALAR
  // Each pass moves one bit of an element's index from its lane to its vector.
#pragma GCC unroll 4
  for (std::int64_t pass = 1; pass < kSide; pass *= 2) {
    Vector<T> next[kLanes];
#pragma GCC unroll 8
    for (std::int64_t i = 0; i < kLanes; i += 2) {
      const std::int64_t low = i / kSide * kSide + i % kSide / 2;
      if constexpr (kByBlocks) {
        next[i] = hn::InterleaveLower(d, rows[low], rows[low + kSide / 2]);
        next[i + 1] = hn::InterleaveUpper(d, rows[low], rows[low + kSide / 2]);
      } else {
        next[low] = hn::ConcatEven(d, rows[i + 1], rows[i]);
        next[low + kSide / 2] = hn::ConcatOdd(d, rows[i + 1], rows[i]);
      }
    }
#pragma GCC unroll 16
    for (std::int64_t i = 0; i < kLanes; ++i) rows[i] = next[i];
  }
#endif
}

}  // namespace samebits::ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
