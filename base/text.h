// Small operations on UTF-8 text.
#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>
#include <string_view>

namespace samebits::base {

// A fault in a text, for a caller that knows the file's name. Line 0 stands for the whole text.
struct TextError : std::runtime_error {
  TextError(std::size_t at_line, const std::string& cause) : std::runtime_error(cause), line(at_line) {}
  std::size_t line;
};

void replace_all(std::string& text, std::string_view from, std::string_view to);
std::string_view trimmed(std::string_view text);
std::string ascii_lowercase(std::string_view text);

// In quotes, shortened, and with control characters escaped.
std::string excerpt(std::string_view text);

}  // namespace samebits::base
