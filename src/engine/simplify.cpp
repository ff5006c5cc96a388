#include "src/engine/simplify.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "audit/trace/digest.h"

namespace samebits::engine {
namespace {

// Tracks which slots can be dead, and why, in one pass over the nodes.
class Liveness {
 public:
  explicit Liveness(const Graph& graph) : conditions_(graph.types.size()) {}

  const Condition& of(int slot) const { return conditions_[slot]; }

  Condition visit(const Node& node) {
    Condition condition = node.guard >= 0 ? of(node.guard) : Condition{};
    if (node.as<action::Merge>() != nullptr) {
      unite(condition, of(node.inputs.back()));
    } else if (node.as<action::Accumulate>() == nullptr) {
      for (const int input : node.inputs) unite(condition, of(input));
    }
    for (const int output : node.outputs) {
      conditions_[output] = condition;
      if (may_give_nothing(node)) unite(conditions_[output], {output});
    }
    return condition;
  }

 private:
  bool may_give_nothing(const Node& node) const {
    if (const auto* sample = node.as<action::Sample>()) return sample->initialises != nullptr;
    if (node.as<action::Accumulate>() != nullptr) return !of(node.inputs[0]).empty() && !of(node.inputs[1]).empty();
    return node.as<action::Test>() != nullptr;
  }

  static void unite(Condition& condition, const Condition& other) {
    Condition both;
    std::set_union(condition.begin(), condition.end(), other.begin(), other.end(), std::back_inserter(both));
    condition = std::move(both);
  }

  std::vector<Condition> conditions_;
};

bool same_constant(const Value& left, const Value& right) {
  if (left == right) return true;
  if (left->type() != right->type() || left->tensor.size() != 1) return false;
  const auto bytes = left->tensor.bytes();
  return std::equal(bytes.begin(), bytes.end(), right->tensor.bytes().begin());
}

class Merger {
 public:
  explicit Merger(Graph& graph) : graph_(graph), liveness_(graph), replacement_(graph.types.size()) {
    std::iota(replacement_.begin(), replacement_.end(), 0);
  }

  void run() {
    std::vector<Node> nodes = std::exchange(graph_.nodes, {});
    for (Node& node : nodes) {
      for (int& input : node.inputs) input = replacement_[input];
      if (node.guard >= 0) node.guard = replacement_[node.guard];
      if (const auto* accumulate = node.as<action::Accumulate>();
          accumulate != nullptr && liveness_.of(node.inputs[0]) == liveness_.of(node.inputs[1])) {
        node.action = action::Compute(accumulate->add);
      }
      liveness_.visit(node);
      if (const int same = existing_slot(node); same >= 0) {
        replacement_[node.outputs[0]] = same;
      } else {
        graph_.nodes.push_back(std::move(node));
      }
    }
    for (int& output : graph_.outputs) output = replacement_[output];
  }

 private:
  // A slot that already holds what `node` would give, or -1.
  int existing_slot(const Node& node) {
    if (node.as<action::Alias>() != nullptr || node.as<action::Merge>() != nullptr) {
      return liveness_.of(node.inputs[0]) == liveness_.of(node.outputs[0]) ? node.inputs[0] : -1;
    }
    if (const auto* read = node.as<action::Read>()) {
      const auto [known, is_new] = reads_[read->variable].try_emplace(node.guard, node.outputs[0]);
      return is_new ? -1 : known->second;
    }
    if (const auto* assign = node.as<action::Assign>()) reads_.erase(assign->variable);
    if (node.as<action::While>() != nullptr) reads_.clear();
    return merge_with_earlier(node);
  }

  int merge_with_earlier(const Node& node) {
    const auto* compute = node.as<action::Compute>();
    const auto* constant = node.as<action::Constant>();
    if (compute == nullptr && constant == nullptr) return -1;
    std::vector<std::size_t>& candidates =
        candidates_[compute != nullptr ? hash(node, compute->call) : hash(*constant)];
    for (const std::size_t index : candidates) {
      Node& earlier = graph_.nodes[index];
      if (earlier.action.index() != node.action.index() || earlier.inputs != node.inputs ||
          earlier.guard != node.guard || earlier.pin != node.pin) {
        continue;
      }
      if (compute != nullptr ? earlier.as<action::Compute>()->call == compute->call
                             : same_constant(earlier.as<action::Constant>()->value, constant->value)) {
        if (compute != nullptr) earlier.merged.push_back(node.origin);
        return earlier.outputs[0];
      }
    }
    candidates.push_back(graph_.nodes.size());
    return -1;
  }

  static trace::Digest hash(const Node& node, const ops::Call& call) {
    const auto digest = [](const auto& list) { return trace::digest_bytes(std::as_bytes(std::span(list))); };
    return trace::combine(trace::combine(trace::digest_text(call.op->name), digest(node.inputs)),
                          digest(call.attributes.begin));
  }

  static trace::Digest hash(const action::Constant& constant) {
    const ops::Tensor& tensor = constant.value->tensor;
    return tensor.size() == 1 ? trace::digest_bytes(tensor.bytes()) : std::hash<Value>()(constant.value);
  }

  Graph& graph_;
  Liveness liveness_;
  std::vector<int> replacement_;
  std::unordered_map<trace::Digest, std::vector<std::size_t>> candidates_;
  std::unordered_map<const Variable*, std::map<int, int>> reads_;  // since the last write, by guard
};

bool has_effect(const Node& node) {
  return node.outputs.empty() || node.as<action::Sample>() != nullptr || node.as<action::While>() != nullptr ||
         node.as<action::Test>() != nullptr;
}

void remove_dead_code(Graph& graph) {
  std::vector<bool> needed(graph.types.size());
  for (const int output : graph.outputs) needed[output] = true;
  const auto is_dead = [&](const Node& node) { return !has_effect(node) && !needed[node.outputs[0]]; };
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (is_dead(*node)) continue;
    for (const int input : node->inputs) needed[input] = true;
  }
  std::erase_if(graph.nodes, is_dead);
}

}  // namespace

void simplify(Graph& graph) {
  Merger(graph).run();
  remove_dead_code(graph);
}

std::vector<Condition> run_conditions(const Graph& graph) {
  Liveness liveness(graph);
  std::vector<Condition> conditions;
  conditions.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) conditions.push_back(liveness.visit(node));
  return conditions;
}

}  // namespace samebits::engine
