#include "src/gate/version1.h"

#include <algorithm>

namespace samebits::gate {
namespace {

// The first release named Slurm's only task "rank0", and the second of Lightning's two processes "python".
Results named_as_in(const Digests& locked, Results results) {
  std::vector<std::pair<std::string, std::string>> renamed;
  for (const auto& [name, series] : results.series) {
    if (locked.series.contains(name) || (!series.process.empty() && series.process != "rank1")) continue;
    std::string earlier =
        series.process.empty() ? name + " of rank0" : name.substr(0, name.size() - series.process.size()) + "python";
    if (locked.series.contains(earlier) && !results.series.contains(earlier)) renamed.emplace_back(name, earlier);
  }
  for (const auto& [name, earlier] : renamed) {
    auto entry = results.series.extract(name);
    entry.key() = earlier;
    results.series.insert(std::move(entry));
  }
  return results;
}

}  // namespace

bool needs_migration(const Digests& locked, const Results& results) {
  return results.header.revision > 0 && std::ranges::any_of(locked.series, [&](const auto& entry) {
           return entry.first.starts_with("output ") && !results.series.contains(entry.first);
         });
}

Results as_in_version1(const Digests& locked, Results results, const runner::ExtraRun& run_again) {
  results = named_as_in(locked, std::move(results));
  if (run_again && needs_migration(locked, results)) {
    if (const auto traces = run_again("for the earlier lock", {{"SAMEBITS_VERSION1_LOCK", "1"}})) {
      results.series.merge(named_as_in(locked, read_results(*traces)).series);
    }
  }
  std::erase_if(results.series, [&](const auto& entry) { return !locked.series.contains(entry.first); });
  return results;
}

}  // namespace samebits::gate
