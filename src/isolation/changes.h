// What a finished run left in its layer and elsewhere.
#pragma once

#include "src/isolation/places.h"

namespace samebits::isolation {

struct WrittenFile {
  std::filesystem::path name;   // as the user knows it: relative to the working folder, if it lies there
  std::filesystem::path bytes;  // in the layer
};

// Each list is sorted, and names its files as WrittenFile does. None holds Python's bytecode.
struct Changes {
  std::vector<WrittenFile> written;        // the regular files that were made or changed in the working folder
  std::vector<std::string> outside;        // made, changed or removed elsewhere, in the layer only
  std::vector<std::string> cached;         // created for real, in a cache folder
  std::vector<std::string> made_again;     // looked for in vain and then created, as a download is
  std::vector<std::string> large_copies;   // real files that were costly to copy
  std::vector<std::string> too_large;      // real files that could not be copied, so that opening them failed
  std::vector<std::string> shared_memory;  // changed or left behind for real
  std::vector<std::string> outputs;        // made in the folders of Places::outputs, with absolute paths
};

Changes changes_of(const Places& places);

}  // namespace samebits::isolation
