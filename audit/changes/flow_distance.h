// How far apart two tensors are, judged against the rounding errors that each run was measured to have there.
#pragma once

#include "audit/changes/flow_graph.h"

namespace samebits::changes {

struct Distance {
  enum class Level : std::uint8_t {
    equal,  // the precise values agree to nearly all their digits
    close,  // they differ by no more than rounding, as when a constant was rounded
    far,
  };
  Level level = Level::far;
  bool same_bits = false;
  bool comparable = true;  // they have one shape, so one can stand in for the other
  double relative = 1;

  bool identical() const { return level == Level::equal && same_bits; }
};

Distance distance_at(const Both<const Stretch*>& graphs, const Both<Edge>& edges);

}  // namespace samebits::changes
