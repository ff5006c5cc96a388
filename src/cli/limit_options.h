// The options that bound what a scenario may use.
#pragma once

#include "src/cli/parser.h"
#include "src/script/run_limits.h"

namespace samebits::cli {

void add_limit_options(Parser& parser, script::Limits& limits);

}  // namespace samebits::cli
