#include "src/runner/program_run.h"

#include <fmt/format.h>

#include <charconv>
#include <cstdlib>

#include "audit/trace/reader.h"
#include "base/files.h"
#include "src/isolation/shortcut.h"
#include "src/runner/notebook_run.h"
#include "src/runner/run_log.h"
#include "src/runner/side_effects.h"
#include "src/runner/unrecorded.h"

namespace samebits::runner {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRunDirPlaceholder = "{run_dir}";
constexpr std::string_view kLibraryName = "libsamebits_recorder.so";
constexpr std::string_view kShortcutName = "libsamebits_shortcut.so";
constexpr std::string_view kPythonStartName = "libsamebits_python_start.so";

struct Recorder {
  fs::path library;
  fs::path boot;  // holds sitecustomize.py
  fs::path shortcut;
  fs::path python_start;
};

Recorder find_recorder() {
  const fs::path bin = fs::path(own_executable()).parent_path();
  const fs::path installed = bin.parent_path() / "lib" / "samebits";
  std::vector<Recorder> candidates{{installed / kLibraryName, installed / "python" / "boot", installed / kShortcutName,
                                    installed / kPythonStartName}};
  for (fs::path above = bin; above.has_relative_path();) {
    above = above.parent_path();
    candidates.push_back({bin / "python" / "native" / kLibraryName, above / "python" / "boot",
                          bin / "src" / "isolation" / kShortcutName, bin / "src" / "preload" / kPythonStartName});
  }
  for (const Recorder& recorder : candidates) {
    if (fs::exists(recorder.library) && fs::exists(recorder.boot / "sitecustomize.py")) return recorder;
  }
  throw std::runtime_error(fmt::format("the recorder for Python is neither built beside {} nor installed in {}",
                                       own_executable(), installed.string()));
}

std::string inherited(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string with_run_dir(std::string text, const std::string& run_dir) {
  for (std::size_t at = 0; (at = text.find(kRunDirPlaceholder, at)) != std::string::npos; at += run_dir.size()) {
    text.replace(at, kRunDirPlaceholder.size(), run_dir);
  }
  return text;
}

std::string param_variable(std::string name) {
  for (char& c : name) c = std::isalnum(static_cast<unsigned char>(c)) != 0 ? std::toupper(c) : '_';
  return "SAMEBITS_PARAM_" + name;
}

// Adds a library after the others. Gives false if it is missing, or has a path that LD_PRELOAD cannot hold.
bool preload(const std::string& library, Environment& environment) {
  if (!fs::exists(library) || library.find_first_of(" :") != std::string::npos) return false;
  std::string& preloaded = environment.try_emplace("LD_PRELOAD", inherited("LD_PRELOAD")).first->second;
  preloaded += (preloaded.empty() ? "" : ":") + library;
  return true;
}

Environment environment_of(const Target& target, const RunSettings& settings, const ProgramRun& run) {
  const Recorder recorder = find_recorder();
  const std::string python_path = inherited("PYTHONPATH");
  Environment environment{
      {"PYTHONPATH", recorder.boot.string() + (python_path.empty() ? "" : ":") + python_path},
      {"PYTHONHASHSEED", std::to_string(fixed_hash_seed())},
      {"PYTHONUNBUFFERED", "1"},  // Python buffers output to a pipe, and would lose it in a crash
      {"SAMEBITS_BOOT", recorder.boot},
      {"SAMEBITS_LIBRARY", recorder.library},
      {"SAMEBITS_TRACE_DIR", run.trace_dir},
      {"SAMEBITS_RUN_DIR", run.run_dir},
      {"SAMEBITS_RECORD", settings.record},
      {"SAMEBITS_TARGET", target.name},
      {trace::kSizeLimitVariable, std::to_string(settings.max_trace_size)},
  };
  if (preload(recorder.python_start, environment)) environment["SAMEBITS_PRELOAD"] = recorder.python_start;
  if (settings.reproducible()) environment["SAMEBITS_NUMERICS"] = *settings.numerics;
  if (settings.max_batches) environment["SAMEBITS_MAX_BATCHES"] = std::to_string(*settings.max_batches);
  if (settings.max_steps) environment["SAMEBITS_MAX_STEPS"] = std::to_string(*settings.max_steps);
  if (settings.seed) environment["SAMEBITS_SEED"] = std::to_string(*settings.seed);
  for (const auto& [name, value] : settings.params)
    environment[param_variable(name)] = with_run_dir(value, run.run_dir);
  for (const auto& [name, value] : run.changes) environment[name] = value;
  return environment;
}

std::vector<std::string> arguments_of(const Target& target, const RunSettings& settings, const ProgramRun& run) {
  if (run.shell_line) return {"/bin/sh", "-c", with_run_dir(*run.shell_line, run.run_dir)};
  if (target.command.empty()) return {settings.interpreter(), target.name};
  std::vector<std::string> arguments = target.command;
  for (std::string& argument : arguments) argument = with_run_dir(argument, run.run_dir);
  return arguments;
}

void isolate(Command& command, const ProgramRun& run) {
  const Recorder recorder = find_recorder();
  command.isolation = isolation::places_for(run.layer, recorder.boot.parent_path(), {run.trace_dir, run.run_dir});
  // The shortcut only saves time. It is preloaded last, since it does not forward calls to later libraries.
  if (preload(recorder.shortcut, command.environment)) {
    command.environment[isolation::kMarksVariable] = command.isolation->marks();
  }
}

}  // namespace

fs::path recorder_sources() { return find_recorder().boot.parent_path(); }

ProgramSummary run_program(const Target& target, const RunSettings& settings, const ProgramRun& run) {
  Command command{arguments_of(target, settings, run), environment_of(target, settings, run), settings.timeout,
                  run.echo, run.input};
  if (!run.shell_line && target.command.empty() && base::has_extension(target.name, ".ipynb")) {
    run_as_notebook(command, target.name, settings, recorder_sources());
  }
  command.observer = run.observer;
  if (!run.layer.empty() && !settings.in_place) isolate(command, run);
  const Exit exit = run_command(command);
  if (exit.kind == Exit::Kind::not_started) {
    throw InputError(fmt::format("{}: {}{}", command.arguments.front(), describe(exit),
                                 target.command.empty() ? "; --python PATH names the interpreter" : ""));
  }

  if (exit.kind == Exit::Kind::not_isolated) throw std::runtime_error("the program " + describe(exit));

  throw_if_refused(run.trace_dir);
  turn_notes_into_traces(run.trace_dir, target.name);
  const std::vector<fs::path> traces = trace::trace_files(run.trace_dir);
  ProgramSummary summary{summarize(traces, run.metrics)};
  if (command.isolation) {
    isolation::Changes changes = isolation::changes_of(*command.isolation);
    summary.remarks = remarks_on(changes, traces);
    summary.written = std::move(changes.written);
  }
  report::RunRecord& record = summary.record;
  const bool failed_inside = record.ending == report::Ending::script_error;
  const bool raised = failed_inside && !record.failure.message.empty();  // an exception says more than an exit status
  if (exit.kind == Exit::Kind::timed_out || (!exit.succeeded() && !raised)) {
    record_abnormal_exit(exit, record);
  } else if (failed_inside) {
    record.ending = report::Ending::crashed;
    if (!raised) record.failure.message = "one of its Python processes exited with an error status";
  } else if (traces.empty()) {
    record = {.ending = report::Ending::cut_short,
              .failure = {"nothing was recorded: the command started no Python, or ran it with -I, -E or -S"}};
  }
  if (!record.succeeded()) record.last_output = exit.last_output;
  return summary;
}

Environment cell_environment(const Cell& cell) {
  Environment environment;
  if (cell.mode == "eager") environment["SAMEBITS_MODE"] = "eager";
  if (cell.device == "cpu") {
    environment["CUDA_VISIBLE_DEVICES"] = "";
    environment["SAMEBITS_DEVICE"] = "cpu";
  } else if (cell.device) {
    throw InputError(
        fmt::format("--device {} applies to scenarios: a Python program chooses its own device", *cell.device));
  }
  if (cell.threads) {
    for (const char* name :
         {"OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "SAMEBITS_THREADS"}) {
      environment[name] = std::to_string(*cell.threads);
    }
  }
  return environment;
}

std::uint32_t fixed_hash_seed() {
  const std::string text = inherited("PYTHONHASHSEED");
  std::uint32_t seed = 0;
  std::from_chars(text.data(), text.data() + text.size(), seed);
  return seed;
}

}  // namespace samebits::runner
