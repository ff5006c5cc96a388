// Puts together what the traces and the data flow show, so that one edit gives one cause.
#pragma once

#include "audit/changes/flow_judge.h"
#include "audit/changes/overview.h"

namespace samebits::changes {

// In the order of the run. Without data flow `judgement` is empty, and there is at most the first cause.
std::vector<Cause> causes_of(const Overview& overview, const Judgement& judgement,
                             const Both<trace::Environment>& environments);

// Those of `candidates` that are at no line of `causes`, once for each line.
std::vector<Cause> apart_from(std::vector<Cause> candidates, const std::vector<Cause>& causes);

// "torch 2.11.0, where A has 2.10.0", by the name of the package or switch.
std::map<std::string, std::string> differing(const trace::Settings& in_a, const trace::Settings& in_b);

}  // namespace samebits::changes
