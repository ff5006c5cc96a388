// The child process of a scenario's run: the other side of runner::scenario_command.
#include <cstring>
#include <iostream>
#include <sstream>

#include "audit/trace/writer.h"
#include "base/files.h"
#include "src/cli/options.h"
#include "src/runner/scenario_run.h"
#include "src/script/scenario.h"

namespace samebits::cli {
namespace {

std::pair<std::int64_t, trace::Identity> parse_probe(const std::string& text) {
  std::pair<std::int64_t, trace::Identity> probe;
  char colon = 0;
  if (!(std::istringstream(text) >> probe.first >> colon >> probe.second))
    throw runner::InputError("not STEP:IDENTITY");
  return probe;
}

void write_result(const std::filesystem::path& file, script::RunResult result, bool with_metrics) {
  trace::Writer writer(file, {"scenario", SAMEBITS_VERSION});
  if (!with_metrics) result.metrics.clear();
  std::int64_t step = trace::kSetupStep;
  for (script::MetricRecord& metric : result.metrics) {
    if (std::exchange(step, metric.step) != metric.step) writer.write(trace::Step{step});
    writer.write(trace::Metric{.name = metric.name,
                               .value = {.dtype = metric.dtype, .shape = metric.shape},
                               .values = std::move(metric.values),
                               .integers = std::move(metric.integers)});
  }
  writer.write(result.end);
}

}  // namespace

int replay_command(const Arguments& arguments) {
  script::RunOptions options;
  runner::RunSettings settings;
  runner::Cell cell;
  std::filesystem::path result_file;
  bool with_metrics = false;
  Parser parser(std::string(runner::kReplayCommand),
                {{"[OPTIONS]"}, "Internal: runs a scenario for `samebits run` and `samebits audit`."});
  add_run_settings(parser, settings);
  add_cell_options(parser, cell);
  parser.option("scenario", "FILE", "", store(options.file));
  parser.option("result", "FILE", "", store(result_file));
  parser.option("overrun-note", "FILE", "", store(options.overrun_note));
  parser.flag("metrics", "", with_metrics);
  parser.option("trace-file", "FILE", "", store(options.trace_file));
  parser.option("checkpoints", "DIR", "", store(options.checkpoint_dir));
  parser.option("stop-after-step", "N", "", [&](const std::string& n) { options.stop_after_step = parse_integer(n); });
  parser.repeatable("probe", "STEP:IDENTITY", "",
                    [&](const std::string& op) { options.probe_at.push_back(parse_probe(op)); });
  parser.option("perturb", "FILE", "", [&](const std::string& file) {
    const std::string bytes = base::read_file(file);
    options.perturbed.resize(bytes.size() / sizeof(std::uint64_t));
    std::memcpy(options.perturbed.data(), bytes.data(), options.perturbed.size() * sizeof(std::uint64_t));
    options.probe = false;
  });
  parser.repeatable("flow-step", "N", "", [&](const std::string& n) { options.flow_steps.insert(parse_integer(n)); });
  parser.option("flow-values", "DIR", "", store(options.flow_values));
  parser.option("flow-saves", "FILE", "", store(options.flow_saves));
  parser.option("flow-splices", "FILE", "", store(options.flow_splices));
  parser.option("data-folder", "DIR", "", store(options.data_folder));
  parser.flag("pin", "", options.pin);
  parser.option("capture", "DIR", "", store(options.capture_dir));
  parser.parse_operands(arguments, 0, 0, "no arguments");

  options.mode = cell.mode.value_or(options.mode);
  options.device = cell.device.value_or(options.device);
  options.threads = cell.threads.value_or(options.threads);
  options.numerics = settings.numerics;
  options.seed = settings.seed;
  options.params = settings.params;
  options.max_steps = settings.max_steps;
  options.limits = settings.limits;
  options.timeout = settings.timeout;
  options.print = [](std::string_view text) { std::cout << text << std::flush; };
  write_result(result_file, script::run_scenario(options), with_metrics);
  return kExitSuccess;
}

}  // namespace samebits::cli
