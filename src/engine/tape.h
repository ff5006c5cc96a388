// What reverse-mode differentiation remembers of a forward pass.
#pragma once

#include <span>
#include <unordered_set>

#include "src/engine/graph.h"

namespace samebits::engine {

class Builder;

struct Tape {
  struct Entry {
    Node node;  // its identity is relative to the tape
    std::vector<Value> inputs;
    Value output;
  };

  const Builder* builder = nullptr;  // a tape sees only the graph that it was opened in
  std::size_t depth = 0;             // the number of scopes outside it
  std::unordered_set<const Variable*> variables;
  std::unordered_set<const ValueData*> watched;
  std::vector<Entry> entries;

  bool watches_any(std::span<const Value> values) const {
    for (const Value& value : values) {
      if (watched.contains(value.get())) return true;
    }
    return false;
  }
};

inline bool reads_any(const Graph& graph, const std::unordered_set<const Variable*>& variables) {
  for (const Node& node : graph.nodes) {
    const auto* read = node.as<action::Read>();
    const auto* loop = node.as<action::While>();
    if (read != nullptr && variables.contains(read->variable)) return true;
    if (loop != nullptr && reads_any(*loop->body, variables)) return true;
  }
  return false;
}

}  // namespace samebits::engine
