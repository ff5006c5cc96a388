// Reports stateful draws that a framework makes in parallel. The role of the draw's caller identifies them: a parallel
// map or a parallel loop.
#pragma once

#include "audit/findings/ledger.h"
#include "audit/read/cursor.h"

namespace samebits::audit {

// A loop with unordered iterations is a warning at once, since a rerun seldom shows its race. A setting may make a map
// ordered, so a map is only a note until two runs differ.
void report_racing_draw(std::string_view rule, std::size_t run, Cursor& cursor, const trace::Draw& draw,
                        Ledger& ledger);

bool runs_in_parallel(const Place& caller);

}  // namespace samebits::audit
