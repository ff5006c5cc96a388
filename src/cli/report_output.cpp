#include "src/cli/report_output.h"

#include <algorithm>
#include <iostream>

#include "audit/report/formats.h"
#include "audit/report/json.h"
#include "audit/report/text.h"
#include "src/cli/options.h"
#include "src/gate/manuals.h"
#include "src/runner/interruption.h"

namespace samebits::cli {
namespace {

// Then the message on standard error says all that there is to say.
bool only_bad_input(const report::Report& report) {
  return report.targets.size() == 1 && report.targets.front().bad_input && report.targets.front().findings.empty();
}

}  // namespace

void add_report_options(Parser& parser, Output& output, report::Report& report) {
  add_output_options(parser, output,
                     {Format::text, Format::json, Format::sarif, Format::junit, Format::markdown, Format::html,
                      Format::code_scanning});
  parser.flag("verbose,v", "In a text report, show the table of runs for every target.", output.verbose)
      .in_file(InFile::always);
  parser
      .choice("fail-on", "SEVERITY",
              "Exit 1 for a finding of this severity or higher: note, warning or error. Default: error.",
              {"note", "warning", "error"}, "severity",
              [&](std::size_t chosen) { report.fail_on = static_cast<audit::Severity>(chosen); })
      .in_file(InFile::always);
}

int print_report(const Output& output, const report::Report& report) {
  output.write([&](std::ostream& out, const report::Style& style) {
    switch (output.format) {
      case Format::text:
        if (!output.has_file() && only_bad_input(report)) return;
        return report::write_text(out, report, style, output.verbose ? report::Detail::verbose : report::Detail::brief);
      case Format::json:
        return report::write_json(out, report);
      case Format::sarif:
        return report::write_sarif(out, report, gate::all_manuals());
      case Format::code_scanning:
        return report::write_code_scanning(out, report, gate::all_manuals());
      case Format::junit:
        return report::write_junit(out, report);
      case Format::markdown:
        return report::write_markdown(out, report);
      case Format::html:
        return report::write_html(out, report);
    }
  });
  return exit_status(report);
}

void fill_report(const Output& output, report::Report& report, const std::vector<runner::Target>& targets,
                 const std::function<void()>& fill) {
  try {
    fill();
  } catch (const runner::Interrupted& interruption) {
    if (const auto* audit = dynamic_cast<const runner::InterruptedAudit*>(&interruption)) {
      report.targets.push_back(audit->report);
    }
    if (report.targets.empty()) throw;
    for (const runner::Target& target : targets) {
      if (std::ranges::find(report.targets, target.name, &report::TargetReport::target) != report.targets.end())
        continue;
      report.targets.push_back(
          {.target = target.name, .not_checked = {{"everything", "the audit was interrupted"}}, .incomplete = true});
    }
    print_report(output, report);
    std::cout.flush();  // the signal will end this process
    throw;
  }
}

int exit_status(const report::Report& report) {
  return std::array{kExitSuccess, kExitIncomplete, kExitFindings, kExitBadInput}.at(
      static_cast<std::size_t>(report::status(report)));
}

}  // namespace samebits::cli
