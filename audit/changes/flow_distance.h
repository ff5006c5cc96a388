// How far apart two tensors are, judged against the rounding error that was measured for each of them.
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
  bool comparable = true;  // they have the same shape, so one can be spliced in for the other
  double relative = 1;

  bool identical() const { return level == Level::equal && same_bits; }
};

Distance distance_at(const Both<const Stretch*>& graphs, const Both<Edge>& edges);

}  // namespace samebits::changes
