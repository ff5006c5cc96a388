// Text as editors and spreadsheets save it.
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

// Gives UTF-8 with LF line ends and plain spaces, from UTF-8, UTF-16 or UTF-32; any other text counts as Windows-1252.
std::string decode_text(std::string_view bytes);
// The same for a program, whose string literals keep their bytes: only UTF-16, UTF-32 and line ends are converted.
std::string decode_source(std::string bytes);

void replace_all(std::string& text, std::string_view from, std::string_view to);
std::string_view trimmed(std::string_view text);
std::string ascii_lowercase(std::string_view text);

// Equal for names that differ only in case, or in their use of spaces, hyphens and underscores.
std::wstring name_key(std::string_view name);

// In quotes, shortened, and with control characters escaped.
std::string excerpt(std::string_view text);

}  // namespace samebits::base
