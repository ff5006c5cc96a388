// Prints an audit's report in the format that the user chose.
#pragma once

#include "audit/report/report.h"
#include "src/cli/output.h"
#include "src/cli/parser.h"
#include "src/runner/targets.h"

namespace samebits::cli {

// --format with every format of a report, --output, --verbose and --fail-on.
void add_report_options(Parser& parser, Output& output, report::Report& report);

int exit_status(const report::Report& report);

// Gives the exit status.
int print_report(const Output& output, const report::Report& report);

// Calls `fill`, which adds `targets` to `report`. If that is interrupted after any run has finished, this prints the
// report so far, and passes the interruption on.
void fill_report(const Output& output, report::Report& report, const std::vector<runner::Target>& targets,
                 const std::function<void()>& fill);

}  // namespace samebits::cli
