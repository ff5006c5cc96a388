#include "rng/fill.h"

#include <algorithm>
#include <numeric>
#include <type_traits>
#include <vector>

#include "rng/transforms.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "rng/fill.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace samebits::rng::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using portable::DrawSource;
using portable::Transforms;
using portable::u32;
using portable::u64;

// Blocks are made in batches that stay in the first-level cache.
constexpr std::int64_t kBatchBlocks = 256;

// Writes at least `count` blocks, and no more than kBatchBlocks.
void make_blocks(const DrawSource& source, u64 first, std::int64_t count, u32* words) {
#if HWY_TARGET == HWY_SCALAR
  for (std::int64_t i = 0; i < count; ++i)
    std::copy_n(portable::attempt_block(&source, first + i, 0).v, 4, words + 4 * i);
#else
  // Philox with one block in each 64-bit lane. A word sits in the lane's lower half, and the multiplication ignores
  // whatever is in the upper half, which saves all masking until the end.
  const hn::ScalableTag<u64> d;
  const hn::Repartition<u32, decltype(d)> halves;
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(d));
  const auto multiplier0 = hn::Set(halves, PHILOX_M4x32_0);
  const auto multiplier1 = hn::Set(halves, PHILOX_M4x32_1);
  const auto lower = hn::Set(d, 0xffffffff);
  // A round waits for the one before, so several vectors go through the rounds side by side.
  constexpr int kWays = 4;
  for (std::int64_t i = 0; i < count; i += kWays * lanes) {
    hn::Vec<decltype(d)> c[kWays][4];
#pragma GCC unroll 4
    for (int way = 0; way < kWays; ++way) {
      c[way][0] = hn::Add(hn::Iota(d, way * lanes), hn::Set(d, source.offset + first + i));
      c[way][1] = hn::ShiftRight<32>(c[way][0]);
      c[way][2] = hn::Set(d, source.high);
      c[way][3] = hn::Set(d, source.high >> 32);
    }
#pragma GCC unroll 10
    for (u64 round = 0; round < 10; ++round) {
      const auto key0 = hn::Set(d, source.key + round * PHILOX_W32_0);
      const auto key1 = hn::Set(d, (source.key >> 32) + round * PHILOX_W32_1);
#pragma GCC unroll 4
      for (auto& counter : c) {
        const auto product0 = hn::MulEven(hn::BitCast(halves, counter[0]), multiplier0);
        const auto product1 = hn::MulEven(hn::BitCast(halves, counter[2]), multiplier1);
        counter[0] = hn::Xor3(hn::BitCast(d, hn::Shuffle2301(hn::BitCast(halves, product1))), counter[1], key0);
        counter[2] = hn::Xor3(hn::BitCast(d, hn::Shuffle2301(hn::BitCast(halves, product0))), counter[3], key1);
        counter[1] = product1;
        counter[3] = product0;
      }
    }
#pragma GCC unroll 4
    for (int way = 0; way < kWays; ++way) {
      hn::StoreInterleaved2(hn::OrAnd(hn::ShiftLeft<32>(c[way][1]), c[way][0], lower),
                            hn::OrAnd(hn::ShiftLeft<32>(c[way][3]), c[way][2], lower), d,
                            reinterpret_cast<u64*>(words + 4 * (i + way * lanes)));
    }
  }
#endif
}

template <class Real, bool kTensorflow>
void make_floats(const DrawSource& source, const u32* __restrict words, std::int64_t count, Real* __restrict out) {
  constexpr std::int64_t kWords = sizeof(Real) / 4;
  if (source.kind == portable::kUniformDraw) {
    for (std::int64_t i = 0; i < count; ++i) out[i] = Transforms<Real>::unit_uniform(words + i * kWords, kTensorflow);
  } else {
    for (std::int64_t i = 0; i < count / 2; ++i)
      Transforms<Real>::normal_pair(words + 2 * i * kWords, kTensorflow, out + 2 * i);
  }
}

template <class Real>
void fill_groups(const DrawSource source, std::int64_t first, std::int64_t groups, void* out) {
  constexpr std::int64_t kGroup = 16 / sizeof(Real);
  if (source.kind == portable::kTruncatedDraw) {
    for (std::int64_t i = 0; i < groups; ++i) {
      Transforms<Real>::truncated_group(&source, first + i, static_cast<Real*>(out) + i * kGroup);
    }
    return;
  }
  HWY_ALIGN u32 words[4 * kBatchBlocks];
  for (std::int64_t done = 0; done < groups; done += kBatchBlocks) {
    const std::int64_t blocks = std::min(kBatchBlocks, groups - done);
    make_blocks(source, first + done, blocks, words);
    if (source.kind == portable::kIntegerDraw) {
      auto* integers = static_cast<hwy::MakeUnsigned<Real>*>(out) + done * kGroup;
      for (std::int64_t i = 0; i < blocks * kGroup; ++i) {
        integers[i] = Transforms<Real>::integer(&source, (first + done) * kGroup + i, words + i * (4 / kGroup));
      }
    } else {
      const auto make = source.tensorflow != 0 ? make_floats<Real, true> : make_floats<Real, false>;
      make(source, words, blocks * kGroup, static_cast<Real*>(out) + done * kGroup);
    }
  }
}

void fill_whole_groups(const Draw& draw, std::int64_t first, std::int64_t groups, void* out) {
  (draw.wide ? fill_groups<double> : fill_groups<float>)(portable::source_of(draw), first, groups, out);
}

}  // namespace
}  // namespace samebits::rng::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::rng {
namespace {

HWY_EXPORT(fill_whole_groups);

// Fisher and Yates's shuffle, in which position i is final after swap i.
template <class Integer>
void fill_permutation(const Draw& draw, std::int64_t first, std::int64_t count, Integer* out) {
  const portable::DrawSource source = portable::source_of(draw);
  std::vector<std::uint32_t> order(draw.count);
  std::iota(order.begin(), order.end(), 0);
  philox4x32_ctr_t words{};
  for (std::int64_t i = 0; i < std::min(first + count, draw.count - 1); ++i) {
    if (i % 4 == 0) words = portable::attempt_block(&source, i / 4, 0);
    std::swap(order[i], order[i + portable::Transforms<float>::bounded(&source, i, words.v[i % 4], draw.count - i)]);
  }
  std::copy_n(order.begin() + first, count, out);
}

}  // namespace

void fill(const Draw& draw, std::int64_t first, std::int64_t count, void* out) {
  if (draw.distribution == Distribution::permutation) {
    return draw.wide ? fill_permutation(draw, first, count, static_cast<std::int64_t*>(out))
                     : fill_permutation(draw, first, count, static_cast<std::int32_t*>(out));
  }
  const std::int64_t size = draw.wide ? 8 : 4;
  const std::int64_t group = 16 / size;
  auto* next = static_cast<std::byte*>(out);
  while (count > 0) {
    const std::int64_t skipped = first % group;
    std::int64_t taken = count / group * group;
    if (skipped == 0 && taken > 0) {
      HWY_DYNAMIC_DISPATCH(fill_whole_groups)(draw, first / group, taken / group, next);
    } else {
      alignas(8) std::byte whole[16];
      HWY_DYNAMIC_DISPATCH(fill_whole_groups)(draw, first / group, 1, whole);
      taken = std::min(count, group - skipped);
      std::copy_n(whole + skipped * size, taken * size, next);
    }
    first += taken;
    count -= taken;
    next += taken * size;
  }
}

}  // namespace samebits::rng
#endif
