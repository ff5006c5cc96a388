#include "src/runner/replays.h"

#include "base/files.h"

namespace samebits::runner {

void answer_replay_requests(RunLog& log, Workspace& workspace, Progress& progress, std::size_t budget,
                            const Replay& replay) {
  while (budget > 0) {
    const std::vector<audit::ReplayRequest> requests = log.analysis().replay_requests;
    if (requests.empty()) return;
    progress.expect(trace::name_of(Factor::replay), std::min(requests.size(), budget));
    for (const audit::ReplayRequest& request : requests) {
      if (budget == 0) return;
      --budget;
      const std::filesystem::path file = workspace.new_folder("handles") / "handles";
      const std::span<const std::uint64_t> handles = request.handles;
      base::write_file_atomically(file, {reinterpret_cast<const char*>(handles.data()), handles.size_bytes()});
      log.add_replay(request, replay(request, file));
    }
  }
}

}  // namespace samebits::runner
