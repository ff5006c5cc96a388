// `samebits audit`
#include "src/runner/audit.h"

#include "src/cli/options.h"
#include "src/cli/report_output.h"
#include "src/runner/console.h"

namespace samebits::cli {
namespace {

constexpr const char* kAuditHelp = R"(Usage: samebits audit [OPTIONS] TARGET...
       samebits audit [OPTIONS] -- COMMAND...

Runs each target several times, changing one factor at a time, and reports what makes it irreproducible.
A TARGET is a .lua scenario, a folder of them, a .py script, or traces from `samebits run --trace`.
A COMMAND is anything that starts Python; {run_dir} in it becomes a fresh folder for each run.)";

}  // namespace

int audit_command(const Arguments& arguments) {
  runner::AuditOptions options;
  report::Report report;
  Output output;
  Parser parser("audit", kAuditHelp);
  add_report_options(parser, output, report, options);
  add_audit_options(parser, options);
  const std::vector<runner::Target> targets = targets_of(parser, parser.parse(arguments));
  if (options.resume_command && !options.resume_at) parser.refuse("--resume-command needs --resume-at STEP");

  fill_report(output, report, targets, [&] {
    for (const runner::Target& target : targets) {
      const report::TargetReport& result = report.targets.emplace_back(runner::audit_target(target, options));
      if (result.bad_input) runner::notice("error: " + report::describe(*result.bad_input));
    }
  });
  return print_report(output, report);
}

}  // namespace samebits::cli
