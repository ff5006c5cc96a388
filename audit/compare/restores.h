// What a restore brought back, and what it did not.
#pragma once

#include <optional>
#include <vector>

#include "audit/compare/resume_point.h"
#include "audit/findings/ledger.h"
#include "audit/read/recorded_run.h"

namespace samebits::audit {

// The parts of a program's state that both checkpoints have, with different values.
std::vector<LostState> lost_state(const trace::Checkpoint& saved, const trace::Checkpoint& restored);

// Finds the step of the unbroken run at which the resumed run continues. If it cannot, the reason goes to the ledger's
// `not_checked`.
std::optional<ResumePoint> find_resume_point(const Both<const RecordedRun*>& runs, Catalog& catalog, Ledger& ledger);

}  // namespace samebits::audit
