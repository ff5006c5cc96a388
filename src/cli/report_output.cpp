#include "src/cli/report_output.h"

#include "audit/report/json.h"
#include "audit/report/text.h"
#include "src/cli/options.h"

namespace samebits::cli {
namespace {

// Then the message on standard error says all that there is to say.
bool only_bad_input(const report::Report& report) {
  return report.targets.size() == 1 && report.targets.front().bad_input && report.targets.front().findings.empty();
}

}  // namespace

void add_report_options(Parser& parser, Output& output, report::Report& report, runner::AuditOptions& /*options*/) {
  add_output_options(parser, output);
  parser.option(
      "fail-on", "SEVERITY", "Exit 1 from this severity up: note, warning or error. Default: error.",
      [&](const std::string& value) {
        report.fail_on = static_cast<audit::Severity>(parse_choice(value, {"note", "warning", "error"}, "severity"));
      });
}

int print_report(const Output& output, const report::Report& report) {
  output.write([&](std::ostream& out, const report::Style& style) {
    if (output.format == Format::json) {
      report::write_json(out, report);
    } else if (output.has_file() || !only_bad_input(report)) {
      report::write_text(out, report, style);
    }
  });
  return std::array{kExitSuccess, kExitIncomplete, kExitFindings, kExitBadInput}.at(
      static_cast<std::size_t>(report::status(report)));
}

}  // namespace samebits::cli
