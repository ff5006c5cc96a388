// `samebits run`
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "audit/report/json.h"
#include "src/cli/options.h"
#include "src/runner/console.h"
#include "src/runner/single_run.h"

namespace samebits::cli {
namespace {

using report::Json;

const Usage kRunUsage{{"[OPTIONS] TARGET", "[OPTIONS] -- COMMAND..."},
                      "Runs a .py script, an .ipynb notebook, a .lua scenario or a command once, and prints its "
                      "metrics and the digest of its results."};

constexpr std::size_t kValuesInText = 8;

bool holds_integers(const trace::Metric& metric) {
  const std::string& dtype = metric.value.dtype;
  return dtype == "bool" || dtype == "int32" || dtype == "int64";
}

Json json_value(const trace::Metric& metric, std::size_t index) {
  if (index < metric.integers.size()) return metric.integers[index];
  const double value = metric.values[index];
  if (holds_integers(metric) && std::abs(value) < 0x1p63) return static_cast<std::int64_t>(value);
  return report::json_of(value);
}

std::size_t value_count(const trace::Metric& metric) { return std::max(metric.values.size(), metric.integers.size()); }

// The shortest digits that tell the value from its neighbours in float32, or in float64 if it is one.
std::string text_value(const trace::Metric& metric, std::size_t index) {
  if (index < metric.integers.size()) return std::to_string(metric.integers[index]);
  const double value = metric.values[index];
  const bool narrow = metric.value.dtype != "float64" && !holds_integers(metric);
  return narrow ? fmt::format("{}", static_cast<float>(value)) : fmt::format("{}", value);
}

std::string text_values(const trace::Metric& metric) {
  const std::size_t count = value_count(metric);
  std::vector<std::string> shown;
  for (std::size_t i = 0; i < std::min(count, kValuesInText); ++i) shown.push_back(text_value(metric, i));
  if (count > kValuesInText) shown.push_back(fmt::format("... ({} values)", count));
  return report::joined(shown, " ");
}

void write_text(std::ostream& out, const runner::RunSummary& run, const report::Style& style) {
  std::vector<std::vector<std::string>> rows{{"step", "metric", "values"}};
  for (const auto& [step, metric] : run.metrics) {
    rows.push_back({step == trace::kSetupStep ? "set-up" : std::to_string(step), metric.name, text_values(metric)});
  }
  if (!run.metrics.empty()) report::write_table(out, rows, style);
  if (!run.record.digest.empty()) out << "digest " << style.paint(report::Colour::bold, run.record.digest) << '\n';
}

// One metric a line, so that a long run needs no second copy in memory and still reads well.
void write_json(std::ostream& out, const runner::RunSummary& run) {
  out << fmt::format(R"({{"schema": {}, "digest": {}, "outcome": "{}", "metrics": [)", report::kJsonSchema,
                     report::json_line(run.record.digest.empty() ? Json() : Json(run.record.digest)),
                     report::name(run.record.ending));
  const char* separator = "\n";
  for (const auto& [step, metric] : run.metrics) {
    Json values = Json::array();
    for (std::size_t i = 0; i < value_count(metric); ++i) values.push_back(json_value(metric, i));
    out << std::exchange(separator, ",\n")
        << report::json_line({{"step", step},
                              {"name", metric.name},
                              {"dtype", metric.value.dtype},
                              {"shape", metric.value.shape},
                              {"values", std::move(values)}});
  }
  Json uncovered = Json::array();
  for (const audit::NotChecked& gap : run.record.uncovered) uncovered.push_back({{"what", gap.what}, {"why", gap.why}});
  out << "\n]" << (uncovered.empty() ? "" : R"(, "uncovered": )" + report::json_line(uncovered)) << "}\n";
}

}  // namespace

int run_command(const Arguments& arguments) {
  runner::SingleRun request;
  Output output;
  Parser parser("run", kRunUsage);
  add_output_options(parser, output);
  add_cell_options(parser, request.cell);
  parser.option("trace", "DIR", "Keep the trace in this folder, replacing that of an earlier run.",
                store(request.trace_dir));
  parser.option("checkpoints", "DIR", "The folder for a scenario's checkpoints. For a program, it becomes {run_dir}.",
                store(request.checkpoint_dir));
  parser.flag(
      "pin",
      "Make a program reproducible without editing it: generators that would take entropy or the time get seeds "
      "derived "
      "from --seed, and the hash seed, the order of folder listings and the thread count (--threads, or 1) are fixed.",
      request.settings.pin);
  add_run_settings(parser, request.settings);
  const std::vector<runner::Target> targets = targets_of(parser, parser.parse(arguments));
  if (targets.size() > 1) {
    parser.refuse(
        fmt::format("run takes one target, and got {}; a script with arguments goes as `-- python3 SCRIPT ARGUMENTS`",
                    targets.size()));
  }
  if (output.format == Format::json) request.echo = runner::Echo::to_stderr;

  runner::RunSummary run = runner::run_once(targets.front(), request);
  // A program has printed what it wants to be read.
  if (output.format == Format::text && targets.front().kind == runner::Target::Kind::program) run.metrics.clear();
  if (run.record.ending == report::Ending::script_error) throw runner::InputError(report::describe(run.record.failure));
  output.write([&](std::ostream& out, const report::Style& style) {
    if (output.format == Format::json) {
      write_json(out, run);
    } else {
      write_text(out, run, style);
    }
  });
  if (!run.record.uncovered.empty()) {
    runner::notice("this run's bits may differ on another machine: it left reproducible numerics, as said above");
  }
  if (run.record.succeeded()) return kExitSuccess;
  runner::notice(fmt::format("{}: incomplete: {}", targets.front().name, report::describe(run.record.failure)));
  return kExitIncomplete;
}

}  // namespace samebits::cli
