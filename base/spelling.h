// Suggestions for misspelt names.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace samebits::base {

// The fewest insertions, deletions, replacements and swaps of neighbouring bytes that turn one text into the other.
std::size_t edit_distance(std::string_view a, std::string_view b);

// The name that `given` most likely means: one that is a few edits away, or the only one that it abbreviates.
std::optional<std::string> closest(std::string given, const std::vector<std::string>& names);

}  // namespace samebits::base
