// `samebits diff`
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "audit/findings/analysis.h"
#include "audit/report/json.h"
#include "audit/report/source.h"
#include "audit/report/text.h"
#include "src/cli/options.h"

namespace samebits::cli {
namespace {

using report::Colour;
using report::Json;

constexpr const char* kDiffHelp = R"(Usage: samebits diff [OPTIONS] A B

Shows where two runs part, and why. A and B are trace files, or folders from `samebits run --trace`.
Exits 1 if they differ, and 3 if they agree as far as a trace that is cut short goes.)";

std::string_view verdict(const audit::RunDiff& comparison) {
  if (!comparison.same) return "different";
  return comparison.cut_short ? "incomplete" : "same";
}

void write_text(std::ostream& out, const audit::RunDiff& comparison, const report::Style& style) {
  for (const std::string& setting : comparison.differing_settings) {
    out << style.paint(Colour::dim, "setting differs:") << ' ' << report::printable(setting) << '\n';
  }
  if (comparison.same) {
    out << (comparison.cut_short
                ? style.paint(Colour::yellow, "incomplete") + ": a trace is cut short; up to there the runs agree\n"
                : style.paint(Colour::green, "same") + ": the runs agree\n");
    return;
  }
  if (!comparison.location.file.empty())
    out << style.paint(Colour::bold, report::place(comparison.location) + ":") << ' ';
  out << style.paint(Colour::red, comparison.step ? fmt::format("the runs differ from step {}", *comparison.step)
                                                  : "the runs differ")
      << '\n';
  report::write_source_line(out, comparison.location, style);
  out << "  " << style.paragraph(comparison.summary, 2) << '\n';
  if (comparison.cut_short) out << "  A trace is cut short.\n";
  for (const audit::Finding& finding : comparison.findings) {
    out << '\n';
    report::write_text(out, finding, style);
  }
}

void write_json(std::ostream& out, const audit::RunDiff& comparison) {
  Json findings = Json::array();
  for (const audit::Finding& finding : comparison.findings) findings.push_back(report::json_of(finding));
  report::write_document(out, {{"verdict", verdict(comparison)},
                               {"cut_short", comparison.cut_short},
                               {"differing_settings", comparison.differing_settings},
                               {"step", comparison.step ? Json(*comparison.step) : Json()},
                               {"location", report::json_of(comparison.location)},
                               {"summary", comparison.summary},
                               {"findings", findings}});
}

}  // namespace

int diff_command(const Arguments& arguments) {
  Output output;
  Parser parser("diff", kDiffHelp);
  add_output_options(parser, output);
  const Arguments paths = parser.parse_operands(arguments, 2, 2, "two traces");
  const runner::Traces left = runner::traces_at(paths[0]);
  audit::RunDiff comparison = audit::compare_runs(left, runner::traces_at(paths[1]));
  report::apply_allow_comments(comparison.findings);
  output.write([&](std::ostream& out, const report::Style& style) {
    if (output.format == Format::json) {
      write_json(out, comparison);
    } else {
      write_text(out, comparison, style);
    }
  });
  if (!comparison.same) return kExitFindings;
  return comparison.cut_short ? kExitIncomplete : kExitSuccess;
}

}  // namespace samebits::cli
