#include "ops/cpu/loops.h"

#include <array>
#include <utility>

#include "ops/formulas.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace samebits::ops::cpu::HWY_NAMESPACE {
namespace {

using portable::Code;
using portable::Formula;

// Large angles take a branch that cannot be vectorised, so they are put right afterwards.
template <class T>
void sine_loop(const T* __restrict a, unsigned quarter_turns, T* __restrict out, std::int64_t count) {
  using Maths = portable::Maths<T>;
  hwy::MakeUnsigned<T> large = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    out[i] = Maths::sine_of_small(a[i], quarter_turns);
    large += std::fabs(a[i]) >= Maths::kSmallAngle ? 1 : 0;
  }
  for (std::int64_t i = 0; large != 0 && i < count; ++i) out[i] = Maths::own_sine(a[i], quarter_turns);
}

template <Code code, class T>
void formula_loop(const void* __restrict a, const void* __restrict b, const void* __restrict mask, void* __restrict out,
                  std::int64_t count) {
  const auto* left = static_cast<const T*>(a);
  auto* results = static_cast<decltype(Formula<code>::apply(T{}, T{}))*>(out);
  if constexpr (code == portable::own_sin_code || code == portable::own_cos_code) {
    sine_loop(left, code == portable::own_cos_code ? 1 : 0, results, count);
  } else {
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int32_t chosen = code == portable::common_where ? static_cast<const std::int32_t*>(mask)[i] : 0;
      results[i] = Formula<code>::apply(left[i], static_cast<const T*>(b)[i], chosen);
    }
  }
}

template <Code code, class T>
constexpr Loop loop_or_null() {
  if constexpr (portable::kTakes<code, T>) return formula_loop<code, T>;
  return nullptr;
}

template <class T, std::size_t... codes>
constexpr std::array<Loop, sizeof...(codes)> make_loops(std::index_sequence<codes...> /*codes*/) {
  return {loop_or_null<static_cast<Code>(codes), T>()...};
}

template <class T>
constexpr auto kFormulas = make_loops<T>(std::make_index_sequence<portable::kCodeCount>());

std::int32_t unchanged(std::int32_t x) { return x; }

template <class From, class To, auto convert>
void convert_loop(const void* __restrict a, const void* /*b*/, const void* /*mask*/, void* __restrict out,
                  std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) static_cast<To*>(out)[i] = convert(static_cast<const From*>(a)[i]);
}

const Loops* target_loops() {
  using namespace portable;
  using std::uint16_t;
  using std::uint8_t;
  static constexpr Loops kLoops = {
      {nullptr, kFormulas<i32>.data(), kFormulas<i64>.data(), nullptr, nullptr, kFormulas<float>.data(),
       kFormulas<double>.data()},
      {convert_loop<uint8_t, i32, unchanged>, nullptr, nullptr, convert_loop<uint16_t, float, float16_value>,
       convert_loop<uint16_t, float, bfloat16_value>},
      {convert_loop<i32, uint8_t, unchanged>, nullptr, nullptr, convert_loop<float, uint16_t, float16_bits>,
       convert_loop<float, uint16_t, bfloat16_bits>},
  };
  return &kLoops;
}

}  // namespace
}  // namespace samebits::ops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::ops::cpu {

HWY_EXPORT(target_loops);

const Loops& loops() { return *HWY_DYNAMIC_DISPATCH(target_loops)(); }

}  // namespace samebits::ops::cpu
#endif
