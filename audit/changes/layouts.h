// Explains a step whose batch the two versions split differently, over micro-batches or over ranks.
//
// Such graphs cannot be aligned, but their gradients can be compared. If those differ, each op's results are summed
// over the parts of the batch. The first op whose sums differ from the other side's is where the split goes wrong.
#pragma once

#include "audit/changes/flow_judge.h"

namespace samebits::changes {

// `gradient` is the input at which the two sides meet again.
Cause describe_layout(const Alignment& alignment, const Ranks& ranks, Edge gradient, bool within_rounding);

// Returns a cause if only one side's gradient still includes the gradient of an earlier step.
std::optional<Cause> describe_kept_gradient(const Alignment& alignment, Edge gradient);

}  // namespace samebits::changes
