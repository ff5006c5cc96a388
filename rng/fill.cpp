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
constexpr std::int64_t kBatchBlocks = 384;

// How many blocks from `first` on have the same upper half of their index.
std::int64_t blocks_before_carry(const DrawSource& source, u64 first) {
  return (std::int64_t{1} << 32) - static_cast<u32>(source.offset + first);
}

// Writes at least `count` blocks, and no more than kBatchBlocks. Those past blocks_before_carry are wrong.
void make_blocks(const DrawSource& source, u64 first, std::int64_t count, u32* words) {
#if HWY_TARGET == HWY_SCALAR
  for (std::int64_t i = 0; i < count; ++i)
    std::copy_n(portable::attempt_block(&source, first + i, 0).v, 4, words + 4 * i);
#else
  // Philox with one block in each lane, and one vector for each of its four words.
  const hn::ScalableTag<u32> d;
  using Words = hn::Vec<decltype(d)>;
  constexpr std::int64_t kLanes = hn::MaxLanes(d);
  constexpr u32 kRounds = 10;
  // A round waits for the one before, so vectors go through the rounds side by side: three fit AVX2's registers.
  constexpr std::int64_t kWays = 3;
  static_assert(kBatchBlocks % (kWays * kLanes) == 0);

  const auto high_product = [d](Words x, Words multiplier) HWY_ATTR {
    const Words even = hn::BitCast(d, hn::MulEven(x, multiplier));
    return hn::OddEven(hn::BitCast(d, hn::MulEven(hn::Shuffle2301(x), multiplier)), hn::Shuffle2301(even));
  };
  const Words multiplier0 = hn::Set(d, PHILOX_M4x32_0);
  const Words multiplier1 = hn::Set(d, PHILOX_M4x32_1);
  Words keys[kRounds][2];
  for (u32 round = 0; round < kRounds; ++round) {
    keys[round][0] = hn::Set(d, static_cast<u32>(source.key) + round * PHILOX_W32_0);
    keys[round][1] = hn::Set(d, static_cast<u32>(source.key >> 32) + round * PHILOX_W32_1);
  }
  // Three words of the counter are constant, which lets the compiler take much of the first rounds out of the loop.
  const u64 index = source.offset + first;
  const u64 high = source.high;
  Words next = hn::Add(hn::Iota(d, 0), hn::Set(d, static_cast<u32>(index)));
  for (std::int64_t i = 0; i < count; i += kWays * kLanes) {
    Words counters[kWays][4];
#pragma GCC unroll 3
    for (auto& c : counters) {
      c[0] = next;
      c[1] = hn::Set(d, static_cast<u32>(index >> 32));
      c[2] = hn::Set(d, static_cast<u32>(high));
      c[3] = hn::Set(d, static_cast<u32>(high >> 32));
      next = hn::Add(next, hn::Set(d, kLanes));
    }
#pragma GCC unroll 10
    for (const auto& key : keys) {
#pragma GCC unroll 3
      for (auto& c : counters) {
        const Words word0 = c[0];
        const Words word2 = c[2];
        c[0] = hn::Xor3(high_product(word2, multiplier1), c[1], key[0]);
        c[1] = hn::Mul(word2, multiplier1);
        c[2] = hn::Xor3(high_product(word0, multiplier0), c[3], key[1]);
        c[3] = hn::Mul(word0, multiplier0);
      }
    }
#pragma GCC unroll 3
    for (std::int64_t way = 0; way < kWays; ++way) {
      const auto& c = counters[way];
      hn::StoreInterleaved4(c[0], c[1], c[2], c[3], d, words + 4 * (i + way * kLanes));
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
  for (std::int64_t done = 0, blocks = 0; done < groups; done += blocks) {
    blocks = std::min({kBatchBlocks, groups - done, blocks_before_carry(source, first + done)});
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
