// Bytes to text, as editors and spreadsheets save it. It is apart from text.h so that only readers link to ICU.
#pragma once

#include <string>
#include <string_view>

#include "base/text.h"

namespace samebits::base {

// Gives UTF-8 with LF line ends and plain spaces, from UTF-8, UTF-16 or UTF-32; any other text counts as Windows-1252.
// Throws TextError for a file that is not text.
std::string decode_text(std::string_view bytes);
// The same for a program, whose string literals keep their bytes: only UTF-16, UTF-32 and line ends are converted.
std::string decode_source(std::string bytes);

// Equal for names that differ only in case, or in their use of spaces, hyphens and underscores.
std::string name_key(std::string_view name);

}  // namespace samebits::base
