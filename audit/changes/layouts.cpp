#include "audit/changes/layouts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "audit/changes/first_cause.h"
#include "audit/changes/flow_wording.h"
#include "audit/findings/wording.h"

namespace samebits::changes {
namespace {

constexpr double kEqualSums = 1e-9;
constexpr double kEqualRoughSums = 1e-4;
constexpr double kParallel = 1e-4;

struct Sums {
  std::int64_t elements = 0;
  double total = 0;
  double squares = 0;

  bool agree(const Sums& other, double tolerance) const {
    return elements == other.elements && std::abs(squares - other.squares) <= tolerance * squares &&
           std::abs(total - other.total) <= tolerance * std::sqrt(squares * static_cast<double>(elements));
  }
};

// One op of the forward pass, over all the passes and ranks of a step.
struct SplitOp {
  int node = kNoNode;  // in the first pass
  Sums first;
  Sums all;
};

struct Passes {
  std::vector<int> losses;  // on this rank
  std::vector<SplitOp> ops;
};

const trace::FlowInput* result_of(const Stretch& graph, const Node& node) {
  for (const Edge& reader : node.consumers) {
    if (has_values(graph.input(reader)) && graph.input(reader).output == 0) return &graph.input(reader);
  }
  return nullptr;
}

Passes passes_of(const Stretch& own, std::vector<const Stretch*> ranks, std::int64_t step) {
  std::erase(ranks, &own);
  ranks.insert(ranks.begin(), &own);
  Passes passes;
  std::map<std::pair<std::uint64_t, std::size_t>, std::size_t> positions;  // by place, and execution within a pass
  for (const Stretch* graph : ranks) {
    std::map<std::uint64_t, std::size_t> executions;
    for (int index = 0; index < std::ssize(graph->nodes); ++index) {
      const Node& node = graph->nodes[index];
      if (node.moment.first != step || !node.live) continue;
      if (node.role == FlowRole::loss) executions.clear();
      if (node.role == FlowRole::loss && graph == &own) passes.losses.push_back(index);
      const trace::FlowInput* result = result_of(*graph, node);
      const bool computes = !node.is_landmark() || node.role == FlowRole::batch;
      if (node.by_autograd() || node.phase == FlowPhase::loading || !computes || result == nullptr) continue;
      const Sums sums{element_count(result->value), result->total, result->size * result->size};
      const std::pair key(node.place->id, executions[node.place->id]++);
      if (const auto known = positions.find(key); known != positions.end()) {
        Sums& all = passes.ops[known->second].all;
        all = {all.elements + sums.elements, all.total + sums.total, all.squares + sums.squares};
      } else if (graph == &own) {
        positions.emplace(key, passes.ops.size());
        passes.ops.push_back({index, sums, sums});
      }
    }
  }
  return passes;
}

// The ops whose sums match no op of the other side, and from which an unbroken chain of such ops leads to the loss.
std::vector<int> differing_ops(const Stretch& graph, const Passes& own, const Passes& other) {
  std::map<int, bool> differs{{own.losses.front(), true}};
  std::vector<int> found;
  for (auto op = own.ops.rbegin(); op != own.ops.rend(); ++op) {
    const Node& node = graph.nodes[op->node];
    const double tolerance = node.rough ? kEqualRoughSums : kEqualSums;
    const auto agrees = [&](const SplitOp& theirs) {
      return op->all.agree(theirs.all, tolerance) || op->first.agree(theirs.first, tolerance);
    };
    const bool leads_on = std::ranges::any_of(node.consumers, [&](const Edge& reader) { return differs[reader.node]; });
    differs[op->node] = leads_on && std::ranges::none_of(other.ops, agrees);
    if (differs[op->node] && op->first.elements > 1) found.push_back(op->node);
  }
  std::ranges::reverse(found);
  return found;
}

std::string layout_text(std::size_t passes, std::size_t ranks) {
  const std::string text = passes == 1 ? "one backward pass" : fmt::format("{} backward passes", passes);
  return ranks == 1 ? text : fmt::format("{} on each of {} ranks", text, ranks);
}

// The factor, if B's gradient is a multiple of A's.
std::optional<double> common_factor(const trace::FlowInput& a, const trace::FlowInput& b) {
  if (a.size == 0 || a.sketch.size() != b.sketch.size()) return std::nullopt;
  const double factor = b.size / a.size;
  for (std::size_t at = 0; at < a.sketch.size(); ++at) {
    if (std::abs(b.sketch[at] - factor * a.sketch[at]) > kParallel * b.size) return std::nullopt;
  }
  return factor;
}

// The op that scales the loss, or else the one that reduces the batch to it.
const Node& last_op_of(const Stretch& graph, int loss) {
  return graph.nodes[loss].producers.empty() ? graph.nodes[loss] : graph.nodes[graph.nodes[loss].producers.front()];
}

bool scales(const Node& node) { return !node.inputs.empty() && element_count(node.inputs.front().value) == 1; }

void blame_op(const Both<const Node*>& ops, const std::string& layouts, Cause& cause) {
  const Node& b = *ops[kB];
  const Location in_a = cause.locations[kA];
  cause = cause_at(b);
  cause.locations[kA] = ops[kA] != nullptr ? ops[kA]->place->location : in_a;
  const bool same_op = ops[kA] != nullptr && ops[kA]->place->op == b.place->op;
  const auto change = same_op ? compare_arguments(ops[kA]->arguments, b.arguments) : std::nullopt;
  if (b.role == FlowRole::draw) {
    cause.kind = Kind::draws;
    cause.same_code = true;
    cause.message = fmt::format("{} draws other values for the parts of a batch than for the whole: {}",
                                plain_op_name(*b.place), layouts);
  } else if (!b.from_model) {
    cause.kind = Kind::data;
    cause.same_code = true;
    cause.message = fmt::format("the parts of B's batch do not add up to A's batch: {}", layouts);
  } else if (change && change->numeric) {
    cause.message = fmt::format("{} has {}", plain_op_name(*b.place), change->text);
  } else if (same_op) {
    cause.message =
        fmt::format("{} gives a row other values in another batch, and {}", plain_op_name(*b.place), layouts);
  } else {
    cause.message = fmt::format("{} gives values that A does not have, and {}", plain_op_name(*b.place), layouts);
  }
}

}  // namespace

Cause describe_layout(const Alignment& alignment, const Ranks& ranks, Edge gradient, bool within_rounding) {
  const Both<const Stretch*>& graphs = alignment.graphs;
  const Node& meeting = graphs[kB]->nodes[gradient.node];
  const Both<Passes> passes{passes_of(*graphs[kA], ranks[kA], meeting.step()),
                            passes_of(*graphs[kB], ranks[kB], meeting.step())};
  const std::string layouts =
      fmt::format("B updates after {}, and A after {}", layout_text(passes[kB].losses.size(), ranks[kB].size()),
                  layout_text(passes[kA].losses.size(), ranks[kA].size()));
  const bool has_losses = !passes[kA].losses.empty() && !passes[kB].losses.empty();
  Cause cause = cause_at(has_losses ? graphs[kB]->nodes[passes[kB].losses.front()] : meeting);
  cause.message =
      layouts + (within_rounding ? ": the gradients are the same within rounding" : ": the gradients differ");
  if (!has_losses) return cause;
  cause.locations[kA] = graphs[kA]->nodes[passes[kA].losses.front()].place->location;
  if (within_rounding) return cause;

  const Both<std::vector<int>> ops{differing_ops(*graphs[kA], passes[kA], passes[kB]),
                                   differing_ops(*graphs[kB], passes[kB], passes[kA])};
  if (!ops[kB].empty()) {
    blame_op({ops[kA].empty() ? nullptr : &graphs[kA]->nodes[ops[kA].front()], &graphs[kB]->nodes[ops[kB].front()]},
             layouts, cause);
    return cause;
  }
  // Every row's values agree, so the parts' losses have the wrong weights.
  const std::optional<double> factor =
      common_factor(graphs[kA]->input(alignment.edges(gradient)[kA]), graphs[kB]->input(gradient));
  const Node& last = last_op_of(*graphs[kB], passes[kB].losses.front());
  if (scales(last) || !factor) {
    const Location backward = cause.locations[kB];
    cause = cause_at(last);
    cause.locations[kA] = last_op_of(*graphs[kA], passes[kA].losses.front()).place->location;
    if (backward != cause.locations[kB]) cause.related.push_back({backward, "the backward pass starts here"});
  }
  const Node* reduction = &last;
  while (scales(*reduction)) reduction = &graphs[kB]->nodes[reduction->producers.front()];
  if (reduction->place->location != cause.locations[kB])
    cause.related.push_back({reduction->place->location, "each part's loss is reduced here"});
  const std::string gradient_name = meeting.label.empty() ? "gradient" : "gradient of " + meeting.label;
  cause.message =
      factor ? fmt::format("{}; B's {} is {:.4g} times A's", layouts, gradient_name, *factor)
             : fmt::format(
                   "{}; every row's values agree, but the rows get other weights in the {}, as when means over "
                   "unequal counts are averaged",
                   layouts, gradient_name);
  return cause;
}

std::optional<Cause> describe_kept_gradient(const Alignment& alignment, Edge gradient) {
  const Both<Edge> edges = alignment.edges(gradient);
  Both<bool> keeps{};
  for (const std::size_t side : {kA, kB}) {
    const Stretch& graph = *alignment.graphs[side];
    const Node& sum = graph.nodes[graph.producer(edges[side])];
    if (!sum.by_autograd() || sum.producers.empty()) continue;
    const Node& earlier = graph.nodes[sum.producers.front()];
    keeps[side] = earlier.step() < sum.step() && earlier.from_model && sum.inputs.front().size > 0 &&
                  earlier.role != FlowRole::parameter;
  }
  if (keeps[kA] == keeps[kB]) return std::nullopt;
  Cause cause = cause_at(alignment.graphs[kB]->nodes[gradient.node]);
  cause.locations[kA] = alignment.graphs[kA]->nodes[edges[kA].node].place->location;
  cause.message = fmt::format("{} adds to the gradients of the step before, which {} has cleared",
                              keeps[kB] ? "B" : "A", keeps[kB] ? "A" : "B");
  return cause;
}

}  // namespace samebits::changes
