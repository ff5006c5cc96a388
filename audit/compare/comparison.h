// Gathers all that is known about how a run differs from its reference.
#pragma once

#include <span>

#include "audit/compare/difference.h"
#include "audit/read/recorded_run.h"

namespace samebits::audit {

// `runs[varied]` has a reference. What cannot be compared goes to the ledger's `not_checked`.
Comparison compare_with_reference(std::span<const RecordedRun> runs, std::size_t varied, Catalog& catalog,
                                  Ledger& ledger);

}  // namespace samebits::audit
