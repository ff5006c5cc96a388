#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <functional>
#include <map>
#include <numbers>
#include <set>

#include "rng/tensorflow_seeding.h"
#include "tests/rng/support.h"
#include "tests/simd_targets.h"

namespace samebits::rng::test {
namespace {

Draw stateless(Distribution distribution, std::int64_t low = 0, std::int64_t high = 0) {
  return {.distribution = distribution, .low = low, .high = high, .stream = make_key(42)};
}

Draw tensorflow(Distribution distribution, SeedPair seeds, std::int64_t low = 0, std::int64_t high = 0) {
  return {.distribution = distribution,
          .policy = Policy::tensorflow,
          .low = low,
          .high = high,
          .stream = tensorflow_stream(seeds)};
}

template <class T>
void expect_near(const Draw& draw, const std::vector<T>& expected, double limit) {
  const std::vector<T> values = drawn<T>(draw, std::ssize(expected));
  for (std::size_t i = 0; i < values.size(); ++i) EXPECT_LE(ulps(values[i], expected[i]), limit) << "element " << i;
}

// From the known-answer vectors of Random123 1.14.0, by D. E. Shaw Research.
TEST(Philox, GivesThePublishedAnswers) {
  EXPECT_EQ(block({0, 0}, 0), (Block{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(block({~0ULL, ~0ULL}, ~0ULL), (Block{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  EXPECT_EQ(block({0x299f31d0a4093822, 0x0370734413198a2e}, 0x85a308d3243f6a88),
            (Block{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

// The vectors of these two tests come from a separate implementation of docs/numerics.md, in Python.
TEST(Pinned, Keys) {
  EXPECT_EQ(make_key(42), (Stream{0x1b08549c7c358bf4, 0x51591cefb041a53b}));
  EXPECT_EQ(fold(make_key(42), -7), (Stream{0x25eb4ca10e8e7b2f, 0x9a424e280f87e990}));
  EXPECT_EQ(split(make_key(42), 1), (Stream{0xbb4ad28da08428cb, 0xd99c9407a409de20}));
  EXPECT_EQ(stateless_stream(42, "augmentation", -1, 2), (Stream{0xedab36d7dc51db22, 0x27796298c92e767b}));
  EXPECT_EQ(host_stream(42, 3), (Stream{0x296128720789ef14, 0xb80536fbbb596d53}));
}

TEST(Pinned, FirstValues) {
  std::vector<float> narrow = drawn<float>(stateless(Distribution::uniform), 5);
  for (float& value : narrow) value *= 0x1p24F;
  EXPECT_EQ(narrow, (std::vector<float>{12977158, 16231911, 8519969, 13110827, 11064839}));
  std::vector<double> wide = drawn<double>(stateless(Distribution::uniform), 2);
  for (double& value : wide) value *= 0x1p53;
  EXPECT_EQ(wide, (std::vector<double>{8714441398468736, 7038821785944100}));
  EXPECT_EQ(drawn<std::int32_t>(stateless(Distribution::integers, INT32_MIN, 1 << 30), 8),
            (std::vector{344130867, 969043455, -511649573, 369795184, -23034465, -1553381753, -213185701, 583158529}));
  EXPECT_EQ(drawn<std::int32_t>(stateless(Distribution::permutation), 8), (std::vector{6, 7, 5, 0, 3, 2, 4, 1}));
  const std::vector normals = {-0.145350039356495, 0.70180859469723, -1.141460215679543, 0.22866282481226036};
  for (int i = 0; i < 4; ++i) EXPECT_NEAR(drawn<float>(stateless(Distribution::normal), 4)[i], normals[i], 1e-6);
}

std::uint64_t fingerprint_of_long_draws() {
  Fingerprint all;
  for (const Distribution distribution :
       {Distribution::uniform, Distribution::normal, Distribution::truncated_normal}) {
    for (const float value : drawn<float>(stateless(distribution), 10001)) all.add(value);
    for (const double value : drawn<double>(stateless(distribution), 10001)) all.add(value);
  }
  for (const Distribution distribution : {Distribution::integers, Distribution::permutation}) {
    for (const std::int32_t value : drawn<std::int32_t>(stateless(distribution, INT32_MIN, 1 << 30), 10001))
      all.add(value);
    for (const std::int64_t value : drawn<std::int64_t>(stateless(distribution, INT64_MIN, 1LL << 62), 10001))
      all.add(value);
  }
  return all.value();
}

TEST(Pinned, EveryBitOfLongDrawsOnEverySimdTarget) {
  samebits::test::on_every_simd_target([] { EXPECT_EQ(fingerprint_of_long_draws(), 5630477265898287287U); });
}

// The index of a block carries into its upper word, or wraps, at various places in a vector and in a batch.
TEST(Philox, VectorsGiveRandom123sBlocksAcrossACarry) {
  samebits::test::on_every_simd_target([] {
    for (const std::uint64_t carry : {std::uint64_t{1} << 32, std::uint64_t{0}}) {
      for (const std::uint64_t before : {0, 1, 7, 48, 383, 384, 385}) {
        const Draw draw{.stream = make_key(5), .offset = carry - before};
        const std::vector<float> values = drawn<float>(draw, 3203);
        for (std::size_t i = 0; i < values.size(); ++i) {
          ASSERT_EQ(values[i] * 0x1p24F, block(draw.stream, draw.offset + i / 4)[i % 4] >> 8) << before << " " << i;
        }
      }
    }
  });
}

TEST(Keys, AreSeparatedByPurpose) {
  std::set<std::pair<std::uint64_t, std::uint64_t>> seen;
  const auto expect_new = [&](Stream stream) { EXPECT_TRUE(seen.emplace(stream.key, stream.high).second); };
  for (std::int64_t i = -1; i < 20; ++i) {
    const Block words = block(make_key(0), i);
    expect_new({words[0] | std::uint64_t{words[1]} << 32, words[2] | std::uint64_t{words[3]} << 32});
    for (const Stream stream : {make_key(i), fold(make_key(0), i), split(make_key(0), i), host_stream(0, i)})
      expect_new(stream);
    for (const std::string_view name : {std::string_view(), std::string_view("a"), std::string_view("a\0", 2)}) {
      for (std::int64_t ordinal = 0; ordinal < 20; ++ordinal) expect_new(stateless_stream(0, name, i, ordinal));
    }
  }
}

RC_GTEST_PROP(Draws, AnyPartCanBeComputedAlone, (std::int64_t seed, bool wide, bool as_tensorflow)) {
  const auto distribution = static_cast<Distribution>(*rc::gen::inRange(0, 5));
  const std::int64_t count = *rc::gen::inRange(1, 3000);
  const std::int64_t first = *rc::gen::inRange<std::int64_t>(0, count);
  const std::int64_t taken = *rc::gen::inRange<std::int64_t>(1, count - first + 1);
  const Draw draw{
      distribution,  as_tensorflow ? Policy::tensorflow : Policy::stateless, wide, count, INT32_MIN, 1 << 30,
      make_key(seed)};
  const std::int64_t words = wide ? 2 : 1;
  std::vector<std::uint64_t> whole(count);
  std::vector<std::uint64_t> part(taken);
  fill(draw, 0, count, whole.data());
  fill(draw, first, taken, part.data());
  RC_ASSERT(std::memcmp(reinterpret_cast<char*>(whole.data()) + 4 * words * first, part.data(), 4 * words * taken) ==
            0);
}

// The seeds are fixed, so these cannot fail by chance. The limits are those of a significance level of 0.001.
template <class T>
void expect_distribution(const Draw& draw, const std::function<double(double)>& cdf) {
  std::vector<T> values = drawn<T>(draw, 200000);
  const auto count = static_cast<double>(values.size());
  double correlation = 0;
  for (std::size_t i = 1; i < values.size(); ++i)
    correlation += 12 * (cdf(values[i - 1]) - 0.5) * (cdf(values[i]) - 0.5);
  EXPECT_LT(std::fabs(correlation) / std::sqrt(count), 3.29) << name(draw.distribution);
  std::sort(values.begin(), values.end());
  double distance = 0;  // Kolmogorov's
  for (std::size_t i = 0; i < values.size(); ++i)
    distance = std::max(distance, std::fabs(cdf(values[i]) - static_cast<double>(i) / count));
  EXPECT_LT(distance * std::sqrt(count), 1.95) << name(draw.distribution);
  EXPECT_GE(cdf(values.front()), 0);
  EXPECT_LT(cdf(values.back()), 1);
}

TEST(Statistics, Floats) {
  const auto normal = [](double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; };
  const std::map<Distribution, std::function<double(double)>> cdfs = {
      {Distribution::uniform, [](double x) { return x; }},
      {Distribution::normal, normal},
      {Distribution::truncated_normal, [&](double x) { return (normal(x) - normal(-2)) / (normal(2) - normal(-2)); }}};
  for (const auto& [distribution, cdf] : cdfs) {
    for (const Draw& draw : {stateless(distribution), tensorflow(distribution, {1, 2})}) {
      expect_distribution<float>(draw, cdf);
      expect_distribution<double>(draw, cdf);
    }
  }
}

template <class Key>
double chi_square(const std::map<Key, int>& counts, int cells, int total) {
  EXPECT_EQ(std::ssize(counts), cells);
  const double expected = static_cast<double>(total) / cells;
  double sum = 0;
  for (const auto& [key, count] : counts) sum += (count - expected) * (count - expected) / expected;
  return sum;
}

// For three quarters of all words, a remainder would double the first third, and a product without rejection would
// double every third value.
template <class T>
void expect_unbiased() {
  constexpr std::int64_t kThird = std::int64_t{1} << (8 * sizeof(T) - 2);
  const std::int64_t low = std::numeric_limits<T>::min();
  std::map<std::uint64_t, int> counts;
  for (const T value : drawn<T>(stateless(Distribution::integers, low, kThird), 90000)) {
    const std::uint64_t above = static_cast<std::uint64_t>(value) - static_cast<std::uint64_t>(low);
    ++counts[above / kThird * 3 + above % 3];
  }
  EXPECT_LT(chi_square(counts, 9, 90000), 26.1);
}

TEST(Statistics, IntegersHaveNoModuloBias) {
  expect_unbiased<std::int32_t>();
  expect_unbiased<std::int64_t>();
  expect_distribution<std::int32_t>(stateless(Distribution::integers, INT32_MIN, std::int64_t{INT32_MAX} + 1),
                                    [](double x) { return x * 0x1p-32 + 0.5; });
}

TEST(Statistics, AllPermutationsAreEquallyLikely) {
  std::map<std::vector<std::int32_t>, int> counts;
  for (int seed = 0; seed < 48000; ++seed)
    ++counts[drawn<std::int32_t>({.distribution = Distribution::permutation, .stream = make_key(seed)}, 4)];
  EXPECT_LT(chi_square(counts, 24, 48000), 49.7);
}

TEST(Draws, KnowTheirChanceOfColliding) {
  EXPECT_EQ(collision_bits({.distribution = Distribution::integers, .count = 3, .low = 5, .high = 7}), 3);
  EXPECT_NEAR(collision_bits({.distribution = Distribution::permutation, .count = 4}), std::log2(24), 1e-12);
  EXPECT_EQ(collision_bits({.count = 2}), 48);
}

// Values that TensorFlow 2.19.1 gave on a CPU.
TEST(Tensorflow, Transforms) {
  expect_near<double>(tensorflow(Distribution::uniform, {11, 2}),
                      {0.45452274677048665, 0.8183260357821378, 0.6718188073649949}, 0);
  expect_near<float>(tensorflow(Distribution::normal, {13, 1}),
                     {-0.07916145, -0.9959097, -0.55463785, -0.9015274, 0.7852254}, 4);
  expect_near<double>(tensorflow(Distribution::normal, {13, 1}),
                      {-0.23292986054260373, -0.5047044167684721, 0.2309919113702314}, 4);
  expect_near<float>(tensorflow(Distribution::truncated_normal, {14, 1}),
                     {-0.17012373, 1.814182, -0.7215573, 1.108906, -0.2251437}, 4);
  expect_near<double>(tensorflow(Distribution::truncated_normal, {14, 1}),
                      {0.9852682361741574, -0.5774143696283658, -0.8611975239405124}, 4);
  expect_near<float>({.policy = Policy::tensorflow, .stream = tensorflow_stateless_stream({1, 2})},
                     {0.8440604, 0.19204533, 0.9962232}, 0);
  EXPECT_EQ(drawn<std::int32_t>(tensorflow(Distribution::integers, {12, 1}, -5, 12), 6),
            (std::vector{8, 9, 9, -1, 5, -5}));
  const std::vector<std::int32_t> shuffled = drawn<std::int32_t>(tensorflow(Distribution::permutation, {15, 1}), 10);
  EXPECT_EQ(std::vector(shuffled.begin(), shuffled.begin() + 6), (std::vector{1, 5, 3, 6, 7, 4}));
}

// TensorFlow's own recipe, with the C library's functions.
template <class T>
double worst_normal_error() {
  const std::vector<T> uniforms = drawn<T>(tensorflow(Distribution::uniform, {3, 4}), 2000000);
  const std::vector<T> normals = drawn<T>(tensorflow(Distribution::normal, {3, 4}), 2000000);
  double worst = 0;
  for (std::size_t i = 0; i < normals.size(); i += 2) {
    const T radius = std::sqrt(-2 * std::log(std::max(uniforms[i], T(1e-7))));
    const auto angle = static_cast<T>(2 * std::numbers::pi * uniforms[i + 1]);
    worst =
        std::max({worst, ulps(normals[i], std::sin(angle) * radius), ulps(normals[i + 1], std::cos(angle) * radius)});
  }
  return worst;
}

TEST(Tensorflow, NormalsAreWithinFourUlps) {
  EXPECT_LE(worst_normal_error<float>(), 4);
  EXPECT_LE(worst_normal_error<double>(), 4);
}

TEST(Tensorflow, AutomaticSeedsFollowPython) {
  const std::map<std::int64_t, std::vector<std::int64_t>> recorded = {
      {0, {1654615998, 1806341205}}, {-9, {1988601454, 1603362544}}, {1099511627793, {1037313734, 1965542259}}};
  TensorflowSeeding seeding;
  EXPECT_FALSE(seeding.eager_seeds(std::nullopt));
  for (const auto& [seed, op_seeds] : recorded) {
    seeding.set_seed(seed);
    for (const std::int64_t op_seed : op_seeds) EXPECT_EQ(seeding.eager_seeds(std::nullopt)->seed2, op_seed);
  }
}

RC_GTEST_PROP(Tensorflow, DrawsOfOneKernelNeverOverlap, (bool wide)) {
  const Draw draw{static_cast<Distribution>(*rc::gen::inRange(0, 5)), Policy::tensorflow, wide,
                  *rc::gen::inRange(2, 100)};
  TensorflowSeeding seeding;
  const std::uint64_t first = seeding.reserve(1, draw);
  RC_ASSERT(blocks_read(draw) > 0U);
  RC_ASSERT(seeding.reserve(1, draw) >= first + blocks_read(draw));
  RC_ASSERT(seeding.reserve(2, draw) == first);
}

}  // namespace
}  // namespace samebits::rng::test
