// `samebits merge`
#include "src/cli/commands.h"
#include "src/cli/report_output.h"
#include "src/gate/parts.h"

namespace samebits::cli {
namespace {

constexpr const char* kMergeIntroduction = R"(Usage: samebits merge [OPTIONS] REPORT...

Joins the JSON reports of `samebits gate --shard I/N` into one report in any format, with the exit status of the whole.
A missing shard makes it incomplete.)";

}  // namespace

int merge_command(const Arguments& arguments) {
  Output output;
  report::Report report;
  runner::AuditOptions unused;
  Parser parser("merge", kMergeIntroduction);
  bool partial = false;
  parser.flag("partial", "Do not ask for every shard.", partial);
  add_report_options(parser, output, report, unused);
  const Arguments files = parser.parse_operands(arguments, 1, arguments.size(), "one JSON report or more");
  gate::merge_parts(files, report, partial);
  return print_report(output, report);
}

}  // namespace samebits::cli
