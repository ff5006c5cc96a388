// The entry point of the engine, through which every action of a script passes.
//
// Eager and graph mode must agree bit for bit, and give each op the same identity, so both use one path. Each action
// becomes a Node (graph.h) and goes to `emit`. While a graph is being traced the node is added to its Builder, and
// gives a symbolic value. Otherwise the Runtime executes it at once. In both cases it is then shown to the open tapes,
// which record the nodes that depend on a target of a gradient. The backward pass emits its ops through the same
// session.
//
// An identity names one execution of an op within a step. It combines the op's site, how often that site has run in the
// innermost scope, and the enclosing scopes: graph calls, tapes, arms and loop iterations. A node in a graph holds only
// the scopes inside that graph, and gets its caller's when it runs. Identities are assigned before any optimisation.
#pragma once

#include <deque>
#include <functional>
#include <span>

#include "src/engine/builder.h"
#include "src/engine/runtime.h"
#include "src/engine/tape.h"

namespace samebits::engine {

using Values = std::vector<Value>;
using Body = std::function<Values(std::span<const Value>)>;

class Session {
 public:
  Session(Journal& journal, RuntimeOptions options) : runtime_(journal, std::move(options)), counts_(1) {}

  Runtime& runtime() { return runtime_; }
  Journal& journal() { return runtime_.journal(); }
  Context& context() { return context_; }
  Builder* builder() { return builder_; }
  bool tracing() const { return builder_ != nullptr; }
  std::vector<Tape*>& tapes() { return tapes_; }
  std::uint64_t unique_id() { return ++last_id_; }
  // The most ops in one graph or on one tape.
  std::size_t most_ops() const { return most_ops_; }
  void limit_graph_size(std::size_t ops) { most_ops_ = ops; }

  // Scopes give ops their identity: each counts the executions of a site inside it.
  class Scope {
   public:
    Scope(Session& session, Identity id) : id_(session.context_.scopes, id), counts_(session.counts_, {}) {}

   private:
    Pushed<Identity> id_;
    Pushed<std::unordered_map<SiteId, std::uint64_t>> counts_;
  };
  Origin next_origin(SiteId site);
  void begin_step(std::int64_t step);

  // The innermost device scope, or null.
  const Pin*& device_scope() { return device_scope_; }
  const Pin* make_pin(const std::string& device, SiteId site);

  Value scalar(double value, ops::DType dtype);
  Value apply(const ops::Call& call, std::span<const Value> inputs, SiteId site);
  Value apply(const ops::Call& call, std::span<const Value> inputs, Origin origin, const Pin* pin);
  Value alias(const Value& value, bool differentiable, SiteId site);
  Value read(Variable& variable, SiteId site);
  void assign(Variable& variable, const Value& value, bool initialise, SiteId site);
  void metric(const std::string& name, const Value& value, SiteId site);

  // Any node but a While.
  Value emit(Node node, std::span<const Value> inputs);
  // Adds a While node to the graph being traced.
  Values emit_loop(Node node, std::span<const Value> inputs);

  // Runs `body` on symbolic arguments like `examples`.
  Graph trace(const Body& body, std::span<const Value> examples, SiteId site);

 private:
  Value execute(const Node& node, std::span<const Value> inputs);
  Values add_to_graph(Node node, std::span<const Value> inputs);
  void show_to_tapes(const Node& node, std::span<const Value> inputs, const Value& output);

  Runtime runtime_;
  Context context_;
  std::vector<std::unordered_map<SiteId, std::uint64_t>> counts_;
  Builder* builder_ = nullptr;
  std::vector<Tape*> tapes_;
  const Pin* device_scope_ = nullptr;
  std::map<std::pair<std::string, SiteId>, Pin> pins_;
  std::map<std::pair<ops::DType, std::uint64_t>, ops::Tensor> scalars_;
  std::uint64_t last_id_ = 0;
  std::size_t most_ops_ = SIZE_MAX;
};

}  // namespace samebits::engine
