// What the report says about the files that a run wrote.
#pragma once

#include "audit/findings/finding.h"
#include "src/isolation/changes.h"

namespace samebits::runner {

// `traces` are the run's. Any that an isolated process did not create come from an unprotected one, and get a remark.
std::vector<audit::NotChecked> remarks_on(const isolation::Changes& changes,
                                          const std::vector<std::filesystem::path>& traces);

}  // namespace samebits::runner
