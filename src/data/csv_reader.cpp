#include "src/data/csv_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/encoding.h"
#include "base/files.h"
#include "src/data/csv_layout.h"
#include "src/data/csv_number.h"

namespace samebits::data {
namespace {

using ops::DType;

std::string list_of(std::span<const std::string> words) {
  constexpr std::size_t kMost = 20;
  std::string text;
  for (std::size_t i = 0; i < std::min(words.size(), kMost); ++i) text += (i > 0 ? ", " : "") + base::excerpt(words[i]);
  return words.size() > kMost ? text + ", ..." : text;
}

std::size_t locate(const Layout& layout, const Column& column) {
  const std::size_t line = layout.header ? layout.header->line : layout.rows.front().line;
  if (const auto* position = std::get_if<std::int64_t>(&column)) {
    const auto width = static_cast<std::int64_t>(layout.width);
    if (*position >= -width && *position < width) return (*position + width) % width;
    throw base::TextError(line, fmt::format("there is no column {}: they count from 0 to {}", *position, width - 1));
  }
  const auto& name = std::get<std::string>(column);
  if (!layout.header)
    throw base::TextError(line, fmt::format("there is no header to find column {} in", base::excerpt(name)));
  const std::vector<std::size_t> found = columns_named(*layout.header, name);
  if (found.empty()) {
    throw base::TextError(line, fmt::format("there is no column {}; the header has {}", base::excerpt(name),
                                            list_of(layout.header->cells)));
  }
  if (found.size() > 1) {
    throw base::TextError(line, fmt::format("columns {} and {} are both named {}; choose by position", found[0],
                                            found[1], base::excerpt(name)));
  }
  return found.front();
}

// An unnamed column that is empty, or that numbers the rows as pandas and R do.
bool is_padding(const Layout& layout, std::size_t column) {
  if (layout.header && !layout.header->cell(column).empty()) return false;
  const std::size_t first = layout.rows.front().cell(column) == "1" ? 1 : 0;
  bool empty = true;
  bool counts = layout.header && column == 0;
  for (std::size_t i = 0; i < layout.rows.size() && (empty || counts); ++i) {
    empty = empty && layout.rows[i].cell(column).empty();
    counts = counts && layout.rows[i].cell(column) == std::to_string(first + i);
  }
  return empty || counts;
}

// The values of one table, gathered in the widest type of their kind.
class Values {
 public:
  explicit Values(DType dtype) : dtype_(dtype) {}

  bool add(double value) {
    if (ops::is_float(dtype_)) {
      floats_.push_back(value);
      // The smallest range is float16's, so most values need no trial.
      return !std::isfinite(value) || std::abs(value) <= 65504 ||
             std::isfinite(ops::Tensor::full({dtype_, {}}, value).double_at(0));
    }
    return value == std::floor(value) && std::abs(value) <= 0x1p53 && add_integer(static_cast<std::int64_t>(value));
  }

  // False if the type cannot hold it.
  bool add(std::string_view number) {
    const char* end = number.data() + number.size();
    if (!ops::is_float(dtype_)) {
      std::int64_t integer = 0;
      const std::from_chars_result parsed = std::from_chars(number.data(), end, integer);
      if (parsed.ptr == end) return parsed.ec == std::errc() && add_integer(integer);
    }
    double value = 0;
    return std::from_chars(number.data(), end, value).ec == std::errc() && add(value);
  }

  ops::Tensor tensor(std::int64_t rows, std::int64_t columns) const {
    const ops::Type type{dtype_, {rows, columns}};
    return ops::is_float(dtype_) ? ops::Tensor::from_doubles(type, floats_)
                                 : ops::Tensor::from_integers(type, integers_);
  }

 private:
  bool add_integer(std::int64_t value) {
    integers_.push_back(value);
    if (dtype_ == DType::boolean) return value == 0 || value == 1;
    return dtype_ == DType::int64 || value == static_cast<std::int32_t>(value);
  }

  DType dtype_;
  std::vector<double> floats_;
  std::vector<std::int64_t> integers_;
};

class TableReader {
 public:
  TableReader(Layout layout, const CsvOptions& options) : layout_(std::move(layout)), options_(options) {
    for (const Column& column : options.columns) columns_.push_back(locate(layout_, column));
    for (std::size_t column = 0; options.columns.empty() && column < layout_.width; ++column) {
      if (!is_padding(layout_, column)) columns_.push_back(column);
    }
    for (const auto& entry : options.categories) categories_[locate(layout_, entry.first)] = entry.second;
    decimal_ = options.decimal ? *options.decimal : detect_decimal();
  }

  CsvTable read() const {
    Values values(options_.dtype);
    std::int64_t count = 0;
    for (const Row& row : layout_.rows) {
      const auto lacks = [&](std::size_t column) { return lacks_value(row, column); };
      if (options_.missing == Missing::drop_row && std::ranges::any_of(columns_, lacks)) continue;
      for (const std::size_t column : columns_) add_cell(row, column, values);
      ++count;
    }
    if (count == 0) throw base::TextError(0, "every row has a missing value, so none is left");
    CsvTable table{values.tensor(count, static_cast<std::int64_t>(columns_.size())), {}};
    for (const std::size_t column : columns_) {
      if (layout_.header) table.names.emplace_back(layout_.header->cell(column));
    }
    return table;
  }

 private:
  base::TextError fault(const Row& row, std::size_t column, std::string_view cause) const {
    const bool named = layout_.header && !layout_.header->cell(column).empty();
    const std::string name = named ? base::excerpt(layout_.header->cell(column)) : std::to_string(column);
    const std::string value = row.cell(column).empty() ? "the empty cell" : base::excerpt(row.cell(column));
    return {row.line, fmt::format("{} in column {} {}", value, name, cause)};
  }

  // The mark that the first cell with only one reading has, such as 1.5 or 0,125.
  std::optional<char> evident_decimal(std::span<const std::size_t> columns) const {
    for (const Row& row : layout_.rows) {
      for (const std::size_t column : columns) {
        if (row.cell(column).find_first_of(".,") == std::string_view::npos) continue;
        const bool point = plain_number(row.cell(column), '.').has_value();
        if (point != plain_number(row.cell(column), ',').has_value()) return point ? '.' : ',';
      }
    }
    return std::nullopt;
  }

  char detect_decimal() const {
    std::vector<std::size_t> all(layout_.width);
    for (std::size_t column = 0; column < all.size(); ++column) all[column] = column;
    std::optional<char> decimal = evident_decimal(columns_);
    if (!decimal) decimal = evident_decimal(all);
    for (const std::size_t column : columns_) {
      if (!categories_.contains(column) && !evident_decimal({&column, 1})) reject_ambiguous(column, decimal);
    }
    return decimal.value_or('.');
  }

  // 1,234 and 1.234 read two ways. Other columns can show that the mark is the decimal one. That it groups thousands
  // takes whole numbers in this column as well: the column may have come from elsewhere.
  void reject_ambiguous(std::size_t column, std::optional<char> decimal) const {
    const auto is_whole = [&](const Row& row) {
      return is_number(row.cell(column)) && row.cell(column).find_first_of(".,") == std::string_view::npos;
    };
    if (decimal && std::ranges::any_of(layout_.rows, is_whole)) return;
    // Semicolons are what spreadsheets write where the point groups thousands.
    const char usual = decimal.value_or(layout_.delimiter == ';' ? '\0' : '.');
    for (const Row& row : layout_.rows) {
      const std::string_view cell = row.cell(column);
      const std::size_t mark = cell.find_first_of(".,");
      if (mark == std::string_view::npos || cell[mark] == usual || !is_number(cell)) continue;
      throw fault(row, column,
                  fmt::format(R"(may mean {} or {}; give decimal = "." or decimal = ",")", *plain_number(cell, '.'),
                              *plain_number(cell, ',')));
    }
  }

  std::optional<std::size_t> category(const Row& row, std::size_t column) const {
    const auto words = categories_.find(column);
    if (words == categories_.end()) return std::nullopt;
    const std::vector<std::string>& cells = words->second;
    auto found = std::ranges::find(cells, row.cell(column));
    if (found == cells.end())
      found = std::ranges::find(cells, base::ascii_lowercase(row.cell(column)), base::ascii_lowercase);
    return found == cells.end() ? std::nullopt : std::optional<std::size_t>(found - cells.begin());
  }

  bool lacks_value(const Row& row, std::size_t column) const {
    return is_missing(row.cell(column)) && !category(row, column);
  }

  void add_cell(const Row& row, std::size_t column, Values& values) const {
    const std::string_view type = ops::name(options_.dtype);
    if (lacks_value(row, column)) {
      if (options_.missing == Missing::error) {
        throw fault(row, column, R"(is a missing value; give missing = "drop", "nan" or a number to fill in)");
      }
      if (!values.add(options_.fill)) {
        throw fault(row, column, fmt::format("is a missing value, and {} cannot hold {}", type, options_.fill));
      }
    } else if (!values.add(number_in(row, column))) {
      throw fault(row, column, fmt::format("does not fit {}; give another dtype", type));
    }
  }

  std::string number_in(const Row& row, std::size_t column) const {
    if (const auto words = categories_.find(column); words != categories_.end()) {
      if (const std::optional<std::size_t> index = category(row, column)) return std::to_string(*index);
      throw fault(row, column, "is none of its categories: " + list_of(words->second));
    }
    if (std::optional<std::string> number = plain_number(row.cell(column), decimal_)) return std::move(*number);
    if (is_number(row.cell(column))) {
      throw fault(row, column,
                  fmt::format("does not use the decimal mark '{}', as {}", decimal_,
                              options_.decimal ? "the option asks" : "the numbers before it do"));
    }
    const auto holds_number = [&](const Row& other) { return is_number(other.cell(column)); };
    if (std::ranges::none_of(layout_.rows, holds_number)) {
      throw fault(row, column, "is not a number; leave the column out with columns, or list its words in categories");
    }
    const char* hint = layout_.header ? "; if it is a name, give skip to pass the lines above it"
                                      : "; if it is a name, give header = true";
    throw fault(row, column, fmt::format("is not a number{}", &row == &layout_.rows.front() ? hint : ""));
  }

  Layout layout_;
  const CsvOptions& options_;
  std::vector<std::size_t> columns_;
  std::map<std::size_t, std::vector<std::string>> categories_;
  char decimal_ = '.';
};

}  // namespace

CsvTable read_csv(const std::filesystem::path& path, const CsvOptions& options) {
  try {
    return TableReader(find_layout(base::decode_text(base::read_file(path)), options), options).read();
  } catch (const base::TextError& error) {
    const std::string line = error.line > 0 ? fmt::format(":{}", error.line) : "";
    throw base::Error(fmt::format("{}{}: {}", path.string(), line, error.what()));
  }
}

}  // namespace samebits::data
