#include "src/data/csv_number.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/text.h"

namespace samebits::data {
namespace {

constexpr std::string_view kDigits = "0123456789";

// Takes the separators out of a leading 1,234,567. Any that break that pattern stay, and fail the caller's parse.
void ungroup(std::string& text, char decimal) {
  std::size_t at = text.find_first_not_of(kDigits);
  if (at == 0 || at > 3 || text.front() == '0') return;
  const char separator = text[at];
  if (separator == decimal || std::string_view(",. '").find(separator) == std::string_view::npos) return;
  const bool has_exponent = text.find('e') != std::string::npos;
  while (!has_exponent && at < text.size() && text[at] == separator &&
         std::min(text.find_first_not_of(kDigits, at + 1), text.size()) == at + 4) {
    text.erase(at, 1);
    at += 3;
  }
}

}  // namespace

bool is_missing(std::string_view cell) {
  static constexpr std::array<std::string_view, 12> kWords{"",     "?",    "na",   "n/a",  "nan", "-nan",
                                                           "null", "none", "#n/a", "<na>", "-",   "."};
  return cell.size() <= 4 && std::ranges::find(kWords, base::ascii_lowercase(cell)) != kWords.end();
}

std::optional<std::string> plain_number(std::string_view cell, char decimal) {
  std::string text = base::ascii_lowercase(cell);
  if (text == "true" || text == "false") return text == "true" ? "1" : "0";
  base::replace_all(text, "\u2212", "-");
  base::replace_all(text, "\u2019", "'");
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.erase(0, 1);
  if (text.empty() || text.starts_with('-') || text.starts_with("nan") || text.ends_with(',')) return std::nullopt;
  ungroup(text, decimal);
  if (decimal == ',') {
    if (text.find('.') != std::string::npos) return std::nullopt;
    std::ranges::replace(text, ',', '.');
  }
  double value = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, value).ptr != end) return std::nullopt;
  return negative ? '-' + text : text;
}

bool is_number(std::string_view cell) { return plain_number(cell, '.') || plain_number(cell, ','); }

}  // namespace samebits::data
