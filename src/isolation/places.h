// Which writes of a run go to its layer, and which reach the real files.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace samebits::isolation {

enum class Treatment : std::uint8_t {
  layered,  // every change goes to the layer
  cached,   // new files are created for real, so that the next run finds them; changes to existing ones go to the layer
  direct,   // devices, shared memory and the audit's own folders
};

// Every path is absolute and free of symbolic links.
struct Places {
  std::string layer;
  std::string workspace;  // holds the layers of one audit, and is hidden from the program's listings
  std::string working_folder;
  std::string temporary_folder;
  std::string recorder;  // its Python sources
  std::vector<std::string> outputs;
  std::vector<std::string> caches;  // the user's own comes first

  // The layer's copy of the file system's tree.
  std::string files() const { return layer + "/files"; }
  // A similar tree for Python's bytecode, which the runs of an audit share so that each module is compiled once.
  std::string bytecode() const { return workspace + "/bytecode"; }
  // The one copy of a changed file that has several names.
  std::string shared_copy(const std::string& file_id) const { return layer + "/" + file_id; }
  std::string marks() const { return layer + "/marks"; }
  std::string journal() const { return layer + "/journal"; }

  bool is_output(std::string_view path) const;
  Treatment treatment(std::string_view path) const;
};

// For a run that starts in this process's working folder. `layer` is a folder directly inside the workspace, and the
// run writes to `outputs` directly. Prepares the layer if it is new.
Places places_for(const std::filesystem::path& layer, const std::filesystem::path& recorder,
                  const std::vector<std::filesystem::path>& outputs);

}  // namespace samebits::isolation
