#include "src/runner/scenario_run.h"

#include <fmt/core.h>

#include "src/runner/run_log.h"

namespace samebits::runner {
namespace {

constexpr double kDefaultTimeout = 600;

}  // namespace

Command scenario_command(const std::string& file, const RunSettings& settings, const ScenarioRun& run) {
  Command command{.arguments = {own_executable(), std::string(kReplayCommand)},
                  .timeout = settings.timeout.value_or(kDefaultTimeout),
                  .echo = run.echo};
  const auto pass = [&](std::string_view option, const auto& value) {
    command.arguments.push_back(fmt::format("--{}={}", option, value));
  };
  pass("scenario", file);
  pass("mode", run.mode);
  pass("device", run.device);
  pass("threads", run.threads);
  pass("result", run.result_file.string());
  if (settings.numerics) pass("numerics", *settings.numerics);
  if (settings.seed) pass("seed", *settings.seed);
  if (settings.max_steps) pass("max-steps", *settings.max_steps);
  for (const auto& [name, value] : settings.params) pass("param", fmt::format("{}={}", name, value));
  if (run.metrics == Metrics::keep) command.arguments.emplace_back("--metrics");
  if (run.trace_file) pass("trace-file", run.trace_file->string());
  if (run.checkpoint_dir) pass("checkpoints", run.checkpoint_dir->string());
  if (run.stop_after_step) pass("stop-after-step", *run.stop_after_step);
  for (const auto& [step, identity] : run.probe_at) pass("probe", fmt::format("{}:{}", step, identity));
  return command;
}

RunSummary scenario_result(const ScenarioRun& run, const Exit& exit) {
  RunSummary summary;
  if (exit.succeeded() && std::filesystem::exists(run.result_file)) {
    summary = summarize({&run.result_file, 1}, run.metrics);
  } else {
    record_abnormal_exit(exit, summary.record);
  }
  summary.record.mode = run.mode;
  summary.record.device = run.device;
  summary.record.threads = run.threads;
  return summary;
}

}  // namespace samebits::runner
