// Makes the replays that the rules ask for, until they have their answers or the budget is spent.
#pragma once

#include <functional>
#include <optional>

#include "src/runner/progress.h"
#include "src/runner/run_log.h"
#include "src/runner/workspace.h"

namespace samebits::runner {

// Replays the run in row `request.run`, perturbing the draws whose handles are in the given file. Returns its traces,
// or nothing if it failed.
using Replay = std::function<std::optional<std::vector<std::filesystem::path>>(const audit::ReplayRequest& request,
                                                                               const std::filesystem::path& handles)>;

void answer_replay_requests(RunLog& log, Workspace& workspace, Progress& progress, std::size_t budget,
                            const Replay& replay);

}  // namespace samebits::runner
