// Gives each run the same standard input: the whole of this process's standard input.
//
// A file is reopened for each run. A pipe or a socket is forwarded through a new pipe, and its data is kept for later
// runs. Only the bytes that a program has read are consumed. So an input that never closes blocks nothing, and a shell
// loop around samebits keeps the lines that no program read.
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
