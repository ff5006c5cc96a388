// Pairs the nodes of two graphs by what they compute from what, and never by their lines or names.
//
// Nodes with one op, equal arguments and paired inputs pair at once. Where that stops, the graphs differ, and the
// aligner looks for the nearest two nodes at which they join again. Landmarks of training bound that search.
#pragma once

#include <set>

#include "audit/changes/flow_graph.h"

namespace samebits::changes {

using ParameterPairs = std::map<std::uint64_t, std::uint64_t>;  // A's number for each of B's parameters
ParameterPairs pair_parameters(const Both<const ProcessFlow*>& flows);

struct AlignmentHints {
  ParameterPairs parameters;
  bool other_ranks = false;
  // A's identity for each of B's nodes that an earlier round paired. Splices must not change the pairs.
  std::unordered_map<trace::Identity, trace::Identity> earlier;
};

struct Alignment {
  Both<const Stretch*> graphs{};
  std::vector<int> twin_in_a;                        // by B's node
  std::vector<std::uint64_t> numbers;                // by A's node: equal for nodes that compute the same from the same
  std::unordered_map<std::uint64_t, int> twin_in_b;  // by number
  std::set<std::int64_t> other_layout;               // the steps that split their batch otherwise

  bool is_paired(std::size_t side, int node) const;
  int in_b(std::size_t side, int node) const { return side == kB ? node : twin_in_b.at(numbers[node]); }
  Both<Edge> edges(Edge in_b) const { return {Edge{twin_in_a[in_b.node], in_b.input}, in_b}; }
  // Whether both read the same part of the same result of paired nodes.
  bool reads_twins(const Both<Edge>& edges, bool in_any_view = false) const;
};

Alignment align_flows(const Both<const Stretch*>& graphs, const AlignmentHints& hints);

}  // namespace samebits::changes
