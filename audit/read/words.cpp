#include "audit/read/words.h"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace samebits::audit {
namespace {

constexpr std::size_t kBeginning = 6;
constexpr std::size_t kShortestAddress = 8;
constexpr std::string_view kSeparators = " \t,;:=()[]{}<>|'\"";

bool is_digit(char c) { return std::isdigit(static_cast<unsigned char>(c)) != 0; }

// Whether `text` begins with `form`, in which 0 stands for any digit.
bool has_form(std::string_view text, std::string_view form) {
  return text.size() >= form.size() && std::equal(form.begin(), form.end(), text.begin(), [](char wanted, char c) {
           return wanted == '0' ? is_digit(c) : c == wanted;
         });
}

bool contains_form(std::string_view word, std::string_view form) {
  for (; !word.empty(); word.remove_prefix(1)) {
    if (has_form(word, form)) return true;
  }
  return false;
}

}  // namespace

void OneRunNames::add(const std::string& name) {
  if (name.starts_with('/')) {
    folders_.push_back(name);
  } else if (std::all_of(name.begin(), name.end(), is_digit) && name.size() <= kShortestAddress) {
    numbers_.insert(name);
  } else if (name.size() >= kBeginning) {
    beginnings_.insert(name.substr(0, kBeginning));
  }
}

bool OneRunNames::cover(std::string_view word) const {
  if (word.starts_with("0x") && word.size() > kShortestAddress) return true;
  if (contains_form(word, "0:00:00") || contains_form(word, "0000-00-00")) return true;
  if (std::ranges::any_of(folders_, [&](const std::string& folder) { return word.starts_with(folder); })) return true;
  if (is_fraction(word)) return false;
  for (std::size_t at = 0; at < word.size();) {
    const std::size_t end = std::find_if_not(word.begin() + at, word.end(), is_digit) - word.begin();
    if (end > at && numbers_.contains(std::string(word.substr(at, end - at)))) return true;
    at = end + 1;
  }
  for (std::size_t at = 0; !beginnings_.empty() && at + kBeginning <= word.size(); ++at) {
    if (beginnings_.contains(std::string(word.substr(at, kBeginning)))) return true;
  }
  return false;
}

std::vector<std::string_view> words_of(std::string_view line) {
  std::vector<std::string_view> words;
  for (std::size_t begin = 0; (begin = line.find_first_not_of(kSeparators, begin)) != std::string_view::npos;) {
    std::size_t end = std::min(line.find_first_of(kSeparators, begin), line.size());
    // A time of day is one word, with the milliseconds that `logging` puts behind a comma.
    if (has_form(line.substr(end - 1), "0:00:00")) {
      const std::size_t length = has_form(line.substr(end), ":00:00,0") ? 7 : 6;
      end = std::min(line.find_first_of(kSeparators, end + length), line.size());
    }
    words.push_back(line.substr(begin, end - begin));
    begin = end;
  }
  return words;
}

bool is_number(std::string_view word) {
  if (word.ends_with('%')) word.remove_suffix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  return !word.empty() && error != std::errc::invalid_argument && end == word.data() + word.size();
}

bool is_fraction(std::string_view word) { return word.find('.') != std::string_view::npos && is_number(word); }

}  // namespace samebits::audit
