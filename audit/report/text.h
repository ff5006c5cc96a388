// Reports as compiler-style diagnostics.
#pragma once

#include <ostream>

#include "audit/report/report.h"
#include "audit/report/terminal.h"

namespace samebits::report {

// A brief report gives a clean target one line, and has the table of runs only where they differ.
enum class Detail : std::uint8_t { brief, verbose };

void write_text(std::ostream& out, const Report& report, const Style& style, Detail detail = Detail::brief);
void write_text(std::ostream& out, const audit::Finding& finding, const Style& style);
void write_runs(std::ostream& out, const std::vector<RunRecord>& runs, const Style& style);

// "file:line", relative to the working folder where the file lies below it.
std::string place(const audit::Location& location);
// One row of a finding. Writes nothing for an empty `text`.
void write_labelled(std::ostream& out, std::string_view label, std::string_view text, const Style& style);
void write_source_line(std::ostream& out, const audit::Location& location, const Style& style);

}  // namespace samebits::report
