// Joins a command line with [tool.samebits] in pyproject.toml. docs/configuration.md has the rules.
//
// Each key of the table is an option of the command, and its value goes through that option's own handler. An option
// on the command line replaces its key. When the targets come from the file, this process moves to the file's folder,
// so that the runs and the lock's keys are the same wherever samebits was started.
#pragma once

#include <filesystem>

#include "src/cli/parser.h"
#include "src/runner/targets.h"

namespace samebits::cli {

struct Selection {
  std::vector<runner::Target> targets;  // never empty
  Names paths;                          // that named them
  std::filesystem::path project;        // the way to the file's folder; empty without a file, or when already there
  std::filesystem::path moved_to;       // the way from where samebits started to the working folder, if it moved
  std::string notice;                   // says which file is in use, if any
};

// Declares --config and --no-config.
void add_configuration_options(Parser& parser);

// Calls the parser's handlers. `keys` are all the options that the file may hold; those that this parser lacks belong
// to another command. Throws runner::InputError or HelpRequested.
Selection parse_configured(Parser& parser, const Arguments& arguments, const std::vector<Option>& keys);

}  // namespace samebits::cli
