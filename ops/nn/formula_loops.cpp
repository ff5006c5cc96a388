#include "ops/nn/formula_loops.h"

#include "ops/nn/formulas.h"
#include "ops/nn/maths.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/nn/formula_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace samebits::ops::nn::HWY_NAMESPACE {
namespace {

#define SB_DEFINE_LOOP(name, arity, result)                                                 \
  template <class T>                                                                        \
  void name##_loop(const void* const* operands, void* __restrict out, std::int64_t count) { \
    using M [[maybe_unused]] = Functions<T>;                                                \
    const T* __restrict first = static_cast<const T*>(operands[0]);                         \
    const T* __restrict second = static_cast<const T*>(operands[(arity) > 1 ? 1 : 0]);      \
    const T* __restrict third = static_cast<const T*>(operands[(arity) > 2 ? 2 : 0]);       \
    const T* __restrict fourth = static_cast<const T*>(operands[(arity) > 3 ? 3 : 0]);      \
    for (std::int64_t i = 0; i < count; ++i) {                                              \
      [[maybe_unused]] const T a = first[i], b = second[i], c = third[i], d = fourth[i];    \
      static_cast<T*>(out)[i] = (result);                                                   \
    }                                                                                       \
  }
SB_NN_FORMULAS(SB_DEFINE_LOOP)
#undef SB_DEFINE_LOOP

template <class T>
NamedLoop find_as(std::string_view name) {
#define SB_NAME_LOOP(name, arity, result) {#name, (arity), name##_loop<T>},
  static constexpr NamedLoop kLoops[] = {SB_NN_FORMULAS(SB_NAME_LOOP)};
#undef SB_NAME_LOOP
  for (const NamedLoop& loop : kLoops) {
    if (loop.name == name) return loop;
  }
  return {};
}

NamedLoop find_loop(std::string_view name, DType dtype) {
  return dtype == DType::float64 ? find_as<double>(name) : find_as<float>(name);
}

}  // namespace
}  // namespace samebits::ops::nn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::ops::nn {

HWY_EXPORT(find_loop);

NamedLoop find_formula(std::string_view name, DType dtype) { return HWY_DYNAMIC_DISPATCH(find_loop)(name, dtype); }

}  // namespace samebits::ops::nn
#endif
