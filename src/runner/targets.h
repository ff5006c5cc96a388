// What the paths on a command line stand for.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace samebits::runner {

using Traces = std::vector<std::filesystem::path>;  // of one run

struct Target {
  enum class Kind : std::uint8_t { scenario, program, recorded, invalid };
  Kind kind = Kind::invalid;
  std::string name;                  // for a script, its path
  std::vector<std::string> command;  // a program that is no single script
  std::vector<Traces> runs;          // recorded
  std::string problem;               // invalid
};

// Expands folders, and gathers traces that belong together. A path that names nothing usable gives an invalid target.
std::vector<Target> find_targets(const std::vector<std::string>& paths);

Target command_target(const std::vector<std::string>& command);

// The traces in the file or folder `path`. Throws InputError when there are none.
Traces traces_at(const std::string& path);

}  // namespace samebits::runner
