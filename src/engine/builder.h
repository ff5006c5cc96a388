// Collects the nodes of one graph while it is traced.
#pragma once

#include <span>
#include <unordered_map>

#include "src/engine/graph.h"

namespace samebits::engine {

class Builder {
 public:
  // `id` is unique in the run. `depth` is the number of scopes outside the graph.
  Builder(std::uint64_t id, const Builder* parent, std::size_t depth) : id_(id), parent_(parent), depth_(depth) {}

  std::size_t depth() const { return depth_; }
  std::size_t size() const { return graph_.nodes.size(); }

  // A symbolic value like `example`.
  Value add_argument(const ValueData& example);
  // Inputs may be tensors, which become constants, or values of enclosing graphs, which are captured.
  std::vector<Value> add(Node node, std::span<const Value> inputs);
  Graph finish(std::span<const Value> outputs, SiteId site);

  Value guard;                      // the guard of the nodes that are added next
  std::int64_t automatic_seed = 0;  // TensorFlow counts op seeds for each graph

 private:
  Value new_value(ops::Type type);
  int slot_of(const Value& value, SiteId site);
  bool encloses_this(std::uint64_t builder) const;

  std::uint64_t id_;
  const Builder* parent_;
  std::size_t depth_;
  Graph graph_;
  std::unordered_map<const ValueData*, int> outside_slots_;
};

// Throws when `value` is symbolic although its graph is no longer being traced.
[[noreturn]] void reject_leaked_value(SiteId site);

}  // namespace samebits::engine
