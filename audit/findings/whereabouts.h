// Tells where behind the user's line a finding's op or draw ran: in which module, and at which line of a library.
#pragma once

#include <span>

#include "audit/findings/finding.h"
#include "audit/read/recorded_run.h"

namespace samebits::audit {

// Adds to the findings whose line and op the run of a program has.
void add_whereabouts(std::span<Finding> findings, const RecordedRun& run, Catalog& catalog);

}  // namespace samebits::audit
