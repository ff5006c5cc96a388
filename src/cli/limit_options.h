// The options that bound what a scenario may use.
#pragma once

#include "src/cli/parser.h"
#include "src/script/run_limits.h"

namespace samebits::cli {

void add_limit_options(Parser& parser, script::Limits& limits);

// "512M", "1.5GiB", "64 kb". Throws InputError.
std::size_t parse_size(const std::string& text);

}  // namespace samebits::cli
