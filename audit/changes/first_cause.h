// Finds the first cause of a difference in ordinary traces. These hold only digests, so nothing can be spliced or
// measured.
#pragma once

#include "audit/changes/steps.h"

namespace samebits::changes {

// The first op of the step whose inputs also occur on the other side, but whose output does not.
std::optional<Cause> first_cause_in(const Both<const StepEvents*>& step, audit::Cursor& cursor_of_b);

// "betas=(0.9, 0.99), where A has betas=(0.9, 0.999)", with the first of B's arguments that differs.
struct ArgumentChange {
  std::string text;
  Both<trace::SiteId> sites{};
  bool numeric = false;  // a number or a word differs, and by more than its rounding
};
std::optional<ArgumentChange> compare_arguments(const std::vector<trace::Argument>& in_a,
                                                const std::vector<trace::Argument>& in_b);

// "layer_norm" for "native_layer_norm", "relu" for "relu_".
std::string plain_op_name(const audit::Place& place);

}  // namespace samebits::changes
