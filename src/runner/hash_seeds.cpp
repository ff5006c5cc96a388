#include "src/runner/hash_seeds.h"

#include <algorithm>
#include <bit>
#include <charconv>

#include "src/runner/process.h"

namespace samebits::runner {
namespace {

constexpr std::uint32_t kCandidateSeeds = 16;
constexpr std::size_t kMostHashSeeds = 4;
constexpr std::size_t kMostSets = 63;
constexpr double kInterpreterSeconds = 30;
// Prints a bit mask of the sets whose order has changed, whether their items are added forwards or backwards.
constexpr const char* kMovedSets = R"(import sys
groups = [group.split("\x1f") for group in sys.argv[1:]]
print(sum(1 << n for n, g in enumerate(groups) if g not in (list(set(g)), list(set(g[::-1])))))
)";

// The hash of a string differs between Python's releases, so the program's own interpreter is asked.
std::uint64_t moved_sets(std::uint32_t seed, std::span<const trace::SmallSet> sets) {
  Command command{.arguments = {sets.front().interpreter, "-S", "-c", kMovedSets},
                  .environment = {{"PYTHONHASHSEED", std::to_string(seed)}},
                  .timeout = kInterpreterSeconds};
  for (const trace::SmallSet& set : sets) {
    std::string& group = command.arguments.emplace_back();
    for (const std::string& item : set.items) group += (&item == set.items.data() ? "" : "\x1f") + item;
  }
  const Exit exit = run_command(command);
  std::uint64_t moved = 0;
  std::from_chars(exit.last_output.data(), exit.last_output.data() + exit.last_output.size(), moved);
  return moved;
}

}  // namespace

std::vector<std::uint32_t> other_hash_seeds(std::uint32_t baseline, std::span<const trace::SmallSet> sets) {
  sets = sets.first(std::min(sets.size(), kMostSets));
  std::uint64_t unmoved = (std::uint64_t{1} << sets.size()) - 1;
  std::vector<std::uint64_t> moved;
  while (unmoved != 0 && moved.size() < kCandidateSeeds && (moved.empty() || moved.back() != unmoved)) {
    moved.push_back(moved_sets(baseline + 1 + moved.size(), sets));
  }
  std::vector<std::uint32_t> seeds;
  while (unmoved != 0 && seeds.size() < kMostHashSeeds) {
    const auto best =
        std::ranges::max_element(moved, {}, [&](std::uint64_t bits) { return std::popcount(bits & unmoved); });
    if ((*best & unmoved) == 0) break;
    unmoved &= ~*best;
    seeds.push_back(baseline + 1 + (best - moved.begin()));
  }
  if (seeds.empty()) seeds.push_back(baseline + 1);
  return seeds;
}

}  // namespace samebits::runner
