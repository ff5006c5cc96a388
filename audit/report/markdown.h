// The pieces of GitHub's Markdown that reports are made of.
#pragma once

#include "audit/report/wording.h"

namespace samebits::report::markdown {

// For the middle of a line.
std::string escaped(std::string_view text);
// The first row is the heading. Escapes the cells.
std::string table(const Table& rows);
// `text` is already printable.
std::string code_block(const std::string& text);
// A row of a list; nothing for an empty `text`.
std::string item(std::string_view label, std::string_view text);
std::string section(const audit::Finding& finding);

}  // namespace samebits::report::markdown
