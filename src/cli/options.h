// The options that several commands share.
#pragma once

#include "src/cli/output.h"
#include "src/cli/parser.h"
#include "src/runner/options.h"
#include "src/runner/targets.h"

namespace samebits::cli {

// --format, with text as the default, and --output.
void add_output_options(Parser& parser, Output& output,
                        const std::vector<Format>& formats = {Format::text, Format::json});
void add_run_settings(Parser& parser, runner::RunSettings& settings);
void add_experiment_settings(Parser& parser, runner::RunSettings& settings);  // without --python and --record
void add_cell_options(Parser& parser, runner::Cell& cell);
void add_audit_options(Parser& parser, runner::AuditOptions& options);

// "cpu", "opencl" or "opencl:N". Throws runner::InputError.
std::string parse_device(const std::string& text);

// The targets that the paths stand for, or the one command. Never empty.
std::vector<runner::Target> targets_of(const Parser& parser, const Operands& operands);

// Stores the value as it is, which must not be empty.
template <class Destination>
Parser::Handler store(Destination& destination) {
  return [&destination](const std::string& value) {
    if (value.empty()) throw runner::InputError("the value is empty");
    destination = value;
  };
}

}  // namespace samebits::cli
