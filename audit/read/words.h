// Splits a printed line into words and numbers, each of which is a result of its own.
#pragma once

#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

namespace samebits::audit {

// The names that change with every run, such as temporary names, UUIDs and process ids.
class OneRunNames {
 public:
  void add(const std::string& name);
  // Whether the word contains such a name. Also true of a memory address, a date and a time of day.
  bool cover(std::string_view word) const;

 private:
  std::unordered_set<std::string> numbers_;
  std::unordered_set<std::string> beginnings_;  // prefixes, since programs often shorten a name
  std::vector<std::string> folders_;
};

std::vector<std::string_view> words_of(std::string_view line);

bool is_number(std::string_view word);
bool is_fraction(std::string_view word);

}  // namespace samebits::audit
