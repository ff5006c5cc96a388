// Finds the table in a text: its delimiter, its header, and the rows below any title.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "src/data/csv_reader.h"
#include "src/data/csv_rows.h"

namespace samebits::data {

struct Layout {
  char delimiter = ',';
  std::optional<Row> header;
  std::vector<Row> rows;  // at least one; each has `width` cells, and perhaps empty ones after them
  std::size_t width = 0;
};

// Throws TextError.
Layout find_layout(std::string_view text, const CsvOptions& options);

// The columns of a header with exactly this name; failing that, those that differ only in case and spacing.
std::vector<std::size_t> columns_named(const Row& header, std::string_view name);

}  // namespace samebits::data
