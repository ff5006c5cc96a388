// The part of two graphs in which they differ, on the way to one input of a paired node.
#pragma once

#include "audit/changes/flow_alignment.h"

namespace samebits::changes {

struct Region {
  Both<Edge> end;
  Both<std::vector<int>> nodes;  // in order
  std::vector<int> entries;      // the paired nodes of B whose results enter it, on either side
  bool is_pair = false;          // its nodes are twins, with other arguments or other results
  Both<std::vector<int>> own;    // the nodes that have no like on the other side

  // Both sides have the same ops with the same arguments.
  bool same_code() const { return own[kA].empty() && own[kB].empty(); }
};

Region region_behind(const Alignment& alignment, Edge in_b);
// For an input that twins gave.
Region pair_behind(const Alignment& alignment, const Both<Edge>& edges);

// Where each side first reads the result of twins with other arguments, if the region has further ops on other lines.
// Those ops are then a change of their own.
std::optional<Both<Edge>> variant_entering(const Alignment& alignment, const Region& region);
// The region without those twins.
Region behind_variant(const Alignment& alignment, Region region, int variant);

// Whether the node is paired with one that has other arguments.
bool is_variant(const Alignment& alignment, int in_b);

// Whether either side has a node of this role.
bool holds(const Alignment& alignment, const Region& region, FlowRole role);

}  // namespace samebits::changes
