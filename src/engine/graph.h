// A graph is a flat list of nodes in program order. Eager mode executes the same nodes, one at a time.
//
// Conditionals are flattened. A Test gives a token that is alive only if its arm is taken, and each node of that arm
// has the token as its guard. A node whose guard or input is dead does not run, and its result is dead in turn. Only
// Merge and Accumulate can give a live result from a dead input. Gradients thus flow through the arm that ran, with
// exactly the additions that eager mode makes.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "ops/op.h"
#include "rng/tensorflow_seeding.h"
#include "src/engine/value.h"

namespace samebits::engine {

struct Graph;

namespace action {

struct Constant {
  Value value;
};

struct Compute {
  ops::Call call;
  ops::DType data_dtype = ops::DType::float32;
};

// A draw. With an input, that input is its key.
struct Sample {
  enum class Source : std::uint8_t { named_stream, key, eager_kernel, graph_kernel, stateless_seeds };
  Source source = Source::named_stream;
  rng::Draw draw;
  std::string stream;
  std::optional<rng::SeedPair> seeds;
  std::uint64_t kernel = 0;
  SiteId caller = 0;
  bool evaluation = false;
  // set if its only use is this variable's first value; it then runs only while the variable has none
  const Variable* initialises = nullptr;
};

// A draw that the host language has already made. Executing it only records the use of that value.
struct HostDraw {
  trace::Draw event;
};

struct Reseed {
  std::int64_t seed = 0;
};

// Inputs: a key and an integer.
struct DeriveKey {
  bool split = false;
};

struct Read {
  Variable* variable = nullptr;
};

struct Assign {
  Variable* variable = nullptr;
  bool initialise = false;  // takes effect only while the variable has no value
};

struct Metric {
  std::string name;
};

struct Test {
  bool when = false;
};

// Passes on its first input. Further inputs only decide whether the result is alive.
struct Alias {
  bool differentiable = true;
};

// The first of its first two inputs that is alive. If its last input is alive, one of those two is.
struct Merge {};

// The sum of those of its two inputs that are alive.
struct Accumulate {
  Compute add;
};

// Inputs: the state, then what the condition captures, then what the body captures.
struct While {
  std::shared_ptr<const Graph> condition;
  std::shared_ptr<const Graph> body;
  std::vector<Identity> scopes;  // from the enclosing graph down to the loop
  std::uint64_t kernel = 0;
};

}  // namespace action

using Action = std::variant<action::Constant, action::Compute, action::Sample, action::HostDraw, action::Reseed,
                            action::DeriveKey, action::Read, action::Assign, action::Metric, action::Test,
                            action::Alias, action::Merge, action::Accumulate, action::While>;

struct Origin {
  SiteId site = 0;
  Identity identity = 0;  // relative to the enclosing graph
};

struct Node {
  Action action;
  Origin origin;
  const Pin* pin = nullptr;
  std::vector<ops::Type> types;  // of its results
  // The rest is set only inside a graph.
  std::vector<int> inputs;
  std::vector<int> outputs;
  int guard = -1;
  std::vector<Origin> merged;  // nodes that were removed because they compute the same

  template <class A>
  const A* as() const {
    return std::get_if<A>(&action);
  }
  template <class A>
  A* as() {
    return std::get_if<A>(&action);
  }
  bool revives() const { return as<action::Merge>() != nullptr || as<action::Accumulate>() != nullptr; }
};

struct Graph {
  std::vector<ops::Type> types;  // by slot
  std::vector<int> arguments;
  std::vector<int> capture_slots;
  std::vector<Value> captures;  // symbolic values of enclosing graphs
  std::vector<Node> nodes;
  std::vector<int> outputs;
};

// Whether a node runs with these inputs, given that its guard is alive.
inline bool can_run(const Node& node, std::span<const Value> inputs) {
  if (node.revives()) return inputs[0] || inputs[1];
  for (const Value& input : inputs) {
    if (!input) return false;
  }
  return true;
}

// Splits the inputs of a While node.
struct LoopInputs {
  LoopInputs(const action::While& loop, std::span<const Value> inputs)
      : state(inputs.first(loop.body->arguments.size())),
        condition_captures(inputs.subspan(state.size(), loop.condition->captures.size())),
        body_captures(inputs.last(loop.body->captures.size())) {}
  std::span<const Value> state;
  std::span<const Value> condition_captures;
  std::span<const Value> body_captures;
};

template <class... Visitors>
struct Overloaded : Visitors... {
  using Visitors::operator()...;
};
template <class... Visitors>
Overloaded(Visitors...) -> Overloaded<Visitors...>;

}  // namespace samebits::engine
