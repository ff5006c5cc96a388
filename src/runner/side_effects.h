// What the report says about the files that a run wrote.
#pragma once

#include "audit/findings/finding.h"
#include "src/isolation/changes.h"

namespace samebits::runner {

// `traces` are those of the run. Each must have been made by a process that was kept from the real files.
std::vector<audit::NotChecked> remarks_on(const isolation::Changes& changes,
                                          const std::vector<std::filesystem::path>& traces);

}  // namespace samebits::runner
