// What the runner tells the user on standard error.
#pragma once

#include <string_view>

namespace samebits::runner {

// A line that stays, after "samebits: ".
void notice(std::string_view text);

// A line that the next one replaces. Shown on a terminal only.
void show_progress(std::string_view text);
void clear_progress();

}  // namespace samebits::runner
