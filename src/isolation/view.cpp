#include "src/isolation/view.h"

#include <dirent.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "src/isolation/copy.h"
#include "src/isolation/failure.h"
#include "src/isolation/paths.h"

namespace samebits::isolation {
namespace {

constexpr int kMostLinks = 40;  // as in the kernel

mode_t type_at(const std::string& location) {
  struct stat status {};
  if (lstat(location.c_str(), &status) == 0) return status.st_mode & S_IFMT;
  if (errno != ENOENT && errno != ENOTDIR) throw Failure{errno};
  return 0;
}

std::vector<Listed> read_folder(const std::string& location) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(location.c_str()), closedir);
  if (!folder) throw Failure{errno};
  std::vector<Listed> entries;
  while (const dirent* entry = readdir(folder.get())) entries.push_back({entry->d_name, entry->d_ino, entry->d_type});
  return entries;
}

// Takes the first name off `path`, and leaves the slash after it.
std::string take_name(std::string& path) {
  const std::size_t start = std::min(path.find_first_not_of('/'), path.size());
  const std::size_t end = std::min(path.find('/', start), path.size());
  std::string name = path.substr(start, end - start);
  path.erase(0, end);
  return name;
}

// The links in /proc also lead to pipes, sockets and deleted files, which only the kernel can follow.
bool has_no_path(const std::string& link, const std::string& target) {
  return is_within(link, "/proc") && (target.ends_with(" (deleted)") || (target[0] != '/' && target.ends_with(']')) ||
                                      target.starts_with("anon_inode:"));
}

}  // namespace

View::View(const Places& places, const Journal& journal)
    : places_(places), journal_(journal), files_(places.files()), bytecode_(places.bytecode()) {
  for (const auto& [path, real] : journal.origins) {
    if (!real.empty() && type_at(real) == S_IFDIR) moved_folders_[real] = path;
  }
}

Found View::find(std::string_view path, LastLink last_link, pid_t thread) {
  std::string rest = without_layer(path);
  bool diverted = rest.size() != path.size();
  std::vector<Entry> walked{{.path = "/", .real = "/", .type = S_IFDIR, .in_layer = true}};
  for (int links = 0;;) {
    std::string name = take_name(rest);
    if (name.empty()) break;
    if (!walked.back().is_folder()) throw Failure{walked.back().exists() ? ENOTDIR : ENOENT};
    if (name == ".." && walked.size() > 1) walked.pop_back();
    if (name == "." || name == "..") continue;
    if (walked.back().path == "/proc" && (name == "self" || name == "thread-self")) name = std::to_string(thread);

    Entry entry = child(walked.back(), name);
    diverted = diverted || (entry.exists() ? location(entry) != entry.path : entry.real != entry.path);
    if (entry.type == S_IFLNK && (last_link == LastLink::follow || !rest.empty())) {
      if (++links > kMostLinks) throw Failure{ELOOP};
      const std::string target = link_target(location(entry));
      if (has_no_path(entry.path, target)) {
        return {{entry.path + rest, entry.path + rest, S_IFREG, false, true}, walked.back(), diverted};
      }
      const std::string known = is_within(entry.path, "/proc") ? known_as(target) : without_layer(target);
      diverted = diverted || known != target;
      if (known.starts_with('/')) walked.resize(1);
      rest.insert(0, known);
      continue;
    }
    if (!rest.empty() && entry.exists() && !entry.is_folder()) throw Failure{ENOTDIR};
    walked.push_back(std::move(entry));
  }
  return {walked.back(), walked[walked.size() > 1 ? walked.size() - 2 : 0], diverted};
}

Entry View::child(const Entry& folder, std::string_view name) {
  Entry entry{.path = joined(folder.path, name)};
  const Treatment treatment = places_.treatment(entry.path);
  entry.direct = treatment == Treatment::direct ||
                 (treatment == Treatment::cached && (folder.direct || journal_.cached.contains(entry.path)));
  if (const auto origin = journal_.origins.find(entry.path); origin != journal_.origins.end()) {
    entry.real = origin->second;
  } else if (!folder.real.empty()) {
    entry.real = joined(folder.real, name);
  }
  if (!entry.direct && (folder.in_layer || folder.direct || name == "__pycache__")) {
    entry.type = type_at(in_layer(entry.path));
  }
  entry.in_layer = entry.exists();
  const mode_t real = real_type(entry);
  if (!entry.in_layer) {
    entry.type = real;
    if (real == S_IFREG && !entry.direct) entry.real = shared_copy_or(entry.real);
  } else if (real == 0 || (entry.is_folder() && real != S_IFDIR)) {
    entry.real.clear();
  }
  return entry;
}

// If the run changed this file through another hard link, returns the shared copy.
std::string View::shared_copy_or(const std::string& real) const {
  struct stat status {};
  if (journal_.linked.empty() || lstat(real.c_str(), &status) != 0) return real;
  const std::string copy = places_.shared_copy(file_id(status));
  return type_at(copy) == S_IFREG ? copy : real;
}

mode_t View::real_type(const Entry& entry) {
  if (entry.real.empty()) return 0;
  if (real_folders_.contains(entry.real)) return S_IFDIR;
  const mode_t type = type_at(entry.real);
  if (type == S_IFDIR && !entry.direct) real_folders_.insert(entry.real);
  return type;
}

std::string View::location(const Entry& entry) const {
  return entry.in_layer && (!entry.is_folder() || entry.real.empty()) ? in_layer(entry.path) : entry.real;
}

std::string View::in_layer(std::string_view path) const {
  return std::string(is_bytecode(path) ? bytecode_ : files_).append(path);
}

std::string View::without_layer(std::string_view location) const {
  for (const std::string* tree : {&files_, &bytecode_}) {
    if (is_within(location, *tree)) return location == *tree ? "/" : std::string(location.substr(tree->size()));
  }
  return std::string(location);
}

std::string View::known_as(const std::string& location) const {
  std::string path = without_layer(location);
  if (path != location) return path;
  // A folder sorts before those inside it, so the innermost match is the last.
  for (const auto& [real, moved_to] : moved_folders_) {
    if (is_within(location, real)) path = moved_to + location.substr(real.size());
  }
  return path;
}

void View::note_moved_folder(const std::string& real, const std::string& from, const std::string& to) {
  for (auto& [inner, path] : moved_folders_) {
    if (is_within(path, from)) path.replace(0, from.size(), to);
  }
  if (!real.empty()) moved_folders_[real] = to;
}

bool View::needs_merging(const Entry& folder) const {
  if (folder.direct) return false;
  if ((folder.in_layer && !folder.real.empty()) || folder.real == folder_of(places_.workspace)) return true;
  const std::string prefix = joined(folder.path, "");
  const auto below = journal_.origins.lower_bound(prefix);
  return below != journal_.origins.end() && below->first.starts_with(prefix);
}

std::vector<Listed> View::list(const Entry& folder) {
  const std::string prefix = joined(folder.path, "");
  std::vector<Listed> own;
  if (folder.in_layer) own = read_folder(in_layer(folder.path));
  std::unordered_set<std::string> names;
  for (const Listed& entry : own) names.insert(entry.name);
  for (auto origin = journal_.origins.lower_bound(prefix);
       origin != journal_.origins.end() && origin->first.starts_with(prefix); ++origin) {
    struct stat status {};
    if (folder_of(origin->first) == folder.path && lstat(origin->second.c_str(), &status) == 0 &&
        names.insert(name_of(origin->first)).second) {
      own.push_back({name_of(origin->first), status.st_ino, static_cast<unsigned char>(IFTODT(status.st_mode))});
    }
  }

  // The real entries keep their order, and the run's own follow.
  std::vector<Listed> entries;
  if (!folder.real.empty()) entries = read_folder(folder.real);
  std::erase_if(entries, [&](const Listed& entry) {
    return journal_.origins.contains(prefix + entry.name) || joined(folder.real, entry.name) == places_.workspace;
  });
  for (const Listed& entry : entries) names.erase(entry.name);
  for (Listed& entry : own) {
    if (names.contains(entry.name)) entries.push_back(std::move(entry));
  }
  return entries;
}

}  // namespace samebits::isolation
