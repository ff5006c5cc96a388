// The report of `diff`.
#pragma once

#include <ostream>

#include "audit/changes/explanation.h"
#include "audit/report/terminal.h"

namespace samebits::report {

void write_text(std::ostream& out, const changes::Explanation& explanation, const Style& style);
void write_json(std::ostream& out, const changes::Explanation& explanation);
void write_markdown(std::ostream& out, const changes::Explanation& explanation);
void write_html(std::ostream& out, const changes::Explanation& explanation);

// The phrases that the formats share.
std::string_view name(changes::Kind kind);
std::string_view name(changes::Verdict verdict);
std::string summary(const changes::Explanation& explanation);  // "2 causes, 1 of them only rounding"
std::string occasion(const changes::Cause& cause);             // "from step 0, in blocks.1.norm"
std::string size_text(const changes::Cause& cause);
// Where that side's file is on this machine.
audit::Location on_disk(const changes::Explanation& explanation, std::size_t side, const audit::Location& location);

}  // namespace samebits::report
