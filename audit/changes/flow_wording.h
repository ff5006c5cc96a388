// Says what differs in a region, and at which lines.
#pragma once

#include "audit/changes/flow_regions.h"

namespace samebits::changes {

// As a change beyond rounding, with no size yet.
Cause describe(const Alignment& alignment, const Region& region);

// The gradient passes through this input on one side only.
Cause describe_stopped_gradient(const Alignment& alignment, Edge in_b);

// A cause with this node's op, moment, line and module.
Cause cause_at(const Node& in_b);

}  // namespace samebits::changes
