// Reports for CI systems and browsers. Text and JSON have headers of their own.
#pragma once

#include <ostream>

#include "audit/findings/analysis.h"
#include "audit/report/report.h"

namespace samebits::report {

void write_sarif(std::ostream& out, const Report& report, std::span<const audit::RuleManual> manuals);
// SARIF for GitHub, which ignores suppressions and shows alerts on lines. Suppressed findings are left out, and one
// about a whole file is on its first line.
void write_code_scanning(std::ostream& out, const Report& report, std::span<const audit::RuleManual> manuals);
void write_junit(std::ostream& out, const Report& report);
// GitHub's flavour, and within its limit for a job summary.
void write_markdown(std::ostream& out, const Report& report);
// One page, without scripts, that loads nothing.
void write_html(std::ostream& out, const Report& report);

}  // namespace samebits::report
