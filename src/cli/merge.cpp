// `samebits merge`
#include "src/cli/commands.h"
#include "src/cli/report_output.h"
#include "src/gate/parts.h"

namespace samebits::cli {
namespace {

const Usage kMergeUsage{
    {"[OPTIONS] REPORT..."},
    "Joins the JSON reports of `samebits gate --shard I/N` into one report in any format, and exits as one gate over "
    "all the targets would. If a shard is missing, the report is incomplete."};

}  // namespace

int merge_command(const Arguments& arguments) {
  Output output;
  report::Report report;
  Parser parser("merge", kMergeUsage);
  bool partial = false;
  parser.flag("partial", "Accept a set of reports that lacks some shards.", partial);
  add_report_options(parser, output, report);
  const Arguments files = parser.parse_operands(arguments, 1, arguments.size(), "one JSON report or more");
  gate::merge_parts(files, report, partial);
  return print_report(output, report);
}

}  // namespace samebits::cli
