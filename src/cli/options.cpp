#include "src/cli/options.h"

#include <fmt/format.h>

#include <charconv>

#include "src/cli/limit_options.h"

namespace samebits::cli {
namespace {

using runner::InputError;

constexpr int kMostThreads = 1024;

template <class Destination>
Parser::Handler store_choice(Destination& destination, const Names& choices, std::string_view what) {
  return [&destination, choices, what](const std::string& value) {
    destination = choices[parse_choice(value, choices, what)];
  };
}

double parse_seconds(const std::string& text) {
  double seconds = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, seconds).ptr == end && seconds > 0) return seconds;
  throw InputError(fmt::format("'{}' is not a positive number of seconds, or inf", text));
}

void add_param(const std::string& text, runner::RunSettings& settings) {
  const std::size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos) throw InputError(fmt::format("'{}' is not NAME=VALUE", text));
  const std::string name = text.substr(0, equals);
  std::erase_if(settings.params, [&](const auto& param) { return param.first == name; });
  settings.params.emplace_back(name, text.substr(equals + 1));
}

void add_factors(const std::string& list, runner::AuditOptions& options) {
  Names known{"none"};
  std::vector<trace::Factor> factors;
  for (const trace::FactorRow& row : trace::kFactors) {
    if (!trace::can_be_chosen(row)) continue;
    known.emplace_back(row.name);
    factors.push_back(row.factor);
  }
  if (!options.vary) options.vary.emplace();
  for (const std::string& name : split_list(list)) {
    if (const std::size_t choice = parse_choice(name, known, "factor")) options.vary->push_back(factors[choice - 1]);
  }
}

}  // namespace

std::string parse_device(const std::string& text) {
  constexpr std::string_view kNumbered = "opencl:";
  if (text.starts_with(kNumbered)) {
    return fmt::format("{}{}", kNumbered,
                       parse_integer(text.substr(kNumbered.size()), 0, std::numeric_limits<int>::max()));
  }
  parse_choice(text, {"cpu", "opencl", "opencl:N"}, "device");
  return text;
}

void add_output_options(Parser& parser, Output& output) {
  parser.option("format", "text|json", "The report's format. Default: text.", [&](const std::string& value) {
    output.format = static_cast<Format>(parse_choice(value, {"text", "json"}, "format"));
  });
  add_file_option(parser, output);
}

void add_file_option(Parser& parser, Output& output) {
  parser.option("output,o", "FILE", "Write the report there, whole or not at all.",
                [&](const std::string& value) { output.choose_file(value); });
}

void add_experiment_settings(Parser& parser, runner::RunSettings& settings) {
  parser.option("numerics", "NAME", "native or reproducible: for PyTorch, or in place of a scenario's own choice.",
                store_choice(settings.numerics, {"native", "reproducible"}, "numerics"));
  parser.option("seed", "N", "In place of a scenario's own seed. A program finds it in $SAMEBITS_SEED.",
                [&](const std::string& value) { settings.seed = parse_integer(value); });
  parser.repeatable("param", "NAME=VALUE", "Set a scenario's parameter. A program finds it in $SAMEBITS_PARAM_NAME.",
                    [&](const std::string& value) { add_param(value, settings); });
  parser.option("max-steps", "N", "End each run after N steps.",
                [&](const std::string& value) { settings.max_steps = parse_integer(value, 0); });
  parser.option("max-batches", "N", "End each pass over a program's DataLoader after N batches, to reach more epochs.",
                [&](const std::string& value) { settings.max_batches = parse_integer(value, 1); });
  parser.option("max-trace-size", "SIZE", "The size of one process's trace, to write or to audit. Default: 16G.",
                [&](const std::string& value) { settings.max_trace_size = parse_size(value); });
  parser.option("timeout", "SECONDS", "Kill a run that takes longer. Default: 600 for a scenario, inf for a program.",
                [&](const std::string& value) { settings.timeout = parse_seconds(value); });
  add_limit_options(parser, settings.limits);
}

void add_run_settings(Parser& parser, runner::RunSettings& settings) {
  parser.option("python", "PATH", "The interpreter for .py targets. Default: python3.", store(settings.python));
  parser.option("record", "LEVEL",
                "What to record of a program: ops (the default), draws (randomness, batches and results) or results.",
                store_choice(settings.record, {"ops", "draws", "results"}, "level"));
  add_experiment_settings(parser, settings);
}

void add_cell_options(Parser& parser, runner::Cell& cell) {
  parser.option("mode", "eager|graph", "Default: graph.", store_choice(cell.mode, {"eager", "graph"}, "mode"));
  parser.option("device", "cpu|opencl[:N]", "Default for a scenario: cpu.",
                [&](const std::string& value) { cell.device = parse_device(value); });
  parser.option("threads", "N", "Threads on the CPU. Default for a scenario: 2.",
                [&](const std::string& value) { cell.threads = parse_integer(value, 1, kMostThreads); });
}

void add_audit_options(Parser& parser, runner::AuditOptions& options) {
  parser.repeatable("vary", "FACTOR,...",
                    "rerun, threads, mode, device and resume; for programs also hash-seed, listing-order, memory-fill, "
                    "recording, batch and instruction-set; or none. Default: all that apply but instruction-set.",
                    [&](const std::string& value) { add_factors(value, options); });
  parser.repeatable("require", "DEVICE", "The audit is incomplete without this device: opencl or opencl:N.",
                    [&](const std::string& value) {
                      for (const std::string& name : split_list(value))
                        options.required_devices.push_back(parse_device(name));
                    });
  parser.option("resume-at,resume-after", "STEP", "Stop a program after this many steps, and start it again.",
                [&](const std::string& value) { options.resume_at = parse_integer(value, 1); });
  parser.option("resume-command", "LINE", "The shell line that starts it again. Default: the same command.",
                store(options.resume_command));
  parser.option("capsules", "DIR", "Write a one-op reproducer there for each error or warning at an op.",
                [&](const std::string& value) {
                  if (value.empty() || (std::filesystem::exists(value) && !std::filesystem::is_directory(value))) {
                    throw InputError(fmt::format("'{}' is not a folder", value));
                  }
                  options.capsule_dir = value;
                });
  parser.flag("in-place", "Let a program's runs change the real files, and see what the earlier runs wrote.",
              options.settings.in_place);
  add_run_settings(parser, options.settings);
}

std::vector<runner::Target> targets_of(const Parser& parser, const Operands& operands) {
  if (!operands.command) {
    if (operands.paths.empty()) parser.refuse("no target: name a scenario or a Python script, or a command after `--`");
    return runner::find_targets(operands.paths);
  }
  if (operands.command->empty()) parser.refuse("no command follows `--`");
  if (!operands.paths.empty()) {
    parser.refuse("give either targets or a command; a script with arguments goes as `-- python3 SCRIPT ARGUMENTS`");
  }
  return {runner::command_target(*operands.command)};
}

}  // namespace samebits::cli
