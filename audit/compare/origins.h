// Finds where the differences between two traces of one process start.
//
// After the first difference nearly every value differs, and only the starting points, called origins, are worth
// reporting. The traces are aligned (alignment.h), and their pairs of events are compared in order. Each value that
// differs is marked, by its digest, with the origin that it comes from. An op whose output differs is one of three
// cases:
// - Its differing inputs are marked. Its output inherits the earliest of those marks.
// - Its inputs are equal. The op is a new origin, of kind `op`.
// - An input differs and has no mark. The difference came from outside the recorded ops, and is of kind `input`.
//
// A differing draw, batch or branch is always an origin, and so is a result without a mark. When a marked value is
// written or reported as a metric, its origin `reaches_results`. Marks are kept only for recent values
// (origin_table.h).
#pragma once

#include <vector>

#include "audit/compare/difference.h"

namespace samebits::audit {

// Returns the origins in the order in which they arise, with at most one of each kind per place.
std::vector<Difference> find_origins(const Both<Cursor*>& cursors, const Comparison& comparison);

}  // namespace samebits::audit
