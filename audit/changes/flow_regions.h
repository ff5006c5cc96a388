// A region is the part in which two aligned graphs differ, on the way to one input of a paired node. It is found by
// walking back from that input on both sides, as far as paired nodes.
#pragma once

#include "audit/changes/flow_alignment.h"

namespace samebits::changes {

struct Region {
  Both<Edge> end;
  Both<std::vector<int>> nodes;  // in order
  std::vector<int> entries;      // the paired nodes of B whose results enter it, on either side
  bool is_pair = false;          // it is just one pair of twins, whose arguments or results differ
  Both<std::vector<int>> own;    // the nodes for which the other side has none with the same op, shapes and arguments

  // Both sides have the same ops with the same arguments.
  bool same_code() const { return own[kA].empty() && own[kB].empty(); }
};

Region region_behind(const Alignment& alignment, Edge in_b);
// The region for an input whose producers are twins: just those two nodes.
Region pair_behind(const Alignment& alignment, const Both<Edge>& edges);

// Finds a variant (twins with different arguments) that feeds a region which also has ops on other lines. Those ops are
// then a separate change. Returns the inputs at which each side first reads the variant's result.
std::optional<Both<Edge>> variant_entering(const Alignment& alignment, const Region& region);
// The region without that variant.
Region behind_variant(const Alignment& alignment, Region region, int variant);

// Whether the node's twin has different arguments.
bool is_variant(const Alignment& alignment, int in_b);

// Whether either side has a node of this role.
bool holds(const Alignment& alignment, const Region& region, FlowRole role);

}  // namespace samebits::changes
