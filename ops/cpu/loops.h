// One vectorised loop for each formula and working type.
#pragma once

#include <cstdint>

#include "ops/tensor.h"

namespace samebits::ops::cpu {

// `out` overlaps no operand.
using Loop = void (*)(const void* a, const void* b, const void* mask, void* out, std::int64_t count);

struct Loops {
  const Loop* formulas[7];  // by working dtype, then by code
  Loop widen[7];            // from a dtype's storage to its working type; null where they are the same
  Loop narrow[7];
};

// Those of the best SIMD target that this CPU has.
const Loops& loops();

}  // namespace samebits::ops::cpu
