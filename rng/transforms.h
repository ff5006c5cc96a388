// The portable distributions as C++: Transforms<float>::unit_uniform(words, false) and so on.
#pragma once

#define R123_USE_SSE 0
#include <Random123/philox.h>

#include "rng/draw.h"
#include "rng/maths.h"

namespace samebits::portable {

#include "rng/portable/source.h"

template <class Real>
struct Transforms;

#define SB_BITS 32
template <>
struct Transforms<float> : Maths<float> {
#include "rng/portable/distributions.h"
};
#undef SB_BITS

#define SB_BITS 64
template <>
struct Transforms<double> : Maths<double> {
#include "rng/portable/distributions.h"
};
#undef SB_BITS

inline DrawSource source_of(const rng::Draw& draw) {
  return {.key = draw.stream.key,
          .high = draw.stream.high,
          .offset = draw.offset,
          .low = static_cast<u64>(draw.low),
          .range = static_cast<u64>(draw.high) - static_cast<u64>(draw.low),
          .kind = static_cast<u32>(draw.distribution),
          .tensorflow = draw.policy == rng::Policy::tensorflow ? 1U : 0U};
}

}  // namespace samebits::portable

#undef F
#undef K
