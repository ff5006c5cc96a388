// `samebits bench`
#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "base/error.h"
#include "src/bench/formats.h"
#include "src/cli/options.h"

namespace samebits::cli {
namespace {

const Usage kBenchUsage{
    {"[OPTIONS] FILE", "[OPTIONS] OLD... NEW"},
    "Makes a report from Google Benchmark's JSON, as `scripts/bench` writes it: the medians and their spread, the "
    "speed-ups over baselines, the cost of reproducible numerics, and the machine. Given several files, it reports on "
    "the last and compares it with all the others taken together."};

double parse_percentage(std::string_view text) {
  const std::string_view digits = text.substr(0, text.size() - (text.ends_with('%') ? 1 : 0));
  double percent = 0;
  const std::from_chars_result parsed = std::from_chars(digits.data(), digits.data() + digits.size(), percent);
  if (parsed.ec != std::errc() || parsed.ptr != digits.data() + digits.size() || !std::isfinite(percent) ||
      percent < 0) {
    throw runner::InputError(fmt::format("'{}' is not a percentage of 0 or more", text));
  }
  return percent / 100;
}

std::vector<bench::Results> read_benchmark_runs(const Arguments& files, const Output& output) {
  std::vector<bench::Results> runs;
  for (const std::string& file : files) {
    try {
      runs.push_back(bench::read_results(file));
    } catch (const base::Error& error) {
      throw runner::InputError(error.what());
    }
    if (output.has_file() && output.replaces(file)) {
      throw runner::InputError(file + ": the report will not replace the results that it is made from");
    }
  }
  return runs;
}

}  // namespace

int bench_command(const Arguments& arguments) {
  Output output;
  double threshold = 0.05;
  bool fail_on_regression = false;
  Parser parser("bench", kBenchUsage);
  add_output_options(parser, output, {Format::text, Format::json, Format::markdown, Format::html});
  parser.flag("fail-on-regression",
              "Exit 1 if a benchmark is slower than before; exit 3 if one now fails, or none can be compared.",
              fail_on_regression);
  parser.option("threshold", "PERCENT", "Ignore changes smaller than this, even if they exceed the noise. Default: 5.",
                [&](const std::string& value) { threshold = parse_percentage(value); });
  const Arguments files = parser.parse_operands(arguments, 1, SIZE_MAX, "one or more JSON files");
  if (fail_on_regression && files.size() == 1) parser.refuse("--fail-on-regression needs two files: OLD NEW");

  const bench::Report report = bench::make_report(read_benchmark_runs(files, output), threshold);
  output.write([&](std::ostream& out, const report::Style& style) {
    if (output.format == Format::json) return bench::write_json(out, report);
    if (output.format == Format::markdown) return bench::write_markdown(out, report);
    if (output.format == Format::html) return bench::write_html(out, report);
    bench::write_text(out, report, style);
  });
  if (!fail_on_regression || report.status() == bench::Status::passed) return kExitSuccess;
  return report.status() == bench::Status::regressed ? kExitFindings : kExitIncomplete;
}

}  // namespace samebits::cli
