// Stateful draws that a framework makes in parallel. A draw's caller says so: "parallel map" or "parallel loop".
#pragma once

#include "audit/findings/ledger.h"
#include "audit/read/cursor.h"

namespace samebits::audit {

// A loop whose iterations are unordered is a warning at once, since a rerun seldom shows its race. A map may be
// ordered by a setting, so it is a note until two runs differ.
void report_racing_draw(std::string_view rule, std::size_t run, Cursor& cursor, const trace::Draw& draw,
                        Ledger& ledger);

bool runs_in_parallel(const Place& caller);

}  // namespace samebits::audit
