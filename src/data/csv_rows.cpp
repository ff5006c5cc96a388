#include "src/data/csv_rows.h"

#include <csv.h>

#include <algorithm>

#include "base/text.h"

namespace samebits::data {
namespace {

constexpr unsigned char kLenient = CSV_EMPTY_IS_NULL | CSV_REPALL_NL;
constexpr unsigned char kStrict = kLenient | CSV_STRICT | CSV_STRICT_FINI;

// Excel's error values start with '#' too.
bool is_comment(std::string_view line) {
  const std::string_view word = line.substr(0, line.find_first_of(",;|\t "));
  const bool excel_error = word == "#N/A" || word == "#NAME?" || (word.ends_with('!') && word.size() > 2);
  return line.starts_with('#') && !excel_error;
}

class Splitter {
 public:
  explicit Splitter(char delimiter) : delimiter_(delimiter) {
    csv_init(&parser_, kLenient);
    csv_set_delim(&parser_, delimiter);
  }
  Splitter(const Splitter&) = delete;
  Splitter& operator=(const Splitter&) = delete;
  ~Splitter() { csv_free(&parser_); }

  // Line by line, since libcsv counts none.
  void add_line(std::string_view text, std::size_t number) {
    // A stray quote is harmless within a line. Across lines it would swallow rows.
    csv_set_opts(&parser_, within_row_ ? kStrict : kLenient);
    if (!within_row_) row_ = {number, {}, is_comment(base::trimmed(text))};
    std::string line(text);
    if (!within_row_ && row_.comment) {
      line.erase(0, line.find('#') + 1);
      base::replace_all(line, "\"", "");
    }
    if (delimiter_ == kWideGap) base::replace_all(line, "  ", "\t");
    if (merges_runs()) std::ranges::replace(line, '\t', delimiter_);
    line += '\n';
    within_row_ = true;
    if (csv_parse(&parser_, line.data(), line.size(), end_cell, end_row, this) != line.size()) throw unclosed_quote();
  }

  std::vector<Row> finish() {
    if (within_row_) throw unclosed_quote();
    return std::move(rows_);
  }

 private:
  bool merges_runs() const { return delimiter_ == kBlanks || delimiter_ == kWideGap; }
  base::TextError unclosed_quote() const { return {row_.line, "a quote that opens here is not closed"}; }

  static void end_cell(void* text, std::size_t size, void* context) {
    auto& self = *static_cast<Splitter*>(context);
    if (text != nullptr) {
      self.row_.cells.emplace_back(base::trimmed({static_cast<const char*>(text), size}));
    } else if (!self.merges_runs()) {
      self.row_.cells.emplace_back();
    }
  }

  static void end_row(int /*terminator*/, void* context) {
    auto& self = *static_cast<Splitter*>(context);
    if (self.row_.filled_width() > 0) self.rows_.push_back(std::move(self.row_));
    self.within_row_ = false;
  }

  csv_parser parser_{};
  char delimiter_;
  bool within_row_ = false;
  Row row_;
  std::vector<Row> rows_;
};

}  // namespace

std::size_t Row::filled_width() const {
  std::size_t width = cells.size();
  while (width > 0 && cells[width - 1].empty()) --width;
  return width;
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

std::vector<Row> split_rows(std::string_view text, char delimiter, std::size_t first_line) {
  Splitter splitter(delimiter);
  for (std::size_t line = first_line; !text.empty(); ++line) splitter.add_line(take_line(text), line);
  return splitter.finish();
}

}  // namespace samebits::data
