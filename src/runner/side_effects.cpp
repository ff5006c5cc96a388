#include "src/runner/side_effects.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "audit/findings/wording.h"
#include "base/counted.h"

namespace samebits::runner {
namespace {

constexpr std::size_t kMostNamedInFolder = 3;
constexpr std::size_t kMostNamed = 12;

// "a.csv, b.csv and 500 files in data/images"
std::string named_files(const std::vector<std::string>& files) {
  std::map<std::filesystem::path, std::vector<std::string>> by_folder;
  for (const std::string& file : files) by_folder[std::filesystem::path(file).parent_path()].push_back(file);
  std::vector<std::string> names;
  std::size_t left = files.size();
  for (const auto& [folder, inside] : by_folder) {
    if (names.size() >= kMostNamed) break;
    const std::size_t named = inside.size() > kMostNamedInFolder + 1 ? kMostNamedInFolder : inside.size();
    names.insert(names.end(), inside.begin(), inside.begin() + named);
    if (named < inside.size()) {
      names.push_back(fmt::format("{} more in {}", inside.size() - named, folder.empty() ? "." : folder.string()));
    }
    left -= inside.size();
  }
  if (left > 0) names.push_back(fmt::format("{} more elsewhere", left));
  return audit::listed(names);
}

std::size_t count_untraced(const isolation::Changes& changes, const std::vector<std::filesystem::path>& traces) {
  if (traces.empty()) return 0;
  const std::filesystem::path folder = std::filesystem::weakly_canonical(traces.front().parent_path());
  const std::size_t traced = std::ranges::count_if(
      changes.outputs, [&](const std::filesystem::path& output) { return output.parent_path() == folder; });
  return traces.size() - std::min(traced, traces.size());
}

}  // namespace

std::vector<audit::NotChecked> remarks_on(const isolation::Changes& changes,
                                          const std::vector<std::filesystem::path>& traces) {
  std::vector<audit::NotChecked> remarks;
  const auto remark = [&](const char* what, const std::vector<std::string>& files, std::string_view why) {
    if (!files.empty()) remarks.push_back({what, fmt::format("{}: {}", named_files(files), why)});
  };
  remark("files outside the working folder", changes.outside,
         "the program changed only its own copies, which were dropped and not compared");
  remark("new files in cache folders", changes.cached, "these were really written, and later runs find them");
  remark("files that every run makes again", changes.made_again,
         "if one is a download or a cache, `samebits run` or a plain run before the audit keeps it");
  remark("large files that every run copies", changes.large_copies,
         "the program opens them for writing or changes their attributes; open them read-only to spare the copy");
  remark("files too large to copy", changes.too_large,
         "the program was refused them for writing; open them read-only, or set TMPDIR to a folder with room");
  remark("files in shared memory", changes.shared_memory,
         "these were not protected, since other programs may share them");
  if (const std::size_t untraced = count_untraced(changes, traces); untraced > 0) {
    remarks.push_back({"writes that were not held back",
                       fmt::format("{} of the run came from a service such as Slurm, and could change the real files",
                                   base::counted(untraced, "Python program"))});
  }
  return remarks;
}

}  // namespace samebits::runner
