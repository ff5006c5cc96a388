// The phrases that all formats for people share. They are not yet escaped.
#pragma once

#include <string>
#include <vector>

#include "audit/report/report.h"

namespace samebits::report {

using Table = std::vector<std::vector<std::string>>;

// The run matrix, under a row of headings. The last column compares each run with its reference.
Table run_table(const std::vector<RunRecord>& runs);

// Whether every run finished, and has the digest of its reference. A resumed run's digest is not comparable.
bool runs_agree(const std::vector<RunRecord>& runs);

// "step 3, in the 'mode' run".
std::string occasion(const audit::Finding& finding);

// "2 processes, 50 steps, 1 epoch, 310 draws, 150 results, until --max-steps".
std::string describe(const Coverage& coverage);

// "2 errors, 1 note".
std::string tally(const std::vector<audit::Finding>& findings);
// "clean", "incomplete, 1 note", "2 errors".
std::string outcome(const TargetReport& target, audit::Severity fail_on);
// "3 targets: 2 clean, 1 with findings".
std::string totals(const Report& report);
// What the exit status says: "Passed", "Failed"...
std::string_view headline(Status status);

}  // namespace samebits::report
