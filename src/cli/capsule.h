// `samebits capsule`, and the child processes that run a capsule's op.
#pragma once

#include <string_view>

#include "src/cli/commands.h"

namespace samebits::cli {

// The internal command that replays a capsule into another: FILE REPLAYED DEVICE with-kernel|without-kernel
constexpr std::string_view kTryCapsuleCommand = "__try-capsule";

int capsule_command(const Arguments& arguments);
int try_capsule_command(const Arguments& arguments);
int shrink_command(const Arguments& arguments);

}  // namespace samebits::cli
