#pragma once

#include <stdexcept>

namespace samebits::base {

// A file could not be read or written. The message names the file, the line where there is one, and the cause.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace samebits::base
