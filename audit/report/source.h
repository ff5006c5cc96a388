// The user's source lines, and the comments on them that accept a finding.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "audit/findings/finding.h"

namespace samebits::report {

// Without its line end. Nothing when the file is not here, as for a trace from another machine.
std::optional<std::string> source_line(const audit::Location& location);

// That line, cut short if it is very long.
std::optional<std::string> shown_line(const audit::Location& location);

// Its number in the file as stored, which for a notebook is JSON. 0 when it is unknown.
std::uint32_t line_in_file(const audit::Location& location);

// That line without its comment and its white space; empty when it is not here.
std::string bare_code(const audit::Location& location);

// Relative to the working folder where the file lies below it.
std::string short_path(const std::string& file);

// Turns each finding whose line has the comment `samebits: allow RULE` into a note. The gravest stay first.
void apply_allow_comments(std::vector<audit::Finding>& findings);

}  // namespace samebits::report
