// The portable maths as C++: Maths<float>::own_exp(x) and so on.
#pragma once

#include "rng/portable/prelude.h"

namespace samebits::portable {

#include "rng/portable/constants.h"

template <class Real>
struct Maths;

#define SB_BITS 32
template <>
struct Maths<float> {
#include "rng/portable/exponential.h"
#include "rng/portable/trigonometric.h"
  static constexpr float kSmallAngle = SB_SMALL_ANGLE;
};
#undef SB_BITS

#define SB_BITS 64
template <>
struct Maths<double> {
#include "rng/portable/exponential.h"
#include "rng/portable/trigonometric.h"
  static constexpr double kSmallAngle = SB_SMALL_ANGLE;
};
#undef SB_BITS

}  // namespace samebits::portable

#undef F
#undef K
