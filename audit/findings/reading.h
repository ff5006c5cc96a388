// Reads each trace of a run once, for the checks and for a summary that comparisons start from.
#pragma once

#include <memory>
#include <span>

#include "audit/draws/influence.h"
#include "audit/findings/rule.h"

namespace samebits::audit {

RecordedRun read_run(const Run& run, std::size_t index, std::span<const std::unique_ptr<Check>> checks,
                     InfluenceTests& influence, Catalog& catalog, Ledger& ledger);

}  // namespace samebits::audit
