// Finds where the differences between two traces of one process start.
//
// Every value that differs is marked with the difference that it comes from, and passes the mark on to what is computed
// from it. A value that differs and has no mark is a new difference. The marks are kept for the latest values only.
#pragma once

#include <vector>

#include "audit/compare/difference.h"

namespace samebits::audit {

// In the order in which they arise, and at most one of a kind per place.
std::vector<Difference> find_origins(const Both<Cursor*>& cursors, const Comparison& comparison);

}  // namespace samebits::audit
