// Prints an audit's report in the format that the user chose.
#pragma once

#include "audit/report/report.h"
#include "src/cli/output.h"
#include "src/cli/parser.h"
#include "src/runner/options.h"

namespace samebits::cli {

// --format with every format of a report, --output and --fail-on. A format with pictures asks for them in `options`.
void add_report_options(Parser& parser, Output& output, report::Report& report, runner::AuditOptions& options);

int exit_status(const report::Report& report);

// Gives the exit status.
int print_report(const Output& output, const report::Report& report);

}  // namespace samebits::cli
