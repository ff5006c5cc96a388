#include "src/runner/scenario_run.h"

#include <fmt/format.h>

#include <fstream>

#include "base/files.h"
#include "src/runner/run_log.h"

namespace samebits::runner {
namespace {

// A run enforces its own timeout, so that it can name the line. It is killed only if it has not ended this much later.
constexpr double kSecondsToEnd = 5;

std::filesystem::path overrun_note_of(const ScenarioRun& run) { return run.result_file.string() + ".overrun"; }

// If the run's watchdog ended it, records why and returns true.
bool record_overrun(const ScenarioRun& run, const Exit& exit, report::RunRecord& record) {
  const bool out_of_time = exit.code == script::kExitOutOfTime;
  if (exit.kind != Exit::Kind::exited || !(out_of_time || exit.code == script::kExitOutOfMemory)) return false;
  std::ifstream note(overrun_note_of(run));
  report::Failure failure;
  note >> failure.location.line >> std::ws;
  if (!std::getline(note, failure.message) || !std::getline(note, failure.location.file, '\0')) return false;
  record.ending = out_of_time ? report::Ending::timed_out : report::Ending::script_error;
  record.failure = std::move(failure);
  if (out_of_time) record.last_output = exit.last_output;
  return true;
}

// A run that failed with an error of its own, as on a full disk, printed the reason last. Use that as the message.
void adopt_own_error(const Exit& exit, report::RunRecord& record) {
  constexpr std::string_view kPrefix = "samebits: error: ";
  const std::size_t at = exit.last_output.rfind(kPrefix);
  if (exit.kind != Exit::Kind::exited || at == std::string::npos) return;
  record.failure.message = exit.last_output.substr(at + kPrefix.size());
  record.last_output.resize(at);
}

}  // namespace

void check_trust(const Target& target, const RunSettings& settings) {
  if (!settings.limits.untrusted) return;
  if (target.kind == Target::Kind::program) {
    throw InputError(target.name + ": --untrusted allows only scenarios: a program runs with all your rights");
  }
  if (target.kind == Target::Kind::recorded) {
    throw InputError(target.name +
                     ": --untrusted allows only scenarios: a trace can name any file for a report to quote");
  }
  refuse_links(target.name);
}

void refuse_links(const std::filesystem::path& path) {
  if (const std::filesystem::path link = base::first_link(path); !link.empty()) {
    throw InputError(link.string() + ": --untrusted follows no link in a path that you name");
  }
}

Command scenario_command(const std::string& file, const RunSettings& settings, const ScenarioRun& run) {
  const double timeout = settings.timeout.value_or(kDefaultTimeout);
  Command command{.arguments = {own_executable(), std::string(kReplayCommand)},
                  .environment = {{trace::kSizeLimitVariable, std::to_string(settings.max_trace_size)}},
                  .timeout = timeout + kSecondsToEnd,
                  .echo = run.echo};
  const auto pass = [&](std::string_view option, const auto& value) {
    command.arguments.push_back(fmt::format("--{}={}", option, value));
  };
  pass("scenario", file);
  pass("mode", run.mode);
  pass("device", run.device);
  pass("threads", run.threads);
  pass("result", run.result_file.string());
  pass("overrun-note", overrun_note_of(run).string());
  pass("timeout", timeout);
  const script::Limits& limits = settings.limits;
  pass("max-script-memory", fmt::format("{}B", limits.script_memory));
  pass("max-tensor-size", fmt::format("{}B", limits.tensor_size));
  if (limits.memory) pass("max-memory", fmt::format("{}B", *limits.memory));
  pass("max-nesting", limits.nesting);
  pass("max-graph-size", limits.graph_size);
  if (limits.untrusted) command.arguments.emplace_back("--untrusted");
  if (settings.pin) command.arguments.emplace_back("--pin");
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
  } else if (!record_overrun(run, exit, summary.record)) {
    record_abnormal_exit(exit, summary.record);
    adopt_own_error(exit, summary.record);
  }
  summary.record.mode = run.mode;
  summary.record.device = run.device;
  summary.record.threads = run.threads;
  return summary;
}

}  // namespace samebits::runner
