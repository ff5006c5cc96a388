// Chooses the hash seeds to try. One other seed is not enough: a set of two strings keeps its order under half of them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "audit/trace/events.h"

namespace samebits::runner {

// Returns at least one seed, and as few as it takes for each set to get another order than under `baseline`.
std::vector<std::uint32_t> other_hash_seeds(std::uint32_t baseline, std::span<const trace::SmallSet> sets);

}  // namespace samebits::runner
