// The state of a layer other than its files. The tracer saves it when a run ends, for the report and for a later run
// that continues in the same layer.
#pragma once

#include <map>
#include <set>
#include <string>

namespace samebits::isolation {

struct Journal {
  // For a path that was renamed or linked, the real file or folder that now appears there. Empty if the path was
  // removed.
  std::map<std::string, std::string> origins;
  std::set<std::string> sought;         // looked for while they did not exist
  std::set<std::string> read_back;      // the layer's files that were opened for reading
  std::set<std::string> cached;         // really made, in a cache folder
  std::set<std::string> linked;         // by file_id, the real files that are known to have several names
  std::set<std::string> large_copies;   // real files that were costly to copy into the layer
  std::set<std::string> made_directly;  // in the run's output folders and in shared memory
  std::set<std::string> unprotected;    // files in shared memory that were there before, and were really changed
  std::set<std::string> too_large;      // real files for whose copy the layer had no room

  // Gives an empty journal if there is no such file.
  static Journal load(const std::string& file);
  void save(const std::string& file) const;
};

}  // namespace samebits::isolation
