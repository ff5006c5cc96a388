// Finds the line that made the data which later became a tensor. NumPy's ops are not recorded, but the values that the
// user's lines assign to variables are.
#pragma once

#include "audit/changes/steps.h"

namespace samebits::changes {

class HostData {
 public:
  void see(const Both<const StepEvents*>& step);
  // Moves a cause whose data came from the host to the first line that gave other values than in A.
  void trace_back(Cause& cause) const;

 private:
  Both<std::vector<Seen<trace::Op>>> unmatched_;
};

}  // namespace samebits::changes
