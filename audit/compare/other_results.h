// The results that aligning two runs op by op does not settle: those of workers, and text that differs harmlessly.
#pragma once

#include "audit/compare/difference.h"

namespace samebits::audit {

// Workers are not aligned, since a pool hands out its tasks by chance. Their results, and the files, are paired by
// name.
void add_results_of_helpers(Comparison& comparison, Experiments& experiments);

// Removes the differences in what is printed, saved or left in buffers that are no evidence against this factor.
void drop_incidental_differences(Comparison& comparison, Ledger& ledger);

}  // namespace samebits::audit
