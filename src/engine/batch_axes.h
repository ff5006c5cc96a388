// Follows the batch axis from the data to the loss, and records the broadcasts on the way. The rules judge them.
//
// Data enters a tape as values that it does not watch. A value's first axis is taken for the batch axis if the value is
// multiplied with a parameter or indexes one, or if that axis is as long as the batch axis of the other operand.
#pragma once

#include <span>

#include "src/engine/journal.h"
#include "src/engine/tape.h"

namespace samebits::engine {

Provenance provenance_of(const Node& node, std::span<const Value> inputs, std::int64_t step);

void record_broadcasts(const Tape& tape, const ValueData& loss, SiteId loss_site, Journal& journal);

}  // namespace samebits::engine
