// The one exception that the library throws, apart from std::bad_alloc.
#pragma once

#include <stdexcept>

#pragma GCC visibility push(default)
namespace samebits {

struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace samebits
#pragma GCC visibility pop
