// The error that a system call of the program is to fail with.
#pragma once

#include <cerrno>

namespace samebits::isolation {

struct Failure {
  int error = 0;
};

// Passes on the result of a system call that was made on the program's behalf, or throws its error.
template <typename Result>
Result or_fail(Result result) {
  if (result < 0) throw Failure{errno};
  return result;
}

}  // namespace samebits::isolation
