// Gives each run the same standard input: all of this process's own.
//
// A file is opened anew for each run. A pipe or a socket is passed on through a pipe of the run's own, and kept for
// the later runs. Only what a program has read is taken from it, so one that never closes holds nothing up, and a shell
// loop around samebits keeps the lines that no program wanted.
#pragma once

#include <poll.h>

#include <cstdint>

#include "base/descriptor.h"

namespace samebits::runner {

class InputFeed {
 public:
  InputFeed();
  InputFeed(const InputFeed&) = delete;
  ~InputFeed();

  // Call it in the forked child. Gives the descriptor that the run is to read.
  int take_in_child() const;

  // What `advance` is waiting for.
  pollfd awaited() const;
  // Passes on what it can without blocking.
  void advance();

 private:
  void end();

  base::Descriptor reading_;  // stays open here too, so that a run that closes it raises no SIGPIPE
  base::Descriptor writing_;
  std::uint64_t passed_ = 0;
  bool starved_ = false;  // the run has read everything that has arrived
};

}  // namespace samebits::runner
