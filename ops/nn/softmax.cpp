#include "ops/nn/softmax.h"

#include <bit>

#include "ops/nn/maths.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/nn/softmax.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/nn/sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace samebits::ops::nn::HWY_NAMESPACE {
namespace {

template <class T>
struct Softmax {
  using M = Functions<T>;
  static constexpr int64_t kLanes = kLanesOf<T>;

  // Rows are padded to whole vectors with -inf, which adds nothing, so that short rows need no scalar loop.
  static int64_t padded(int64_t length) { return ceil_divide(length, kLanes) * kLanes; }

  static HWY_INLINE void mask_last_vector(T* row, int64_t length) {
    const hn::ScalableTag<T> d;
    hn::StoreU(hn::Set(d, -M::kInfinity), d, row + padded(length) - kLanes);
  }

  // NaN if any is.
  static HWY_INLINE T largest_of(const T* row, int64_t length) {
    const hn::ScalableTag<T> d;
    auto largest = hn::Set(d, -M::kInfinity);
    auto nans = hn::IsNaN(largest);
    for (int64_t i = 0; i < length; i += kLanes) {
      const auto values = hn::LoadU(d, row + i);
      largest = hn::Max(largest, values);
      nans = hn::Or(nans, hn::IsNaN(values));
    }
    return hn::AllFalse(d, nans) ? hn::GetLane(hn::MaxOfLanes(d, largest)) : std::numeric_limits<T>::quiet_NaN();
  }

  // Writes exp(x - largest), and adds these up as multiples of 2^-40, or of 2^-80 for float64. Adding a constant
  // rounds a term to such a multiple, and leaves the multiple in the low bits.
  static HWY_INLINE double exponentials(const T* __restrict row, int64_t length, T largest, T* __restrict out) {
    constexpr int64_t kSafeTerms = 1 << 20;  // their sum fits 64 bits
    constexpr double kCoarse = 0x1p12;
    constexpr double kFine = 0x1.8p-28;
    __int128 total = 0;
    for (int64_t first = 0; first < length; first += kSafeTerms) {
      const int64_t count = std::min(kSafeTerms, length - first);
      std::uint64_t coarse = 0 - count * portable::as_ulong(kCoarse);
      std::uint64_t fine = sizeof(T) == 4 ? 0 : 0 - count * portable::as_ulong(kFine);
      for (int64_t i = first; i < first + count; ++i) {
        const T e = M::decay(row[i] - largest);
        out[i] = e;
        const double shifted = e + kCoarse;
        coarse += portable::as_ulong(shifted);
        if constexpr (sizeof(T) == 8) fine += portable::as_ulong((e - (shifted - kCoarse)) + kFine);
      }
      if (sizeof(T) == 4 && count == length) return static_cast<double>(static_cast<int64_t>(coarse)) * 0x1p-40;
      total += (static_cast<__int128>(coarse) << 40) + static_cast<int64_t>(fine);
    }
    return static_cast<double>(total) * 0x1p-80;
  }

  static void rows(T* out, const T* x, int64_t count, int64_t length, SoftmaxKind kind) {
    const int64_t width = padded(length);
    const auto room = scratch<T>(2 * width);
    T* __restrict weights = room.get() + width;
    for (; count > 0; --count, x += length, out += length) {
      const T* __restrict row = x;
      if (width != length) {
        mask_last_vector(room.get(), length);
        std::copy_n(x, length, room.get());
        row = room.get();
      }
      const T largest = largest_of(row, width);
      if (!std::isfinite(largest)) {
        const bool zeros = kind == SoftmaxKind::safe && largest < 0;
        std::fill_n(out, length, zeros ? 0 : std::numeric_limits<T>::quiet_NaN());
        continue;
      }
      const double total = exponentials(row, width, largest, weights);
      if (kind == SoftmaxKind::logarithm) {
        const T log_total = static_cast<T>(Functions<double>::own_log(total));
        for (int64_t i = 0; i < length; ++i) out[i] = (row[i] - largest) - log_total;
      } else {
        const T share = static_cast<T>(1 / total);
        for (int64_t i = 0; i < length; ++i) out[i] = weights[i] * share;
      }
    }
  }

  static void backward_rows(T* __restrict out, const T* g, const T* y, int64_t count, int64_t length, bool logarithm) {
    for (; count > 0; --count, out += length, g += length, y += length) {
      if (logarithm) {
        const T total = sum_of<T>(length, [=](int64_t i) { return g[i]; });
        for (int64_t i = 0; i < length; ++i) out[i] = std::fma(-M::decay(y[i]), total, g[i]);
      } else {
        const T expected = sum_of<T>(length, [=](int64_t i) { return g[i] * y[i]; });
        for (int64_t i = 0; i < length; ++i) out[i] = y[i] * (g[i] - expected);
      }
    }
  }

  // A mask of -inf hides even a score that is NaN or +inf.
  static HWY_INLINE void scale_and_mask(const Scores& scores, T* out) {
    const auto* values = static_cast<const T*>(scores.values);
    const auto* mask = static_cast<const T*>(scores.mask);
    const auto scale = static_cast<T>(scores.scale);
    const int64_t visible = scores.visible;
    const int64_t stride = scores.mask_stride;
    for (int64_t i = 0; mask == nullptr && i < visible; ++i) out[i] = values[i] * scale;
    for (int64_t i = 0; mask != nullptr && i < visible; ++i) {
      const T added = mask[i * stride];
      const T sum = values[i] * scale + added;
      out[i] = added == -M::kInfinity ? added : sum;
    }
  }

  static Normaliser normalise(const Scores& scores, void* room) {
    auto* values = static_cast<T*>(scores.values);
    auto* row = static_cast<T*>(room);
    const int64_t width = padded(scores.visible);
    mask_last_vector(row, scores.visible);
    scale_and_mask(scores, row);
    const T largest = largest_of(row, width);
    if (!std::isfinite(largest)) {
      const T filler = largest < 0 ? 0 : std::numeric_limits<T>::quiet_NaN();
      std::fill_n(values, scores.length, filler);
      return {filler, filler};
    }
    const double total = exponentials(row, width, largest, values);
    const T share = static_cast<T>(1 / total);
    for (int64_t i = 0; i < width; ++i) values[i] *= share;
    if (width < scores.length) std::fill(values + width, values + scores.length, T{0});
    return {largest, total};
  }

  static bool settle(void* row, int64_t length) {
    auto* values = static_cast<T*>(row);
    typename M::Bits nans = 0;
    for (int64_t i = 0; i < length; ++i) {
      values[i] += 0;
      nans += std::isnan(values[i]) ? 1 : 0;
    }
    return nans == 0;
  }

  static void log_totals(const Normaliser* __restrict rows, int64_t count, void* __restrict out, int64_t stride) {
    for (int64_t i = 0; i < count; ++i) {
      const double log_total = Functions<double>::own_log(rows[i].total == 0 ? 1 : rows[i].total);
      static_cast<T*>(out)[i * stride] = static_cast<T>(rows[i].largest + log_total);
    }
  }

  static double dot(const void* a, int64_t a_stride, const void* b, int64_t b_stride, int64_t length) {
    const auto* left = static_cast<const T*>(a);
    const auto* right = static_cast<const T*>(b);
    if (a_stride == 1 && b_stride == 1) return sum_of<T>(length, [=](int64_t i) { return left[i] * right[i]; });
    return sum_of<T>(length, [=](int64_t i) { return left[i * a_stride] * right[i * b_stride]; });
  }

  static void differentiate(const Scores& scores, double log_total, double expected, void* gradients) {
    auto* values = static_cast<T*>(scores.values);
    T* __restrict slopes = static_cast<T*>(gradients);
    const auto scale = static_cast<T>(scores.scale);
    scale_and_mask(scores, values);
    const int64_t width = padded(scores.visible);
    std::fill(values + scores.visible, values + width, -M::kInfinity);
    for (int64_t i = 0; i < width; ++i) {
      const T probability = M::decay(values[i] - static_cast<T>(log_total));
      const T slope = probability * (slopes[i] - static_cast<T>(expected)) * scale;
      values[i] = probability;
      slopes[i] = probability == 0 ? T{0} : slope;
    }
    if (width >= scores.length) return;
    std::fill(values + width, values + scores.length, T{0});
    std::fill(slopes + width, slopes + scores.length, T{0});
  }
};

void softmax_rows(const Array& out, const Array& x, int64_t length, SoftmaxKind kind, int64_t begin, int64_t end) {
  with_real_type(x.dtype, [&]<class T>(T) {
    Softmax<T>::rows(out.as<T>() + begin * length, x.as<T>() + begin * length, end - begin, length, kind);
  });
}

void softmax_backward_rows(const Array& out, const Array& g, const Array& y, int64_t length, bool logarithm,
                           int64_t begin, int64_t end) {
  const int64_t first = begin * length;
  with_real_type(y.dtype, [&]<class T>(T) {
    Softmax<T>::backward_rows(out.as<T>() + first, g.as<T>() + first, y.as<T>() + first, end - begin, length,
                              logarithm);
  });
}

ScoreLoops target_score_loops(DType dtype) {
  return with_real_type(dtype, []<class T>(T) {
    using S = Softmax<T>;
    return ScoreLoops{S::normalise, S::settle, S::log_totals, S::dot, S::differentiate};
  });
}

}  // namespace
}  // namespace samebits::ops::nn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::ops::nn {

HWY_EXPORT(softmax_rows);
HWY_EXPORT(softmax_backward_rows);
HWY_EXPORT(target_score_loops);

void softmax(Workers& workers, const Array& out, const Array& x, int64_t length, SoftmaxKind kind) {
  require_dense(x, out.dtype, out.size());
  require_dense(out, x.dtype, x.size());
  if (x.size() == 0) return;
  require(length > 0 && x.size() % length == 0, "the tensor is not made of whole rows");
  workers.split(x.size() / length, 8 * length, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(softmax_rows)(out, x, length, kind, begin, end);
  });
}

void softmax_backward(Workers& workers, const Array& out, const Array& gradient, const Array& y, int64_t length,
                      bool logarithm) {
  for (const Array* array : {&out, &gradient, &y}) require_dense(*array, y.dtype, y.size());
  if (y.size() == 0) return;
  require(length > 0 && y.size() % length == 0, "the tensor is not made of whole rows");
  workers.split(y.size() / length, 4 * length, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(softmax_backward_rows)(out, gradient, y, length, logarithm, begin, end);
  });
}

ScoreLoops score_loops(DType dtype) { return HWY_DYNAMIC_DISPATCH(target_score_loops)(dtype); }

}  // namespace samebits::ops::nn
#endif
