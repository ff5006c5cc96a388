// Describes what differs in a region, and at which lines.
#pragma once

#include "audit/changes/flow_regions.h"

namespace samebits::changes {

// Describes the region as a change beyond rounding. The caller sets the size.
Cause describe(const Alignment& alignment, const Region& region);

// For an input through which the gradient flows on one side only.
Cause describe_stopped_gradient(const Alignment& alignment, Edge in_b);

// A cause with this node's op, moment, line and module.
Cause cause_at(const Node& in_b);

}  // namespace samebits::changes
