// Chooses the hash seeds to try. A set of two strings keeps its order under every second one.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "audit/trace/events.h"

namespace samebits::runner {

// At least one, and as few as give each of these sets another order than `baseline` does.
std::vector<std::uint32_t> other_hash_seeds(std::uint32_t baseline, std::span<const trace::SmallSet> sets);

}  // namespace samebits::runner
