// The plan of a `diff`: which runs to make, and what to conclude from them.
// 1. Each version runs once, recording the data flow of its first steps. If the results agree, that is all.
// 2. Otherwise each runs again, to show that it agrees with itself. This run also records the later steps at which the
//    first runs differ in a new way, and finds the timings in the printed text.
// 3. Rounds of splices then find the causes one after another (rounds.h).
//
// For recorded traces, and for programs without recorded data flow, only the first cause is found.
#pragma once

#include "audit/changes/explanation.h"
#include "src/diff/version.h"

namespace samebits::diff {

// Throws runner::InputError.
changes::Explanation explain(const changes::Both<Version>& versions);

}  // namespace samebits::diff
