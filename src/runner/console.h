// What the runner tells the user on standard error.
#pragma once

#include <iosfwd>
#include <string_view>

namespace samebits::runner {

// A line that stays, after "samebits: ".
void notice(std::string_view text);

// A line that the next one replaces. Shown on a terminal only.
void show_progress(std::string_view text);
void clear_progress();
// A line that stays, for a log. Gives false and writes nothing on a terminal, or in the middle of a child's line.
bool log_progress(std::string_view text);

// Passes on a child's output. No progress is shown while the child has left a line of standard error unfinished.
void echo_output(std::ostream& destination, std::string_view text);
// The child has ended, and will not finish its line.
void end_echo();

}  // namespace samebits::runner
