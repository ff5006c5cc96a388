// `samebits audit`
#include "src/runner/audit.h"

#include "src/cli/configuration.h"
#include "src/cli/gate.h"
#include "src/cli/options.h"
#include "src/cli/report_output.h"
#include "src/runner/console.h"

namespace samebits::cli {
namespace {

const Usage kAuditUsage{
    {"[OPTIONS] [TARGET...]", "[OPTIONS] -- COMMAND..."},
    "Runs each target several times, changing one factor at a time, and reports what makes it irreproducible.\n"
    "\n"
    "A TARGET is a .py script, an .ipynb notebook, a .lua scenario, a folder of scenarios, or traces from `samebits "
    "run --trace`. A COMMAND is anything that starts Python; {run_dir} in it becomes a fresh folder for each run.\n"
    "\n"
    "The table [tool.samebits] in pyproject.toml can hold the targets, commands and options. Those on the command line "
    "replace them."};

}  // namespace

int audit_command(const Arguments& arguments) {
  runner::AuditOptions options;
  report::Report report;
  Output output;
  Parser parser("audit", kAuditUsage);
  add_report_options(parser, output, report);
  add_audit_options(parser, options);
  add_configuration_options(parser);
  const Selection selection = parse_configured(parser, arguments, gate_options());
  const std::vector<runner::Target>& targets = selection.targets;
  if (options.resume_command && !options.resume_at) parser.refuse("--resume-command needs --resume-at STEP");
  if (!selection.notice.empty()) runner::notice(selection.notice);
  options.pictures = output.format == Format::html;

  fill_report(output, report, targets, [&] {
    for (const runner::Target& target : targets) {
      const report::TargetReport& result = report.targets.emplace_back(runner::audit_target(target, options));
      if (result.bad_input) runner::notice("error: " + report::describe(*result.bad_input));
    }
  });
  return print_report(output, report);
}

}  // namespace samebits::cli
