// Follows the batch axis from the data to the loss, and records the broadcasts on the way. The rules judge them.
//
// Data enters a tape as values that it does not watch. Their first axis is the batch when they are multiplied with,
// or index, a parameter, or when it is as long as the batch axis of what they meet.
#pragma once

#include <span>

#include "src/engine/journal.h"
#include "src/engine/tape.h"

namespace samebits::engine {

Provenance provenance_of(const Node& node, std::span<const Value> inputs, std::int64_t step);

void record_broadcasts(const Tape& tape, const ValueData& loss, SiteId loss_site, Journal& journal);

}  // namespace samebits::engine
