// The reproducible sum of terms that are computed as they are added. Highway includes this once for each target.
#if defined(SAMEBITS_SUMS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMEBITS_SUMS_INL
#undef SAMEBITS_SUMS_INL
#else
#define SAMEBITS_SUMS_INL
#endif

#include "ops/cpu/arithmetic.h"
#include "ops/cpu/vectors-inl.h"
#include "ops/nn/array.h"

HWY_BEFORE_NAMESPACE();
namespace samebits::ops::nn::HWY_NAMESPACE {

using namespace cpu::HWY_NAMESPACE;

template <class T>
constexpr DType kDTypeOf = sizeof(T) == 4 ? DType::float32 : DType::float64;

template <class T, class Term>
HWY_INLINE T sum_of_chunk(int64_t first, int64_t length, const Term& term) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kVectors = kSumLanes / kLanesOf<T>;
  HWY_ALIGN T lanes[kSumLanes];
#pragma GCC unroll 16
  for (int64_t v = 0; v < kVectors; ++v) hn::Store(hn::Zero(d), d, lanes + v * kLanesOf<T>);
  int64_t i = first;
  for (; i + kSumLanes <= first + length; i += kSumLanes) {
    for (int64_t j = 0; j < kSumLanes; ++j) lanes[j] += term(i + j);
  }
  for (int64_t j = 0; j < first + length - i; ++j) lanes[j] += term(i + j);
  Vector<T> totals[kVectors];
#pragma GCC unroll 16
  for (int64_t v = 0; v < kVectors; ++v) totals[v] = hn::Load(d, lanes + v * kLanesOf<T>);
#pragma GCC unroll 16
  for (int64_t v = kVectors - 1; v > 0; --v) {
    const auto lower = v - static_cast<int64_t>(std::bit_floor(static_cast<std::uint64_t>(v)));
    totals[lower] = hn::Add(totals[lower], totals[v]);
  }
  return fold_vector(d, totals[0]);
}

// term(0) + ... + term(length - 1), in the order of `sum`.
template <class T, class Term>
T sum_of(int64_t length, const Term term) {
  const int64_t chunks = ceil_divide(length, kSumChunk);
  T total = 0;
  std::vector<T> partials(chunks > 1 ? chunks : 0);
  for (int64_t chunk = 0; chunk < chunks; ++chunk) {
    total = sum_of_chunk<T>(chunk * kSumChunk, std::min(kSumChunk, length - chunk * kSumChunk), term);
    if (chunks > 1) partials[chunk] = total;
  }
  if (Workers alone; chunks > 1) {
    cpu::reduce_in_order(alone, kDTypeOf<T>, Reducer::sum, partials.data(), {1, chunks, 1}, &total);
  }
  return total;
}

}  // namespace samebits::ops::nn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
