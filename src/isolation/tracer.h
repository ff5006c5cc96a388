// Keeps a program from changing the real files, by standing between it and the kernel.
//
// A seccomp filter stops each thread of the program, and of all its descendants, at the system calls that name a file.
// The tracer lets the call go ahead, points it at the run's layer, or answers it itself. That needs no privilege and no
// mount, and holds for static programs and cleared environments alike. Reads, writes and memory maps are never stopped.
// The kernel kills the program if the tracer dies.
#pragma once

#include <unordered_map>

#include "src/isolation/translator.h"

namespace samebits::isolation {

class Tracer {
 public:
  explicit Tracer(Places places) : layer_(std::move(places)), translator_(layer_) {}

  // Traces a child, which must then call stop_at_file_calls. Gives false and sets errno if the kernel refuses.
  static bool attach(pid_t child);

  // Takes each status that waitpid gives, and lets a stopped thread go on.
  void handle(pid_t thread, int status);

  // Call it once the program has ended.
  void finish() const { layer_.save(); }

 private:
  // A call that was changed, and whose registers must be put back when it returns.
  struct Changed {
    Thread entered;
    Decision decision;
    bool maps_scratch = false;
  };
  struct ThreadState {
    std::uint64_t scratch = 0;  // memory of the thread's own, for the paths that replace the program's
    std::optional<Changed> changed;
  };

  void enter_call(pid_t id);
  void leave_call(pid_t id);

  Layer layer_;
  Translator translator_;
  std::unordered_map<pid_t, ThreadState> threads_;
};

}  // namespace samebits::isolation
