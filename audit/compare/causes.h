// Decides which differences between two runs are causes, and hands those to the rules.
//
// One fault usually makes many values differ, and should give one finding. The differences (origins.h) are visited in
// the order of the run. Each is offered to the rules' judges, and the first rule that accepts it reports it. A
// difference is skipped as a consequence if a finding already explains its place, if a finding has tainted the run by
// that step, or if an earlier difference was a cause. An independent difference, where a kernel gave other bits from
// equal inputs, is judged even after a cause or a taint. A difference that is only rounding does not end the search.
//
// Reruns are judged first, and what they find taints both runs, so that no other factor is blamed for what a rerun
// already shows. Where that may hide a factor's own effect in a program or a resumed run, the factor is listed as not
// checked.
#pragma once

#include <vector>

#include "audit/compare/difference.h"

namespace samebits::audit {

// The differences that count, earliest first. For a Python program only those that lead to its results count, since its
// timings, temporary names and unwritten memory differ harmlessly all the time.
std::vector<const Difference*> relevant_differences(const Comparison& comparison);

// Call it for reruns before the other factors.
void assign_causes(Comparison& comparison, Ledger& ledger);

}  // namespace samebits::audit
