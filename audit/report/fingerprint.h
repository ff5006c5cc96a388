// Names for findings that stay the same when their lines move.
#pragma once

#include <string>
#include <vector>

#include "audit/findings/finding.h"

namespace samebits::report {

// One for each of a target's findings, all different. Each covers the rule, the file as seen from the working folder,
// and the code on the line without its spaces and comment. Findings that agree in these are numbered in line order.
std::vector<std::string> fingerprints(const std::vector<audit::Finding>& findings);

}  // namespace samebits::report
