// Decides which differences between two runs are causes, and hands those to the rules.
#pragma once

#include <vector>

#include "audit/compare/difference.h"

namespace samebits::audit {

// The differences that count, earliest first. Of a Python program, only those that lead to its results: it has
// timings, temporary names and unwritten memory that differ harmlessly all the time.
std::vector<const Difference*> relevant_differences(const Comparison& comparison);

// Reruns must be settled before the other factors, which are not blamed for what a rerun already shows.
void assign_causes(Comparison& comparison, Ledger& ledger);

}  // namespace samebits::audit
