// Keeps a program from changing the real files, by intercepting its system calls with ptrace.
//
// An audit runs a program several times, and no run may harm the user's files or see what another run wrote. A seccomp
// filter (call_table.h) stops each thread of the program, and of all its descendants, at the system calls that name a
// file. The translator (translator.h) resolves the path in the run's view, and the tracer does one of three things:
// - It lets the call go ahead unchanged.
// - It redirects the call to the run's layer (layer.h). The new path is written to scratch memory that is mapped in the
//   thread on first use, and the registers are restored when the call returns.
// - It skips the call and supplies the result, as for a rename that the layer has carried out.
//
// That needs no privilege and no mount, and also holds for static programs and cleared environments. Reads, writes and
// memory maps are never stopped. The tracer fails safe: it kills a thread whose call it cannot change, and the kernel
// kills the program if the tracer dies.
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
