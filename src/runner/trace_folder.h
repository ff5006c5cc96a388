// The folder of `run --trace`, which must never hold the traces of two different runs.
#pragma once

#include <filesystem>

#include "base/descriptor.h"

namespace samebits::runner {

class TraceFolder {
 public:
  // Creates the folder, or removes an earlier run's traces from it. Throws InputError if those may belong to another
  // node. With `may_share`, runs that are alive at the same time are taken as nodes of one job.
  TraceFolder(const std::filesystem::path& folder, bool may_share);

  const std::filesystem::path& path() const { return path_; }

  // Whether another run still writes here. Gives up this run's shared lock.
  bool still_shared();

 private:
  void remove_old_traces() const;

  std::filesystem::path path_;
  base::Descriptor lock_;  // every live run holds a shared flock on the folder
};

}  // namespace samebits::runner
