#include "src/cli/spelling.h"

#include <algorithm>
#include <cctype>

namespace samebits::cli {
namespace {

// Insertions, deletions, replacements and swaps of neighbours.
std::size_t slips(const std::string& a, const std::string& b) {
  std::vector<std::vector<std::size_t>> cost(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] =
          std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

std::optional<std::string> closest(std::string given, const std::vector<std::string>& names) {
  for (char& c : given) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const std::size_t letters = std::count_if(given.begin(), given.end(), [](char c) { return c != '-'; });
  if (letters == 0) return std::nullopt;

  std::optional<std::string> best;
  std::size_t fewest = std::max<std::size_t>(1, letters / 3) + 1;
  for (const std::string& name : names) {
    const std::size_t count = slips(given, name);
    if (count >= fewest) continue;
    fewest = count;
    best = name;
  }
  const auto abbreviates = [&](const std::string& name) { return name.starts_with(given); };
  if (best || std::count_if(names.begin(), names.end(), abbreviates) != 1) return best;
  return *std::find_if(names.begin(), names.end(), abbreviates);
}

}  // namespace samebits::cli
