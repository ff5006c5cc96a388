// Splits text into rows of cells, with libcsv.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace samebits::data {

// Two delimiters that are more than one character.
constexpr char kBlanks = ' ';    // any run of spaces and tabs
constexpr char kWideGap = '\v';  // tabs, or two spaces and more: a cell may hold single spaces

struct Row {
  std::size_t line = 0;
  std::vector<std::string> cells;  // trimmed
  bool comment = false;            // followed a '#', as the header that NumPy writes does

  std::string_view cell(std::size_t column) const { return column < cells.size() ? cells[column] : std::string_view(); }
  std::size_t filled_width() const;  // without the empty cells at its end
};

// Leaves out rows with nothing in any cell. Throws TextError for a quote that is never closed.
std::vector<Row> split_rows(std::string_view text, char delimiter, std::size_t first_line);

// Removes the first line, and gives it without its end.
std::string_view take_line(std::string_view& text);

}  // namespace samebits::data
