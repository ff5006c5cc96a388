// The cells of a Jupyter notebook, in nbformat 4.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace samebits::report {

struct CellSource {
  std::string text;
  std::vector<std::uint32_t> file_lines;  // for each line of `text`, the line of the JSON file that holds it
};

// `cell` counts all cells from 1. Empty if `json` is malformed or has no such cell.
CellSource cell_source(const std::string& json, std::uint32_t cell);

}  // namespace samebits::report
