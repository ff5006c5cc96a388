#include "src/isolation/changes.h"

#include <sys/stat.h>

#include <algorithm>

#include "src/isolation/journal.h"
#include "src/isolation/paths.h"

namespace samebits::isolation {
namespace {

namespace fs = std::filesystem;

bool really_exists(const std::string& path) {
  std::error_code error;
  return fs::exists(fs::symlink_status(path, error));
}

// A copy keeps the original's time until it is written to.
bool is_untouched_copy(const std::string& copy, const std::string& original) {
  struct stat first {};
  struct stat second {};
  return stat(copy.c_str(), &first) == 0 && stat(original.c_str(), &second) == 0 && first.st_size == second.st_size &&
         first.st_mtim.tv_sec == second.st_mtim.tv_sec && first.st_mtim.tv_nsec == second.st_mtim.tv_nsec;
}

std::set<std::string> written_paths(const std::string& files) {
  std::set<std::string> paths;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(files, fs::directory_options::skip_permission_denied, error), end;
       entry != end; entry.increment(error)) {
    std::string path = entry->path().string().substr(files.size());
    if (fs::is_regular_file(entry->symlink_status(error)) && !is_untouched_copy(entry->path(), path)) {
      paths.insert(std::move(path));
    }
  }
  return paths;
}

// True if the program looked for the file before creating it, or looked for its missing folder and later read the file.
bool was_missed(const Journal& journal, const std::string& file) {
  if (really_exists(file)) return false;
  if (journal.sought.contains(file)) return true;
  if (!journal.read_back.contains(file)) return false;
  for (std::string folder = folder_of(file); !really_exists(folder); folder = folder_of(folder)) {
    if (journal.sought.contains(folder)) return true;
  }
  return false;
}

}  // namespace

Changes changes_of(const Places& places) {
  const Journal journal = Journal::load(places.journal());
  const auto is_inside = [&](const std::string& path) { return is_within(path, places.working_folder); };
  const auto known_name = [&](const std::string& path) {
    return is_inside(path) ? fs::path(path).lexically_relative(places.working_folder).string() : path;
  };
  const bool holds_temporary = is_inside(places.temporary_folder) && places.temporary_folder != places.working_folder;

  Changes changes;
  std::set<std::string> outside;
  for (const std::string& path : written_paths(places.files())) {
    if (!is_inside(path) || (holds_temporary && is_within(path, places.temporary_folder))) {
      outside.insert(path);
    } else {
      changes.written.push_back({known_name(path), places.files() + path});
    }
    if (was_missed(journal, path)) changes.made_again.push_back(known_name(path));
  }
  for (const auto& [path, origin] : journal.origins) {
    if (!is_inside(path) && !is_bytecode(path)) outside.insert(path);
  }
  changes.outside.assign(outside.begin(), outside.end());
  std::ranges::copy_if(journal.cached, std::back_inserter(changes.cached), really_exists);
  std::ranges::transform(journal.large_copies, std::back_inserter(changes.large_copies), known_name);
  std::ranges::transform(journal.too_large, std::back_inserter(changes.too_large), known_name);
  std::set<std::string> shared_memory;
  for (const std::set<std::string>* paths : {&journal.made_directly, &journal.unprotected}) {
    for (const std::string& path : *paths) {
      if (!is_within(path, places.workspace) && !places.is_output(path)) shared_memory.insert(path);
    }
  }
  changes.shared_memory.assign(shared_memory.begin(), shared_memory.end());
  std::ranges::copy_if(journal.made_directly, std::back_inserter(changes.outputs),
                       [&](const std::string& path) { return places.is_output(path); });
  return changes;
}

}  // namespace samebits::isolation
