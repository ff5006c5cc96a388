// Adds detail to a finding about an op or a draw: the module of the model that ran it, and the library line that called
// it.
#pragma once

#include <span>

#include "audit/findings/finding.h"
#include "audit/read/recorded_run.h"

namespace samebits::audit {

// Only for a Python program, and only for findings whose line and op occur in `run`.
void add_whereabouts(std::span<Finding> findings, const RecordedRun& run, Catalog& catalog);

}  // namespace samebits::audit
