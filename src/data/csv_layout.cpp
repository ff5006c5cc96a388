#include "src/data/csv_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <span>

#include "base/encoding.h"
#include "src/data/csv_number.h"

namespace samebits::data {
namespace {

constexpr std::size_t kSampleLines = 200;
constexpr char kOneColumn = '\0';  // decoded text has no such byte

bool has_number(const Row& row) { return !row.comment && std::ranges::any_of(row.cells, is_number); }

// Such as "12 kg" or "$5": a faulty value to report, never a name or a title to pass over.
bool looks_like_value(std::string_view cell) {
  const std::size_t digit = cell.find_first_of("0123456789");
  const bool excel_error = cell.starts_with('#') && (cell.ends_with('!') || cell.ends_with('?'));
  return excel_error || (digit != std::string_view::npos && cell.find_first_not_of("+-.,$(<>~' ") == digit);
}

// What the first rows say about the columns.
class Survey {
 public:
  Survey(std::span<const Row> rows, const CsvOptions& options)
      : rows_(rows.first(std::min(rows.size(), kSampleLines))), options_(options) {
    find_width();
    std::vector<int> votes(width_);
    bool numbers_began = false;
    for (const Row& row : rows_) {
      if (row.cells.size() != width_ || row.comment) continue;
      numbers_began = numbers_began || has_number(row);
      for (std::size_t column = 0; numbers_began && column < width_; ++column) {
        const std::string& cell = row.cells[column];
        if (is_number(cell)) {
          votes[column] += 2;
          number_characters_ += cell.size();
        } else if (!is_missing(cell)) {
          --votes[column];
        }
      }
    }
    for (std::size_t column = 0; column < width_; ++column) {
      if (votes[column] > 0) numeric_.push_back(column);
    }
  }

  std::size_t width() const { return width_; }

  // The right delimiter leaves the most characters inside numbers: "1,5;2,5" has six by ';' and two by ','.
  std::size_t score() const { return 2 * number_characters_ + (header() ? 1 : 0); }

  std::optional<std::size_t> header() const {
    if (options_.header == false) return std::nullopt;
    if (const std::optional<std::size_t> named = row_with_wanted_names()) return named;
    if (options_.header == true || numeric_.empty()) {
      return first_row([&](const Row& row) { return !row.comment && spans_table(row) && !is_category_row(row); });
    }
    for (std::size_t i = first_row([&](const Row& row) { return is_data(row); }).value_or(0); i-- > 0;) {
      if (is_header(rows_[i]) && !yields_to_row_above(i)) return i;
    }
    return std::nullopt;
  }

  bool is_title(const Row& row) const {
    const auto filled = std::ranges::count_if(row.cells, [](const std::string& cell) { return !cell.empty(); });
    const std::string_view text = row.cell(row.filled_width() - 1);
    const bool could_be_row = row.cells.size() == width_ && std::ranges::count(numeric_, row.filled_width() - 1) == 0;
    return filled == 1 && width_ > 1 && !could_be_row && !is_number(text) && !is_missing(text) &&
           !looks_like_value(text);
  }

 private:
  // The commonest number of cells among rows that hold a number.
  void find_width() {
    const bool any_number = std::ranges::any_of(rows_, has_number);
    std::map<std::size_t, int> counts;
    int most = 0;
    for (const Row& row : rows_) {
      if (any_number ? !has_number(row) : row.comment) continue;
      if (const int count = ++counts[row.cells.size()]; count > most) {
        most = count;
        width_ = row.cells.size();
      }
    }
  }

  template <class Predicate>
  std::optional<std::size_t> first_row(Predicate predicate) const {
    const auto found = std::ranges::find_if(rows_, predicate);
    return found == rows_.end() ? std::nullopt : std::optional<std::size_t>(found - rows_.begin());
  }

  std::optional<std::size_t> row_with_wanted_names() const {
    std::vector<std::string> names;
    for (const Column& column : options_.columns) {
      if (const auto* name = std::get_if<std::string>(&column)) names.push_back(*name);
    }
    if (names.empty()) return std::nullopt;
    const auto has_names = [&](const Row& row) {
      return std::ranges::none_of(names, [&](const std::string& name) { return columns_named(row, name).empty(); });
    };
    const auto spanning = first_row([&](const Row& row) { return spans_table(row) && has_names(row); });
    return spanning ? spanning : first_row(has_names);
  }

  bool is_category_row(const Row& row) const {
    for (const auto& entry : options_.categories) {
      for (const std::string& word : entry.second) {
        if (!options_.header && !columns_named(row, word).empty()) return true;
      }
    }
    return false;
  }

  bool spans_table(const Row& row) const {
    return numeric_.empty() ? row.filled_width() >= width_ : row.filled_width() > numeric_.back();
  }

  bool is_data(const Row& row) const {
    const auto holds_number = [&](std::size_t column) { return is_number(row.cell(column)); };
    const auto holds_value = [&](std::size_t column) { return holds_number(column) || is_missing(row.cell(column)); };
    return !row.comment && row.cells.size() == width_ && std::ranges::any_of(numeric_, holds_number) &&
           std::ranges::all_of(numeric_, holds_value);
  }

  std::ptrdiff_t name_count(const Row& row) const {
    return std::ranges::count_if(numeric_, [&](std::size_t column) {
      return !is_missing(row.cell(column)) && !looks_like_value(row.cell(column));
    });
  }

  bool is_header(const Row& row) const {
    const auto holds_number = [&](std::size_t column) { return is_number(row.cell(column)); };
    return spans_table(row) && !(row.comment && row.cells.size() != width_) && name_count(row) > 0 &&
           std::ranges::none_of(numeric_, holds_number);
  }

  // A comment that happens to fit displaces no real header. Nor does a single word right below one: it may be a faulty
  // value, whose row must not vanish.
  bool yields_to_row_above(std::size_t index) const {
    const Row& row = rows_[index];
    return std::ranges::any_of(rows_.first(index), [&](const Row& above) {
      return !above.comment && is_header(above) && (row.comment || (above.line + 1 == row.line && name_count(row) < 2));
    });
  }

  std::span<const Row> rows_;
  const CsvOptions& options_;
  std::size_t width_ = 0;
  std::vector<std::size_t> numeric_;
  std::size_t number_characters_ = 0;
};

std::string_view leading_lines(std::string_view text) {
  std::string_view rest = text;
  for (std::size_t i = 0; i < kSampleLines; ++i) take_line(rest);
  return text.substr(0, text.size() - rest.size());
}

// Under a wrong delimiter quotes may not pair up, and the sample may end inside a quoted cell.
std::vector<Row> rows_before_fault(std::string_view sample, char delimiter, std::size_t first_line) {
  try {
    return split_rows(sample, delimiter, first_line);
  } catch (const base::TextError& error) {
    std::string_view rest = sample;
    for (std::size_t line = first_line; line < error.line; ++line) take_line(rest);
    return split_rows(sample.substr(0, sample.size() - rest.size()), delimiter, first_line);
  }
}

// "x", then "1,5" and "2,5", may be one column with decimal commas, or a title over two columns of integers.
bool is_one_column(std::string_view sample, std::size_t first_line, char delimiter, const CsvOptions& options) {
  std::vector<Row> lines = rows_before_fault(sample, kOneColumn, first_line);
  std::erase_if(lines, [](const Row& row) { return row.comment; });
  const auto first = std::ranges::find_if(lines, has_number);
  const auto is_value = [](const Row& row) { return has_number(row) || is_missing(row.cell(0)); };
  if (first == lines.end() || !std::all_of(first, lines.end(), is_value)) return false;
  if (options.decimal == ',' && delimiter == ',') return true;
  const auto is_split = [&](const Row& row) { return row.cell(0).find(delimiter) != std::string_view::npos; };
  if (first == lines.begin() || is_split(*(first - 1))) return false;
  const bool named = options.header == true ||
                     (options.columns.size() == 1 && std::holds_alternative<std::string>(options.columns.front()));
  if (named || !std::all_of(first, lines.end(), is_split)) return true;
  throw base::TextError(
      first->line, fmt::format("{} may be one number or two cells; give header = true for one column, or delimiter",
                               base::excerpt(first->cell(0))));
}

char detect_delimiter(std::string_view text, std::size_t first_line, const CsvOptions& options) {
  const std::string_view sample = leading_lines(text);
  char best = kOneColumn;
  std::optional<std::size_t> best_score;
  for (const char candidate : {'\t', ';', '|', ',', kWideGap, kBlanks}) {
    const std::vector<Row> rows = rows_before_fault(sample, candidate, first_line);
    const Survey survey(rows, options);
    if (survey.width() > 1 && survey.score() > best_score) {
      best = candidate;
      best_score = survey.score();
    }
  }
  const bool may_split_numbers = best == ',' || best == kBlanks;
  return may_split_numbers && is_one_column(sample, first_line, best, options) ? kOneColumn : best;
}

// Excel's own way to name the delimiter: a first line such as "sep=;".
std::optional<char> declared_delimiter(std::string_view text) {
  std::string line = base::ascii_lowercase(take_line(text));
  base::replace_all(line, "\"", "");
  return line.size() == 5 && line.starts_with("sep=") ? std::optional<char>(line.back()) : std::nullopt;
}

void check_widths(Layout& layout, std::size_t usual_width) {
  const bool one_column = layout.delimiter == kOneColumn;
  layout.width = layout.header ? layout.header->filled_width() : 0;
  for (const Row& row : layout.rows) {
    const bool fits = row.cells.size() == (layout.header ? layout.header->cells.size() : usual_width);
    if (fits) layout.width = std::max(layout.width, row.filled_width());
  }
  for (const Row& row : layout.rows) {
    if (one_column || (row.cells.size() >= layout.width && row.filled_width() <= layout.width)) continue;
    const std::size_t count = row.cells.size();
    const char* hint = "";
    if (count > layout.width && layout.delimiter == ',') hint = "; a cell that holds a comma needs quotes";
    if (&row == &layout.rows.front() && !layout.header) hint = "; give skip if it is a title";
    if (&row == &layout.rows.back() && count < layout.width) hint = "; give skip_footer if it is a footer";
    const std::string other = layout.header ? fmt::format("the header on line {}", layout.header->line) : "the table";
    throw base::TextError(
        row.line, fmt::format("the row that starts with {} has {} cell{}, but {} has {}{}", base::excerpt(row.cell(0)),
                              count, count == 1 ? "" : "s", other, layout.width, hint));
  }
}

// pandas names unnamed columns 0, 1, 2.
void reject_numbered_header(const Layout& layout) {
  if (layout.width < 2 || layout.rows.size() < 2) return;
  for (std::size_t column = 0; column < layout.width; ++column) {
    if (layout.rows[0].cell(column) != std::to_string(column)) return;
    if (layout.rows[1].cell(column).find_first_of(".,") == std::string_view::npos) return;
  }
  throw base::TextError(layout.rows[0].line, "0, 1, ... may be names or values; give header = true or header = false");
}

void reject_total(const Row& last) {
  for (const char* word : {"total", "totals", "sum", "grand total"}) {
    if (base::ascii_lowercase(last.cell(0)) != word) continue;
    throw base::TextError(last.line,
                          fmt::format("the last row, {}, looks like a sum; give skip_footer = 1 to leave it out",
                                      base::excerpt(last.cell(0))));
  }
}

}  // namespace

std::vector<std::size_t> columns_named(const Row& header, std::string_view name) {
  std::vector<std::size_t> exact;
  std::vector<std::size_t> loose;
  const std::string key = base::name_key(name);
  for (std::size_t column = 0; column < header.cells.size(); ++column) {
    if (header.cells[column] == name) exact.push_back(column);
    if (!key.empty() && base::name_key(header.cells[column]) == key) loose.push_back(column);
  }
  return exact.empty() ? loose : exact;
}

Layout find_layout(std::string_view text, const CsvOptions& options) {
  const std::optional<char> declared = declared_delimiter(text);
  const std::size_t skip = std::max<std::size_t>(options.skip, declared ? 1 : 0);
  for (std::size_t i = 0; i < skip && !text.empty(); ++i) take_line(text);

  Layout layout;
  const std::optional<char> given = options.delimiter ? options.delimiter : declared;
  layout.delimiter = given ? *given : detect_delimiter(text, skip + 1, options);
  std::vector<Row> rows = split_rows(text, layout.delimiter, skip + 1);
  const Survey survey(rows, options);
  const std::optional<std::size_t> header = survey.header();
  if (header) layout.header = rows[*header];
  for (std::size_t i = header ? *header + 1 : 0; i < rows.size(); ++i) {
    const bool title = !header && layout.rows.empty() && !rows[i].comment && survey.is_title(rows[i]);
    const bool header_again = header && rows[i].cells == layout.header->cells && !has_number(rows[i]);
    if (!rows[i].comment && !title && !header_again) layout.rows.push_back(std::move(rows[i]));
  }
  layout.rows.resize(layout.rows.size() - std::min(options.skip_footer, layout.rows.size()));
  if (layout.rows.empty()) throw base::TextError(0, header ? "it has a header but no rows" : "it has no rows");
  check_widths(layout, survey.width());
  if (!header && !options.header) reject_numbered_header(layout);
  if (options.skip_footer == 0) reject_total(layout.rows.back());
  return layout;
}

}  // namespace samebits::data
