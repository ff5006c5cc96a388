#include "src/isolation/layer.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "src/isolation/failure.h"
#include "src/isolation/paths.h"

namespace samebits::isolation {
namespace {

constexpr std::uint64_t kLargeCopyBytes = 64 << 20;

void make_folders(const std::string& location) {
  std::error_code error;
  std::filesystem::create_directories(location, error);
  if (error) throw Failure{error.value()};
}

struct stat status_of(const std::string& location) {
  struct stat status {};
  or_fail(lstat(location.c_str(), &status));
  return status;
}

// Takes out the origins of everything below `folder`.
std::map<std::string, std::string> take_below(std::map<std::string, std::string>& origins, const std::string& folder) {
  std::map<std::string, std::string> taken;
  const std::string prefix = joined(folder, "");
  for (auto origin = origins.lower_bound(prefix); origin != origins.end() && origin->first.starts_with(prefix);) {
    taken.insert(origins.extract(origin++));
  }
  return taken;
}

}  // namespace

Layer::Layer(Places places)
    : places_(std::move(places)),
      journal_(Journal::load(places_.journal())),
      view_(places_, journal_),
      marks_(places_.marks()) {}

std::string Layer::prepare_new(const Found& found, mode_t type) {
  const Entry& entry = found.entry;
  if (entry.exists()) throw Failure{EEXIST};
  note_direct_creation(entry);
  if (entry.direct) return entry.path;
  require_writable(found.folder);
  if (joins_cache(found, type)) return *journal_.cached.insert(entry.path).first;
  marks_.mark(found);
  return make_room(entry.path);
}

// Whether a new entry is created for real in a cache folder. A new file beside a changed one may belong to it, as a
// database's log does, and must then stay in the layer too.
bool Layer::joins_cache(const Found& found, mode_t type) const {
  const Entry& entry = found.entry;
  return places_.treatment(entry.path) == Treatment::cached && entry.real == entry.path &&
         (type == S_IFDIR || !found.folder.in_layer);
}

std::string Layer::prepare_write(const Entry& file, Contents contents) {
  note_direct_change(file);
  if (file.direct || file.type != S_IFREG) return view_.location(file);
  require_writable(file);
  return own_copy(file, contents);
}

std::string Layer::prepare_attributes(const Entry& file) {
  if (file.direct) return file.real;
  if (!file.is_folder()) return own_copy(file, Contents::keep);
  make_folders(view_.in_layer(file.path));
  return view_.in_layer(file.path);
}

std::string Layer::prepare_unnamed_file(const Entry& folder) {
  if (folder.direct || !folder.is_folder()) return view_.location(folder);
  require_writable(folder);
  return places_.files();
}

void Layer::remove(const Found& found, bool as_folder) {
  const Entry& entry = found.entry;
  if (entry.direct) {
    or_fail(unlinkat(AT_FDCWD, entry.real.c_str(), as_folder ? AT_REMOVEDIR : 0));
    note_direct_removal(entry);
    return;
  }
  require_removable(found, as_folder);
  marks_.mark(found);
  discard(entry);
}

void Layer::rename(const Found& from, const Found& to, unsigned flags) {
  if (!from.entry.exists()) throw Failure{ENOENT};
  if (from.entry.direct && to.entry.direct) {
    or_fail(renameat2(AT_FDCWD, from.entry.real.c_str(), AT_FDCWD, to.entry.real.c_str(), flags));
    note_direct_removal(from.entry);
    note_direct_change(to.entry);
    note_direct_creation(to.entry);
    return;
  }
  if ((flags & ~RENAME_NOREPLACE) != 0) throw Failure{EINVAL};  // as on a file system that cannot exchange two names
  if (to.entry.exists() && flags != 0) throw Failure{EEXIST};
  if (to.entry.exists() &&
      file_id(status_of(view_.location(from.entry))) == file_id(status_of(view_.location(to.entry)))) {
    return;
  }
  if (is_within(to.entry.path, from.entry.path)) throw Failure{EINVAL};
  if (is_within(from.entry.path, to.entry.path)) throw Failure{ENOTEMPTY};
  require_writable(from.folder);
  require_writable(to.folder);
  if (to.entry.exists()) require_removable(to, from.entry.is_folder());
  marks_.mark(from);
  marks_.mark(to);
  if (from.entry.is_folder() && !from.entry.direct && !from.entry.real.empty()) marks_.mark_everything();

  if (to.entry.direct) {
    move_across(from.entry, to.entry, to.entry.path);
  } else if (!from.entry.direct) {
    move_within_view(from.entry, to.entry);
  } else {
    move_across(from.entry, to.entry, to.entry.exists() ? make_room(to.entry.path) : prepare_new(to, from.entry.type));
  }
}

void Layer::link(const Entry& file, const Found& to) {
  const std::string destination = prepare_new(to, file.type);
  if (file.is_folder()) throw Failure{EPERM};
  if (!file.direct && !file.in_layer && destination != to.entry.path) {
    journal_.origins[to.entry.path] = file.real;  // a data set is often split by links, and must not be copied
    journal_.linked.insert(file_id(status_of(file.real)));
    return;
  }
  const std::string source = file.direct ? file.real : own_copy(file, Contents::keep);
  or_fail(
      linkat(AT_FDCWD, source.c_str(), AT_FDCWD, destination.c_str(), file.type == S_IFLNK ? 0 : AT_SYMLINK_FOLLOW));
}

void Layer::note_direct_creation(const Entry& entry) {
  if (entry.direct && (places_.is_output(entry.path) || is_within(entry.path, kSharedMemory))) {
    journal_.made_directly.insert(entry.path);
  }
}

void Layer::note_direct_change(const Entry& entry) {
  if (entry.direct && entry.type == S_IFREG && is_within(entry.path, kSharedMemory) &&
      !journal_.made_directly.contains(entry.path)) {
    journal_.unprotected.insert(entry.path);
  }
}

void Layer::note_direct_removal(const Entry& entry) {
  note_direct_change(entry);
  journal_.made_directly.erase(entry.path);
  journal_.cached.erase(entry.path);
}

// Fail early if the copy cannot fit, so that it does not fill the disk for other programs first.
void Layer::require_space(const Entry& file) {
  std::error_code error;
  const std::uintmax_t available = std::filesystem::space(places_.layer, error).available;
  if (error || static_cast<std::uintmax_t>(status_of(file.real).st_blocks) * S_BLKSIZE <= available) return;
  journal_.too_large.insert(file.path);
  throw Failure{ENOSPC};
}

void Layer::require_writable(const Entry& entry) const { or_fail(access(view_.location(entry).c_str(), W_OK)); }

void Layer::require_removable(const Found& found, bool as_folder) {
  const Entry& entry = found.entry;
  if (!entry.exists()) throw Failure{ENOENT};
  if (entry.is_folder() != as_folder) throw Failure{as_folder ? ENOTDIR : EISDIR};
  require_writable(found.folder);
  const auto is_content = [](const Listed& listed) { return listed.name != "." && listed.name != ".."; };
  if (as_folder && std::ranges::any_of(view_.list(entry), is_content)) throw Failure{ENOTEMPTY};
}

std::string Layer::make_room(const std::string& path) {
  std::string location = view_.in_layer(path);
  make_folders(folder_of(location));
  return location;
}

std::string Layer::own_copy(const Entry& file, Contents contents) {
  if (file.in_layer) return view_.in_layer(file.path);
  marks_.mark(file);
  std::string copy = make_room(file.path);
  if (folder_of(file.real) == places_.layer) {  // the shared copy, made for another of its names
    or_fail(::link(file.real.c_str(), copy.c_str()));
    return copy;
  }
  if (contents == Contents::keep) require_space(file);
  if (copy_file(file.real, copy, contents) >= kLargeCopyBytes) journal_.large_copies.insert(file.path);
  const struct stat status = status_of(file.real);
  if (file.type == S_IFREG && (status.st_nlink > 1 || journal_.linked.contains(file_id(status)))) {
    journal_.linked.insert(file_id(status));
    or_fail(::link(copy.c_str(), places_.shared_copy(file_id(status)).c_str()));
  }
  return copy;
}

void Layer::discard(const Entry& entry) {
  if (entry.in_layer) or_fail(std::remove(view_.in_layer(entry.path).c_str()));
  if (entry.is_folder()) {
    take_below(journal_.origins, entry.path);
    std::error_code ignored;
    std::filesystem::remove_all(view_.in_layer(joined(entry.path, "__pycache__")), ignored);
  }
  if (!entry.real.empty()) journal_.origins[entry.path].clear();
}

void Layer::move_within_view(const Entry& from, const Entry& to) {
  if (from.in_layer) {
    or_fail(std::rename(view_.in_layer(from.path).c_str(), make_room(to.path).c_str()));
  } else if (to.exists()) {
    discard(to);
  }
  take_below(journal_.origins, to.path);
  if (!from.real.empty() || (to.exists() && !to.real.empty())) journal_.origins[to.path] = from.real;
  if (!from.real.empty()) journal_.origins[from.path].clear();
  if (!from.is_folder()) return;
  view_.note_moved_folder(from.real, from.path, to.path);
  for (const auto& [path, real] : take_below(journal_.origins, from.path)) {
    journal_.origins[to.path + path.substr(from.path.size())] = real;
  }
}

// Moves between a direct path and the layer, so the bytes really move. Where a folder cannot be moved, EXDEV makes the
// program copy it instead.
void Layer::move_across(const Entry& from, const Entry& to, const std::string& destination) {
  if (from.is_folder() && !from.direct && (!from.real.empty() || view_.needs_merging(from))) throw Failure{EXDEV};
  const std::string source = from.direct ? from.real : own_copy(from, Contents::keep);
  if (std::rename(source.c_str(), destination.c_str()) != 0) {
    if (errno != EXDEV || from.is_folder()) throw Failure{errno};
    unlink(destination.c_str());
    copy_file(source, destination, Contents::keep);
    or_fail(unlink(source.c_str()));
  }
  note_direct_removal(from);
  note_direct_change(to);
  note_direct_creation(to);
  if (!from.direct && !from.real.empty()) journal_.origins[from.path].clear();
  if (!to.direct && to.exists() && to.is_folder()) {
    take_below(journal_.origins, to.path);
    journal_.origins[to.path].clear();
  }
}

}  // namespace samebits::isolation
