// The file system as a run sees it: the real files, overlaid with the run's layer.
//
// The layer is a folder that mirrors the real tree and holds whatever the run made or changed. A file in the layer
// hides the real one, and a folder that is in both shows the entries of both. Removing or renaming a real file moves no
// bytes: the journal's `origins` records which real file, if any, now shows at a path.
#pragma once

#include <sys/stat.h>

#include <unordered_set>

#include "src/isolation/journal.h"
#include "src/isolation/places.h"

namespace samebits::isolation {

// One path in the view, which need not exist.
struct Entry {
  std::string path;  // as the program knows it
  std::string real;  // the real file or folder that belongs there, or empty; the layer may hide it
  mode_t type = 0;   // S_IFREG, S_IFDIR and so on; 0 if there is nothing
  bool in_layer = false;
  bool direct = false;  // changes reach the real file

  bool exists() const { return type != 0; }
  bool is_folder() const { return type == S_IFDIR; }
};

struct Found {
  Entry entry;
  Entry folder;           // the folder that holds it
  bool diverted = false;  // the program's own path would not lead the kernel to this entry
};

struct Listed {
  std::string name;
  ino_t inode = 0;
  unsigned char type = 0;  // DT_REG, DT_DIR and so on
};

enum class LastLink : std::uint8_t { follow, keep };

// Identifies a file: all its hard links have the same id.
inline std::string file_id(const struct stat& status) {
  return std::to_string(status.st_dev) + "-" + std::to_string(status.st_ino);
}

// Its functions throw Failure.
class View {
 public:
  View(const Places& places, const Journal& journal);

  // Resolves an absolute path as the kernel would. /proc/self refers to `thread`.
  Found find(std::string_view path, LastLink last_link, pid_t thread);

  // Where an entry's bytes are. For a folder that is both real and in the layer, that is the real one.
  std::string location(const Entry& entry) const;

  // Where the layer keeps `path`, or would keep it.
  std::string in_layer(std::string_view path) const;

  bool is_in_layer(std::string_view location) const { return without_layer(location) != location; }

  // Translates a location that the kernel reports, such as a working folder or an open file, to the path that the
  // program knows.
  std::string known_as(const std::string& location) const;

  // Whether the kernel's listing of the folder's location would be wrong.
  bool needs_merging(const Entry& folder) const;
  std::vector<Listed> list(const Entry& folder);

  // Records a folder's rename for `known_as`, since it may be open or be a process's working folder. `real` is empty if
  // the run created the folder.
  void note_moved_folder(const std::string& real, const std::string& from, const std::string& to);

 private:
  Entry child(const Entry& folder, std::string_view name);
  std::string shared_copy_or(const std::string& real) const;
  mode_t real_type(const Entry& entry);
  std::string without_layer(std::string_view location) const;

  const Places& places_;
  const Journal& journal_;
  std::string files_;
  std::string bytecode_;
  std::map<std::string, std::string> moved_folders_;  // from the real path to the program's
  std::unordered_set<std::string> real_folders_;      // saves most of a walk's system calls
};

}  // namespace samebits::isolation
