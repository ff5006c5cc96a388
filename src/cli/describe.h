// What `samebits __describe` prints. The man page and the completions are generated from it.
#pragma once

#include <ostream>

#include "src/cli/parser.h"

namespace samebits::cli {

struct CommandDescription {
  std::string_view name;
  std::string_view operands;
  std::string_view summary;
  Help help;
};

struct ProgramDescription {
  std::string_view summary;
  Names examples;
  std::string_view exit_status;
  std::vector<CommandDescription> commands;
};

// As JSON.
void write_description(std::ostream& out, const ProgramDescription& program);

}  // namespace samebits::cli
