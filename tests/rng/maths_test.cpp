#include "rng/maths.h"

#include <gtest/gtest.h>

#include <functional>
#include <numbers>
#include <string>

#include "tests/rng/support.h"

namespace samebits::rng::test {
namespace {

using Wide = long double;

template <class T>
struct Function {
  std::string name;
  T (*own)(T, T);
  Wide (*exact)(Wide, Wide);
  double limit;  // in ULPs, as docs/numerics.md gives it
};

template <class T>
std::vector<Function<T>> functions() {
  using Maths = portable::Maths<T>;
  return {
      {"exp", [](T x, T) { return Maths::own_exp(x); }, [](Wide x, Wide) { return std::exp(x); }, 1},
      {"log", [](T x, T) { return Maths::own_log(x); }, [](Wide x, Wide) { return std::log(x); }, 1},
      {"log1p", [](T x, T) { return Maths::own_log1p(x); }, [](Wide x, Wide) { return std::log1p(x); }, 1},
      {"sin", [](T x, T) { return Maths::own_sine(x, 0); }, [](Wide x, Wide) { return std::sin(x); }, 1},
      {"cos", [](T x, T) { return Maths::own_sine(x, 1); }, [](Wide x, Wide) { return std::cos(x); }, 1},
      {"pow", [](T x, T y) { return Maths::own_pow(x, y); }, [](Wide x, Wide y) { return std::pow(x, y); }, 1.5},
      {"tanh", [](T x, T) { return Maths::own_tanh(x); }, [](Wide x, Wide) { return std::tanh(x); }, 3},
      {"sigmoid", [](T x, T) { return Maths::own_sigmoid(x); }, [](Wide x, Wide) { return 1 / (1 + std::exp(-x)); }, 3},
  };
}

// Special values in all pairs, any bit patterns, the ranges where the functions bend, multiples of pi/2, and powers
// that come close to overflow.
template <class T>
std::vector<std::pair<T, T>> arguments() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> special = {0, 1, 2, 3, 0.5, Limits::denorm_min(), Limits::min(), Limits::max(), INFINITY, NAN};
  for (std::size_t i = 0, count = special.size(); i < count; ++i) special.push_back(-special[i]);
  std::vector<std::pair<T, T>> all;
  for (const T x : special) {
    for (const T y : special) all.emplace_back(x, y);
  }
  const std::vector<T> u = drawn<T>({.stream = make_key(1)}, 40001);
  for (std::size_t i = 0; i + 1 < u.size(); ++i) {
    const Block words = block(make_key(2), i);
    T any = 0;
    std::memcpy(&any, words.data(), sizeof(any));
    const T v = 2 * u[i + 1] - 1;
    all.emplace_back(any, v);
    for (const T width : {T(2), T(20), T(Limits::max_exponent * 1.5)})
      all.emplace_back((u[i] - T(0.5)) * width, std::floor(8 * v));
    all.emplace_back(static_cast<T>(i * i) * std::numbers::pi_v<T> / 2, v);
    all.emplace_back(T(0.5) + u[i], v * 2 * Limits::max_exponent);
  }
  return all;
}

template <class T>
std::uint64_t expect_accurate() {
  Fingerprint all;
  for (const Function<T>& function : functions<T>()) {
    double worst = 0;
    std::pair<T, T> at;
    for (const auto& [x, y] : arguments<T>()) {
      const T value = function.own(x, y);
      const Wide exact = function.exact(x, y);
      all.add(value);
      const double error = exact == 0 && std::signbit(exact) != std::signbit(value) ? INFINITY : ulps(value, exact);
      if (error > worst) at = {x, y};
      worst = std::max(worst, error);
    }
    EXPECT_LE(worst, function.limit) << function.name << " at " << at.first << ", " << at.second;
    testing::Test::RecordProperty(function.name, std::to_string(worst));
  }
  return all.value();
}

TEST(Maths, Float32IsAccurateAndPinned) { EXPECT_EQ(expect_accurate<float>(), 14651583710244446391U); }
TEST(Maths, Float64IsAccurateAndPinned) { EXPECT_EQ(expect_accurate<double>(), 16922243446827681638U); }

TEST(Maths, SmallWholePowersAreExact) {
  for (int base = -12; base <= 12; ++base) {
    float power = 1;
    for (int exponent = 0; exponent <= 6; ++exponent, power *= static_cast<float>(base)) {
      EXPECT_EQ(portable::Maths<float>::own_pow(base, exponent), power);
      EXPECT_EQ(portable::Maths<double>::own_pow(base, exponent), power);
    }
  }
}

// Near a multiple of pi, an angle that is off by one ULP would move a normal by thousands.
TEST(Maths, EveryAngleOfANormalIsTensorflows) {
  int mismatches = 0;
  for (int i = 0; i < 1 << 23; ++i) {
    const float v = static_cast<float>(i) * 0x1p-23F;
    mismatches += portable::Maths<float>::angle_of_turns(v) != static_cast<float>(2 * std::numbers::pi * v) ? 1 : 0;
  }
  EXPECT_EQ(mismatches, 0);
}

}  // namespace
}  // namespace samebits::rng::test
