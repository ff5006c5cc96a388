#pragma once

#include <concepts>
#include <string>
#include <string_view>

namespace samebits::base {

// "1 draw", "2 draws", "3 batches"
std::string counted(std::integral auto count, std::string_view noun) {
  const std::string_view plural = noun.ends_with("tch") ? "es" : "s";
  return std::to_string(count).append(" ").append(noun).append(count == 1 ? "" : plural);
}

}  // namespace samebits::base
