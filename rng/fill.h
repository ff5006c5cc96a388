// Computes draws on the host.
#pragma once

#include <cstdint>

#include "rng/draw.h"

namespace samebits::rng {

// Writes elements [first, first + count) of the draw to `out`, as the type that `draw.wide` names. They do not
// depend on which other elements are computed. A part of a permutation costs as much as all that comes before it.
void fill(const Draw& draw, std::int64_t first, std::int64_t count, void* out);

}  // namespace samebits::rng
