// What other commands need to know of `samebits gate`.
#pragma once

#include "src/cli/parser.h"

namespace samebits::cli {

// They include all those of `audit`, and so are the keys of [tool.samebits].
std::vector<Option> gate_options();

}  // namespace samebits::cli
