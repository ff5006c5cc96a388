// The pieces of GitHub's Markdown that reports are made of.
#pragma once

#include "audit/report/wording.h"

namespace samebits::report::markdown {

// For the middle of a line.
std::string escaped(std::string_view text);
// The first row is the heading. Escapes the cells.
std::string table(const Table& rows);

}  // namespace samebits::report::markdown
