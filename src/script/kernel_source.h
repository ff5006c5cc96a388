// The OpenCL C of sb.kernel. Its includes are resolved here, since the compiler would open any file for it.
#pragma once

#include <string>

#include "src/script/scenario.h"

namespace samebits::script {

// Gives `source`, or else the text of `file`, with each `#include "FILE"` replaced by that file. Any other directive
// that reads a file becomes an #error, so it does no harm in a comment or under a false #if.
std::string kernel_source(const RunOptions& options, const std::string& source, const std::string& file);

}  // namespace samebits::script
