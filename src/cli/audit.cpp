// `samebits audit`
#include "src/runner/audit.h"

#include "audit/report/json.h"
#include "audit/report/text.h"
#include "src/cli/options.h"
#include "src/runner/console.h"

namespace samebits::cli {
namespace {

constexpr const char* kIntroduction = R"(Usage: samebits audit [OPTIONS] TARGET...
       samebits audit [OPTIONS] -- COMMAND...

Runs each target several times, changing one factor at a time, and reports what makes it irreproducible.
A TARGET is a .lua scenario, a folder of them, a .py script, or traces from `samebits run --trace`.
A COMMAND is anything that starts Python; {run_dir} in it becomes a fresh folder for each run.)";

int exit_status(report::Status status) {
  return std::array{kExitSuccess, kExitIncomplete, kExitFindings, kExitBadInput}.at(static_cast<std::size_t>(status));
}

// Then the message on standard error says all that there is to say.
bool only_bad_input(const report::Report& report) {
  return report.targets.size() == 1 && report.targets.front().bad_input && report.targets.front().findings.empty();
}

}  // namespace

int audit_command(const Arguments& arguments) {
  runner::AuditOptions options;
  report::Report report;
  Output output;
  Parser parser("audit", kIntroduction);
  add_output_options(parser, output);
  parser.option(
      "fail-on", "SEVERITY", "Exit 1 from this severity up: note, warning or error. Default: error.",
      [&](const std::string& value) {
        report.fail_on = static_cast<audit::Severity>(parse_choice(value, {"note", "warning", "error"}, "severity"));
      });
  add_audit_options(parser, options);
  const std::vector<runner::Target> targets = targets_of(parser, parser.parse(arguments));
  if (options.resume_command && !options.resume_at) parser.refuse("--resume-command needs --resume-at STEP");

  for (const runner::Target& target : targets) {
    const report::TargetReport& result = report.targets.emplace_back(runner::audit_target(target, options));
    if (result.bad_input) runner::notice("error: " + report::describe(*result.bad_input));
  }
  output.write([&](std::ostream& out, const report::Style& style) {
    if (output.format == Format::json) {
      report::write_json(out, report);
    } else if (output.has_file() || !only_bad_input(report)) {
      report::write_text(out, report, style);
    }
  });
  return exit_status(report::status(report));
}

}  // namespace samebits::cli
