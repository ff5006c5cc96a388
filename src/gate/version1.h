// Compares a program with an entry that the first release locked, which holds fewer results than a run has today.
#pragma once

#include "src/gate/bits.h"
#include "src/runner/options.h"

namespace samebits::gate {

// The series of `results` that `locked` holds, under its names. That release made its own digests of what a program
// printed and saved. If the entry has any, one more run makes them again; see python/samebits/migration/.
Results as_in_version1(const Digests& locked, Results results, const runner::ExtraRun& run_again);

// Whether `locked` holds digests that only such a run can give, and `results` lacks them.
bool needs_migration(const Digests& locked, const Results& results);

}  // namespace samebits::gate
