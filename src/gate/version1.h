// Compares a program with an entry that the first release locked, which holds fewer results than a run has today.
#pragma once

#include "src/gate/bits.h"
#include "src/runner/options.h"

namespace samebits::gate {

// Returns the series of `results` that `locked` holds, under its names. The first release digested printed and saved
// results differently. If the entry has any, an extra run recomputes them; see python/samebits/migration/.
Results as_in_version1(const Digests& locked, Results results, const runner::ExtraRun& run_again);

// Whether `locked` holds digests that only that extra run can give, and `results` lacks them.
bool needs_migration(const Digests& locked, const Results& results);

}  // namespace samebits::gate
