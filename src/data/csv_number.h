// What one cell of a table says.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace samebits::data {

// Empty, or a word such as NA or ?.
bool is_missing(std::string_view cell);

// The cell as std::from_chars spells it, if it is a number when `decimal` is the decimal mark. The other mark, a space
// or an apostrophe may group thousands. "true" and "false" are 1 and 0.
std::optional<std::string> plain_number(std::string_view cell, char decimal);

// With either decimal mark.
bool is_number(std::string_view cell);

}  // namespace samebits::data
