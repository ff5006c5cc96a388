#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <vector>

#include "rng/fill.h"

namespace samebits::rng::test {

template <class T>
std::vector<T> drawn(Draw draw, std::int64_t count) {
  draw.wide = sizeof(T) == 8;
  draw.count = count;
  std::vector<T> values(count);
  fill(draw, 0, count, values.data());
  return values;
}

// The error of `value` in units of the spacing of T at `exact`.
template <class T>
double ulps(T value, long double exact) {
  using Limits = std::numeric_limits<T>;
  if (value == static_cast<T>(exact) && std::isinf(value)) return 0;
  if (std::isnan(value) || std::isnan(exact)) return std::isnan(value) == std::isnan(exact) ? 0 : INFINITY;
  const int exponent = std::ilogb(std::fmin(std::fmax(std::fabs(exact), Limits::min()), Limits::max()));
  return static_cast<double>(std::fabs(value - exact) / std::ldexp(1.0L, exponent - Limits::digits + 1));
}

// FNV-1a over whole values, with all NaNs alike. Tests use it to pin results that may never change.
class Fingerprint {
 public:
  template <class T>
  void add(T value) {
    std::uint64_t bits = 0;
    if (!std::isnan(value)) std::memcpy(&bits, &value, sizeof(value));
    state_ = (state_ ^ bits ^ (bits >> 32)) * 0x100000001b3;
  }
  std::uint64_t value() const { return state_; }

 private:
  std::uint64_t state_ = 0xcbf29ce484222325;
};

}  // namespace samebits::rng::test
