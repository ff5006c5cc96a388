#include "src/cli/options.h"

#include <fmt/format.h>

#include <charconv>

#include "src/cli/limit_options.h"
#include "src/runner/scenario_run.h"

namespace samebits::cli {
namespace {

using runner::InputError;

constexpr int kMostThreads = 1024;

const Names kDeviceChoices{"cpu", "opencl"};

// An option whose value is one of `choices`, and is stored as text.
template <class Destination>
Parser::Declaration& add_choice(Parser& parser, const char* name, const char* value_name, const char* help,
                                const Names& choices, std::string_view what, Destination& destination) {
  return parser.choice(name, value_name, help, choices, what,
                       [&destination, choices](std::size_t chosen) { destination = choices[chosen]; });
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

Names factor_choices() {
  Names names{"none"};
  for (const trace::FactorRow& row : trace::kFactors) {
    if (trace::can_be_chosen(row)) names.emplace_back(row.name);
  }
  return names;
}

void add_factors(const std::string& list, runner::AuditOptions& options) {
  if (!options.vary) options.vary.emplace();
  for (const std::string& name : split_list(list)) {
    if (parse_choice(name, factor_choices(), "factor") == 0) continue;
    options.vary->push_back(std::ranges::find(trace::kFactors, name, &trace::FactorRow::name)->factor);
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

void add_output_options(Parser& parser, Output& output, const std::vector<Format>& formats) {
  // In the order of Format.
  constexpr std::array kNames{"text", "json", "sarif", "junit", "markdown", "html", "code-scanning"};
  Names names;
  for (const Format format : formats) names.emplace_back(kNames.at(static_cast<std::size_t>(format)));
  const std::string help = fmt::format("The report's format: {}. Default: text.", report::joined(names));
  parser
      .choice("format", "FORMAT", help.c_str(), names, "format",
              [&output, formats](std::size_t chosen) { output.format = formats[chosen]; })
      .in_file(InFile::always);
  parser.option("output,o", "FILE", "Write the report to this file, which is never left half written.",
                [&](const std::string& value) { output.choose_file(value); });
}

void add_experiment_settings(Parser& parser, runner::RunSettings& settings) {
  add_choice(parser, "numerics", "NAME",
             "native, or reproducible for the same bits on every machine. Applies to PyTorch, and replaces a "
             "scenario's own choice.",
             {"native", "reproducible"}, "numerics", settings.numerics)
      .in_file(InFile::always);
  parser
      .option("seed", "N", "Replace a scenario's seed. A program can read it from $SAMEBITS_SEED.",
              [&](const std::string& value) { settings.seed = parse_integer(value); })
      .in_file(InFile::always);
  parser
      .repeatable("param", "NAME=VALUE", "Set a scenario's parameter. A program can read it from $SAMEBITS_PARAM_NAME.",
                  [&](const std::string& value) { add_param(value, settings); })
      .in_file(InFile::always);
  parser
      .option("max-steps", "N", "End each run after N steps.",
              [&](const std::string& value) { settings.max_steps = parse_integer(value, 0); })
      .in_file(InFile::always);
  parser
      .option("max-batches", "N", "End each pass over a program's DataLoader after N batches, to reach more epochs.",
              [&](const std::string& value) { settings.max_batches = parse_integer(value, 1); })
      .in_file(InFile::always);
  parser
      .option("max-trace-size", "SIZE",
              "The largest trace that one process may write, or an audit may read. Default: 16G.",
              [&](const std::string& value) { settings.max_trace_size = parse_size(value); })
      .limit([&] { return settings.max_trace_size; });
  parser
      .option("timeout", "SECONDS", "Kill a run that takes longer. Default: 600 for a scenario, inf for a program.",
              [&](const std::string& value) { settings.timeout = parse_seconds(value); })
      .limit([&] { return settings.timeout.value_or(runner::kDefaultTimeout); });
  add_limit_options(parser, settings.limits);
}

void add_run_settings(Parser& parser, runner::RunSettings& settings) {
  parser.option("python", "PATH", "The interpreter for Python targets. Default: python3, or a notebook's own kernel.",
                store(settings.python));
  add_choice(parser, "record", "LEVEL",
             "What to record of a program: ops (the default), draws (only randomness, batches and results) or results.",
             {"ops", "draws", "results"}, "level", settings.record)
      .in_file(InFile::always);
  add_experiment_settings(parser, settings);
}

void add_cell_options(Parser& parser, runner::Cell& cell) {
  add_choice(parser, "mode", "eager|graph", "Run op by op, or let graphs be compiled. Default: graph.",
             {"eager", "graph"}, "mode", cell.mode);
  parser
      .option("device", "cpu|opencl[:N]", "The device to run on. Default for a scenario: cpu.",
              [&](const std::string& value) { cell.device = parse_device(value); })
      .offering(kDeviceChoices);
  parser.option("threads", "N", "The number of CPU threads. Default for a scenario: 2.",
                [&](const std::string& value) { cell.threads = parse_integer(value, 1, kMostThreads); });
}

void add_audit_options(Parser& parser, runner::AuditOptions& options) {
  const std::string factors =
      fmt::format("Vary only these factors between runs: {}. Default: all that apply, except instruction-set.",
                  report::joined(factor_choices()));
  parser
      .repeatable("vary", "FACTOR,...", factors.c_str(), [&](const std::string& value) { add_factors(value, options); })
      .offering(factor_choices())
      .in_file(InFile::always);
  parser
      .repeatable("require", "DEVICE", "Count the audit as incomplete if this device is missing: opencl or opencl:N.",
                  [&](const std::string& value) {
                    for (const std::string& name : split_list(value))
                      options.required_devices.push_back(parse_device(name));
                  })
      .offering(kDeviceChoices)
      .in_file(InFile::always);
  parser
      .option("resume-at,resume-after", "STEP",
              "Test a program's checkpoints: stop it after this many steps, and start it again.",
              [&](const std::string& value) { options.resume_at = parse_integer(value, 1); })
      .in_file(InFile::always);
  parser.option("resume-command", "LINE",
                "The shell line that restarts the program after --resume-at. Default: the same command.",
                store(options.resume_command));
  parser.option("capsules", "DIR", "Write a one-op reproducer to this folder for each error or warning at an op.",
                [&](const std::string& value) {
                  if (value.empty() || (std::filesystem::exists(value) && !std::filesystem::is_directory(value))) {
                    throw InputError(fmt::format("'{}' is not a folder", value));
                  }
                  options.capsule_dir = value;
                });
  parser.flag("in-place", "Let a program change your real files, so that each run sees what the earlier runs wrote.",
              options.settings.in_place);
  add_run_settings(parser, options.settings);
}

std::vector<runner::Target> targets_of(const Parser& parser, const Operands& operands) {
  if (!operands.command) {
    if (operands.paths.empty())
      parser.refuse("no target: name a scenario, a Python script or a notebook, or give a command after `--`");
    return runner::find_targets(operands.paths);
  }
  if (operands.command->empty()) parser.refuse("no command follows `--`");
  if (!operands.paths.empty()) {
    parser.refuse("give either targets or a command; a script with arguments goes as `-- python3 SCRIPT ARGUMENTS`");
  }
  return {runner::command_target(*operands.command)};
}

}  // namespace samebits::cli
