// Reads the runs' metrics for the report's charts, while their traces still exist.
#pragma once

#include <filesystem>
#include <vector>

#include "audit/report/report.h"

namespace samebits::runner {

// `traces` has the files of each run. The metrics in which runs diverge earliest come first.
std::vector<report::MetricHistory> metric_histories(const std::vector<report::RunRecord>& runs,
                                                    const std::vector<std::vector<std::filesystem::path>>& traces);

}  // namespace samebits::runner
