// Pairs the nodes of two data-flow graphs by what they compute from what, never by their lines or names.
//
// An edit may rename and move anything, and replace any subgraph with another. Two paired nodes are twins. The aligner
// finds them in three ways:
// 1. Landmarks pair by their step, role and parameter. These are the losses, gradients, updates and parameters.
// 2. Pairs propagate forward: two nodes with the same op, equal arguments and paired inputs are twins. A's nodes are
//    numbered so that equal computations share a number, which lets B compute twice what A computes once.
// 3. Where propagation stops, the graphs differ. The aligner then searches the unpaired ancestors of the next landmark
//    for the cheapest join: two nodes with the same op and shapes at which the graphs agree again. The price grows with
//    the number of nodes that the join skips, and with mismatched inputs and arguments.
//
// The nodes that a join skips form a region (flow_regions.h), and no later join may use them. Twins from a join may
// have different arguments; such a pair is called a variant. If the versions split a step's batch differently, no joins
// are sought on the way to its gradients (layouts.h).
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
  std::set<std::int64_t> other_layout;               // the steps in which the versions split the batch differently

  bool is_paired(std::size_t side, int node) const;
  int in_b(std::size_t side, int node) const { return side == kB ? node : twin_in_b.at(numbers[node]); }
  Both<Edge> edges(Edge in_b) const { return {Edge{twin_in_a[in_b.node], in_b.input}, in_b}; }
  // Whether both read the same part of the same result of paired nodes.
  bool reads_twins(const Both<Edge>& edges, bool in_any_view = false) const;
};

Alignment align_flows(const Both<const Stretch*>& graphs, const AlignmentHints& hints);

}  // namespace samebits::changes
