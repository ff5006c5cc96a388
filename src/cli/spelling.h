// Suggestions for misspelt names.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace samebits::cli {

// The name that `given` most likely means: one that is a few slips away, or the only one that it abbreviates.
std::optional<std::string> closest(std::string given, const std::vector<std::string>& names);

}  // namespace samebits::cli
