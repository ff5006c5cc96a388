#include "src/runner/trace_folder.h"

#include <fmt/format.h>
#include <sys/file.h>

#include <cstring>

#include "audit/report/terminal.h"
#include "audit/trace/reader.h"
#include "src/runner/console.h"
#include "src/runner/options.h"

namespace samebits::runner {

namespace fs = std::filesystem;

TraceFolder::TraceFolder(const fs::path& folder, bool may_share) : path_(fs::absolute(folder)) {
  std::error_code error;
  fs::create_directories(path_, error);
  if (error || access(path_.c_str(), R_OK | W_OK | X_OK) != 0) {
    throw InputError(fmt::format("{}: cannot keep traces there: {}", folder.string(),
                                 error ? error.message() : std::strerror(errno)));
  }
  lock_ = base::Descriptor(
      base::checked(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), "cannot open the trace folder"));
  if (!still_shared()) {
    remove_old_traces();
  } else if (may_share) {
    notice(fmt::format("another run is recording into {}; their traces will be read as one job", folder.string()));
  } else {
    throw InputError(fmt::format("{}: another run is recording there; choose another folder", folder.string()));
  }
  flock(lock_.get(), LOCK_SH);
}

bool TraceFolder::still_shared() { return flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; }

void TraceFolder::remove_old_traces() const {
  const std::vector<fs::path> old = trace::trace_files(path_);
  for (const fs::path& file : old) {
    // The reader throws for a file that is not really a trace, so such a file is never removed.
    if (trace::Reader(file).header().rank < 0) continue;
    throw InputError(
        fmt::format("{}: holds the traces of an earlier job's ranks, perhaps from other nodes; remove them, "
                    "or choose another folder",
                    path_.string()));
  }
  for (const fs::path& file : old) fs::remove(file);
  if (!old.empty()) {
    notice(fmt::format("replacing {} of an earlier run in {}", report::counted(old.size(), "trace"), path_.string()));
  }
}

}  // namespace samebits::runner
