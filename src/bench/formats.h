// A report on benchmarks, in each format.
#pragma once

#include <ostream>

#include "audit/report/terminal.h"
#include "src/bench/report.h"

namespace samebits::bench {

void write_text(std::ostream& out, const Report& report, const report::Style& style);
void write_markdown(std::ostream& out, const Report& report);
void write_json(std::ostream& out, const Report& report);
// One page, without scripts, that loads nothing.
void write_html(std::ostream& out, const Report& report);

}  // namespace samebits::bench
