// Tables of numbers as people save them. Whatever the file leaves ambiguous is an error that names the line and the
// option that settles it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/error.h"
#include "ops/tensor.h"

namespace samebits::data {

enum class Missing : std::uint8_t { error, drop_row, fill };

using Column = std::variant<std::string, std::int64_t>;  // a name, or a position from 0; negative from the end

struct CsvOptions {
  std::vector<Column> columns;                            // all when empty
  std::map<Column, std::vector<std::string>> categories;  // the words of a column, which read as 0, 1, ...
  ops::DType dtype = ops::DType::float32;
  Missing missing = Missing::error;
  double fill = 0;
  std::size_t skip = 0;         // lines at the top
  std::size_t skip_footer = 0;  // rows at the bottom
  // Worked out from the file unless given.
  std::optional<char> delimiter;  // ' ' stands for runs of spaces and tabs
  std::optional<char> decimal;
  std::optional<bool> header;
};

struct CsvTable {
  ops::Tensor values;              // [rows, columns]
  std::vector<std::string> names;  // empty without a header
};

// Throws Error.
CsvTable read_csv(const std::filesystem::path& path, const CsvOptions& options);

}  // namespace samebits::data
