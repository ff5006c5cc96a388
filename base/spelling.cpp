#include "base/spelling.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"

namespace samebits::base {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  if (a.size() < b.size()) std::swap(a, b);  // memory then grows only with the shorter text
  // The last three rows of the usual table: row i has the distances from the first i bytes of `a`.
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<std::size_t> above = row;
  std::vector<std::size_t> two_above = row;
  for (std::size_t i = 1; i <= a.size(); ++i) {
    two_above.swap(above);
    above.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        row[j] = std::min(row[j], two_above[j - 2] + 1);
    }
  }
  return row.back();
}

std::optional<std::string> closest(std::string given, const std::vector<std::string>& names) {
  given = ascii_lowercase(given);
  const std::size_t letters = std::count_if(given.begin(), given.end(), [](char c) { return c != '-'; });
  if (letters == 0) return std::nullopt;

  std::optional<std::string> best;
  std::size_t fewest = std::max<std::size_t>(1, letters / 3) + 1;
  for (const std::string& name : names) {
    const std::size_t count = edit_distance(given, name);
    if (count >= fewest) continue;
    fewest = count;
    best = name;
  }
  const auto abbreviates = [&](const std::string& name) { return name.starts_with(given); };
  if (best || std::count_if(names.begin(), names.end(), abbreviates) != 1) return best;
  return *std::find_if(names.begin(), names.end(), abbreviates);
}

}  // namespace samebits::base
