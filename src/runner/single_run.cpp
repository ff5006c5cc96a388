#include "src/runner/single_run.h"

#include <fmt/format.h>

#include "src/runner/program_run.h"
#include "src/runner/scenario_run.h"
#include "src/runner/trace_folder.h"
#include "src/runner/workspace.h"

namespace samebits::runner {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> checkpoint_folder(const SingleRun& request) {
  if (!request.checkpoint_dir) return std::nullopt;
  std::error_code error;
  fs::create_directories(*request.checkpoint_dir, error);
  if (!error && access(request.checkpoint_dir->c_str(), W_OK | X_OK) != 0) error.assign(errno, std::generic_category());
  if (error) {
    throw InputError(
        fmt::format("{}: cannot keep checkpoints there: {}", request.checkpoint_dir->string(), error.message()));
  }
  return fs::absolute(*request.checkpoint_dir);
}

RunSummary run_scenario_once(const Target& target, const SingleRun& request, Workspace& workspace) {
  ScenarioRun run{.result_file = workspace.new_folder("run") / "result",
                  .metrics = Metrics::keep,
                  .checkpoint_dir = checkpoint_folder(request),
                  .echo = request.echo};
  run.mode = request.cell.mode.value_or(run.mode);
  run.device = request.cell.device.value_or(run.device);
  run.threads = request.cell.threads.value_or(run.threads);
  std::optional<TraceFolder> kept;
  if (request.trace_dir) run.trace_file = kept.emplace(*request.trace_dir, false).path() / kScenarioTraceName;
  return scenario_result(run, run_command(scenario_command(target.name, request.settings, run)));
}

RunSummary run_program_once(const Target& target, const SingleRun& request, Workspace& workspace) {
  ProgramRun run{.run_dir = checkpoint_folder(request).value_or(workspace.new_folder("run")),
                 .changes = cell_environment(request.cell),
                 .echo = request.echo,
                 .input = Input::inherited,
                 .metrics = Metrics::keep};
  if (request.settings.pin) {
    run.changes.merge(cell_environment({.threads = 1}));
    run.changes.insert({{"SAMEBITS_PIN", "run"},
                        {"SAMEBITS_PIN_SEED", std::to_string(request.settings.seed.value_or(0))},
                        {"SAMEBITS_SCRATCH", workspace.new_folder("scratch")}});
  }
  TraceFolder traces(request.trace_dir.value_or(workspace.new_folder("traces")), true);
  run.trace_dir = traces.path();
  RunSummary summary = run_program(target, request.settings, run);
  // The job's other nodes are still running, so their traces have no end yet, and the job has no digest.
  if (summary.record.ending == report::Ending::cut_short && traces.still_shared()) {
    summary.record.ending = report::Ending::completed;
  }
  return summary;
}

}  // namespace

RunSummary run_once(const Target& target, const SingleRun& request) {
  if (target.kind == Target::Kind::invalid) throw InputError(target.problem);
  check_trust(target, request.settings);
  if (target.kind == Target::Kind::recorded) {
    throw InputError(target.name + ": a trace cannot be run; `samebits audit` and `samebits show` read it");
  }
  Workspace workspace;
  return target.kind == Target::Kind::scenario ? run_scenario_once(target, request, workspace)
                                               : run_program_once(target, request, workspace);
}

}  // namespace samebits::runner
