// Handles the results that aligning two runs op by op does not settle: those of workers, and text that differs
// harmlessly.
#pragma once

#include "audit/compare/difference.h"

namespace samebits::audit {

// Workers are not aligned, since the scheduler decides which tasks each gets. Their results, and the files that the run
// left, are paired by name.
void add_results_of_helpers(Comparison& comparison, Experiments& experiments);

// Removes the differences in printed text, saved data and buffers that are not evidence against this factor.
void drop_incidental_differences(Comparison& comparison, Ledger& ledger);

}  // namespace samebits::audit
