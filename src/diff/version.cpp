#include "src/diff/version.h"

#include <fmt/format.h>

#include "audit/trace/reader.h"
#include "src/runner/left_files.h"
#include "src/runner/scenario_run.h"

namespace samebits::diff {
namespace {

namespace fs = std::filesystem;

// Temporarily changes to the revision's folder, since a run inherits this process's working folder.
class WorkingIn {
 public:
  explicit WorkingIn(const std::optional<runner::Revision>& revision) : before_(fs::current_path()) {
    if (revision) fs::current_path(revision->working_folder);
  }
  ~WorkingIn() {
    std::error_code error;
    fs::current_path(before_, error);
  }
  WorkingIn(const WorkingIn&) = delete;
  WorkingIn& operator=(const WorkingIn&) = delete;

 private:
  fs::path before_;
};

}  // namespace

FinishedRun VersionRunner::run(const RunRequest& request) {
  runner::RunSettings settings = version_.settings;
  if (request.only_flow_steps) {
    const std::int64_t enough = *request.flow_steps.rbegin() + 1;
    settings.max_steps = std::min(settings.max_steps.value_or(enough), enough);
  }
  const WorkingIn folder(version_.revision);
  return version_.target.kind == runner::Target::Kind::scenario ? run_scenario(request, settings)
                                                                : run_program(request, settings);
}

runner::Observer VersionRunner::watch(const RunRequest& request, const runner::RunSettings& settings,
                                      const fs::path& traces) {
  progress_.set_target(version_.name);
  return progress_.begin({std::string(request.purpose), traces, version_.target.kind == runner::Target::Kind::scenario,
                          request.only_flow_steps ? settings.max_steps : std::nullopt});
}

FinishedRun VersionRunner::run_scenario(const RunRequest& request, const runner::RunSettings& settings) {
  const fs::path folder = workspace_.new_folder("run");
  const fs::path trace = folder / runner::kScenarioTraceName;
  const runner::ScenarioRun run{
      .result_file = folder / "result",
      .trace_file = trace,
      .echo = request.clock == Clock::record ? runner::Echo::to_stderr : runner::Echo::nothing};
  runner::RunSettings pinned = settings;
  pinned.pin = true;
  runner::Command command = runner::scenario_command(version_.target.name, pinned, run);
  const auto pass = [&](std::string_view option, const std::string& value) {
    if (!value.empty()) command.arguments.push_back(fmt::format("--{}={}", option, value));
  };
  for (const std::int64_t step : request.flow_steps) pass("flow-step", std::to_string(step));
  pass("flow-values", request.values);
  pass("flow-saves", request.saves);
  pass("flow-splices", request.splices);
  if (const auto& revision = version_.revision) {
    pass("data-folder",
         revision->checkout / fs::absolute(version_.target.name).parent_path().lexically_relative(revision->copy));
  }
  command.observer = watch(request, settings, trace);
  FinishedRun finished{{trace}, runner::scenario_result(run, runner::run_command(command)).record};
  if (finished.record.ending == report::Ending::script_error && request.splices.empty()) {
    throw runner::InputError((version_.revision ? fmt::format("at {}: ", version_.revision->commit) : "") +
                             report::describe(finished.record.failure));
  }
  return finished;
}

FinishedRun VersionRunner::run_program(const RunRequest& request, const runner::RunSettings& settings) {
  std::string steps;
  for (const std::int64_t step : request.flow_steps) steps += fmt::format("{} ", step);
  runner::ProgramRun run{.trace_dir = workspace_.new_folder("traces"),
                         .run_dir = workspace_.new_folder("run"),
                         // Both versions get the same seeds in place of entropy and of the time.
                         .changes = {{"SAMEBITS_PIN", "run"},
                                     {"SAMEBITS_SCRATCH", workspace_.new_folder("scratch")},
                                     {"SAMEBITS_CLOCK", std::array{"record", "replay", "vary"}.at(
                                                            static_cast<std::size_t>(request.clock))},
                                     {"SAMEBITS_READINGS", readings_},
                                     {"SAMEBITS_FLOW_STEPS", steps},
                                     {"SAMEBITS_FLOW_VALUES", request.values},
                                     {"SAMEBITS_FLOW_SAVES", request.saves},
                                     {"SAMEBITS_FLOW_SPLICES", request.splices}},
                         .shell_line = version_.shell_line,
                         .echo = request.clock == Clock::record ? runner::Echo::to_stderr : runner::Echo::nothing,
                         .layer = settings.in_place ? fs::path() : workspace_.new_folder("layer")};
  if (const auto& revision = version_.revision) {
    run.changes.insert({{"SAMEBITS_MOVED_FROM", revision->checkout},
                        {"SAMEBITS_MOVED_TO", revision->copy},
                        {"PWD", fs::current_path()}});
  }
  // A command finds its interpreter, and the tools beside it, on the PATH.
  if (const fs::path folder = fs::path(settings.python).parent_path();
      !folder.empty() && !version_.target.command.empty()) {
    const char* path = std::getenv("PATH");
    run.changes["PATH"] = fmt::format("{}:{}", folder.string(), path == nullptr ? "" : path);
  }
  run.observer = watch(request, settings, run.trace_dir);
  runner::ProgramSummary summary = runner::run_program(version_.target, settings, run);
  if (summary.record.succeeded() && !request.only_flow_steps) {
    runner::record_left_files(run, summary.written, runner::survey(trace::trace_files(run.trace_dir)));
  }
  std::error_code error;
  for (const fs::path& folder : {run.layer, run.run_dir}) fs::remove_all(folder, error);
  return {trace::trace_files(run.trace_dir), std::move(summary.record), std::move(summary.remarks)};
}

}  // namespace samebits::diff
