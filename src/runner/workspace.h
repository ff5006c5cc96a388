// A temporary folder that is removed however this process ends. A forked "janitor" process removes it if this one is
// killed.
#pragma once

#include <filesystem>
#include <string_view>

#include "base/descriptor.h"

namespace samebits::runner {

// Names the folder in which a child samebits makes its workspaces. The child's janitors are killed along with it, so it
// uses a folder that its parent's janitor removes.
constexpr const char* kWorkspacesVariable = "SAMEBITS_WORKSPACES";

class Workspace {
 public:
  Workspace();  // forks, so the caller must have no other threads
  ~Workspace();

  // A new empty folder inside it, with an absolute path.
  std::filesystem::path new_folder(std::string_view purpose);

 private:
  std::filesystem::path root_;
  std::size_t folders_ = 0;
  // The janitor removes the folder when the last copy of `lifeline_` closes. Supervisors inherit one, so even after a
  // SIGKILL it waits until no run can still be writing.
  base::Descriptor lifeline_;
  base::Descriptor lock_;  // stops a later process from removing the folder as abandoned
  pid_t janitor_ = 0;
};

}  // namespace samebits::runner
