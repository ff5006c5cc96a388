// The supervisor is the process between samebits and one command.
//
// Killing a process group is not enough to end a job, since torchrun and mpirun give their workers groups of their own.
// The supervisor therefore adopts every orphan among the command's descendants, and kills them all when the command
// ends, when it gets SIGTERM, or when its parent dies. It is also the tracer of an isolated command.
#pragma once

#include <sys/types.h>

#include "src/runner/process.h"

namespace samebits::runner {

// What the supervisor writes to the `verdict` pipe. Only the first counts. There is none if the command was stopped
// early.
struct SupervisorVerdict {
  Exit::Kind kind = Exit::Kind::exited;
  int code = 0;
};

struct SupervisorPipes {
  int input = -1;
  int output = -1;
  int errors = -1;
  int verdict = -1;
};

// Call it in a forked child of `parent`.
[[noreturn]] void supervise(const Command& command, const SupervisorPipes& pipes, pid_t parent) noexcept;

}  // namespace samebits::runner
