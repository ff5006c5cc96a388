// Combines the overview of both runs with the judgement of their data flow, so that one edit gives one cause.
#pragma once

#include "audit/changes/flow_judge.h"
#include "audit/changes/overview.h"

namespace samebits::changes {

// Returns the causes in the order of the run. Without data flow `judgement` is empty, and only the first cause can be
// found.
std::vector<Cause> causes_of(const Overview& overview, const Judgement& judgement,
                             const Both<trace::Environment>& environments);

// The candidates whose line and message match no real (non-rounding) cause in `causes`, without repeats.
std::vector<Cause> apart_from(std::vector<Cause> candidates, const std::vector<Cause>& causes);

// "torch 2.11.0, where A has 2.10.0", by the name of the package or switch.
std::map<std::string, std::string> differing(const trace::Settings& in_a, const trace::Settings& in_b);

}  // namespace samebits::changes
