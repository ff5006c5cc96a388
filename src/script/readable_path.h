// Which files a scenario may read. It can write none but its checkpoints, in a folder that the user chose.
#pragma once

#include <filesystem>
#include <string>

#include "src/script/scenario.h"

namespace samebits::script {

// A path as the script wrote it: relative to its folder, and inside that or a path given by --param. Throws
// ScriptError.
std::filesystem::path readable_path(const RunOptions& options, const std::string& path);

}  // namespace samebits::script
