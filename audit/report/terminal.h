// Text for people: escaped, and on a terminal coloured and wrapped.
#pragma once

#include <cstdint>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "base/counted.h"

namespace samebits::report {

enum class Colour : std::uint8_t { bold, dim, red, yellow, green, cyan };

struct Style {
  bool colour = false;
  std::size_t width = 0;  // 0: lines are never wrapped

  // Plain unless the descriptor is a terminal. Honours NO_COLOR and TERM=dumb.
  static Style of(int descriptor);

  // Escapes `text`, as `printable` does.
  std::string paint(Colour with, std::string_view text) const;
  // Escapes `text`, which starts at column `indent`, and indents its further lines to match.
  std::string paragraph(std::string_view text, std::size_t indent) const;
};

// One line that cannot steer a terminal: control characters and invalid UTF-8 appear as escapes.
std::string printable(std::string_view text);

using base::counted;

std::string joined(const std::vector<std::string>& parts, std::string_view separator = ", ");

// Aligns the cells in columns. The first row is the heading.
void write_table(std::ostream& out, const std::vector<std::vector<std::string>>& rows, const Style& style);

}  // namespace samebits::report
