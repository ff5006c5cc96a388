// Finds and reads the table [tool.samebits] of a pyproject.toml.
#pragma once

#include <filesystem>

#include "src/cli/parser.h"

namespace samebits::cli {

constexpr std::string_view kTargetsKey = "targets";
constexpr std::string_view kCommandsKey = "commands";

// One value as the command line would spell it. A list or a table gives one for each item, and `false` gives none.
struct Setting {
  std::string key;
  std::string value;
  std::string place;  // "file:line"
  Arguments command;  // of kCommandsKey, in place of `value`
};

struct Pyproject {
  std::filesystem::path file;  // as seen from the folder in which samebits was started
  std::vector<Setting> settings;
};

// Its keys are "targets", "commands" and the names of `options`. Both functions throw runner::InputError.
Pyproject read_pyproject(const std::filesystem::path& file, const std::vector<Option>& options);

// The nearest file with the table, from the working folder up to the top of its git checkout. A file that cannot be
// parsed is passed over, unless it shows the table's name or the command cannot do without the table (`needed`).
std::optional<Pyproject> find_pyproject(const std::vector<Option>& options, bool needed);

}  // namespace samebits::cli
