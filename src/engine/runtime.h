// Executes nodes on real tensors, and records what they did. Eager mode and compiled graphs both end here.
#pragma once

#include <span>

#include "src/engine/context.h"
#include "src/engine/dataflow.h"
#include "src/engine/placer.h"
#include "src/engine/prober.h"
#include "src/engine/randomness.h"
#include "src/engine/state.h"

namespace samebits::engine {

struct RuntimeOptions {
  PlacementOptions placement;
  ProbeOptions probes;
  rng::Policy seeding = rng::Policy::stateless;
  std::optional<std::int64_t> seed = 0;
  Interventions interventions;
  DataflowOptions dataflow;
};

class Runtime {
 public:
  Runtime(Journal& journal, RuntimeOptions options);

  // Any node but a While, once `can_run` holds. Null when it has no result, or a dead one.
  Value execute(const Node& node, std::span<const Value> inputs, const Context& context);

  // Records that a scalar predicate steers the run at `origin`, and returns it.
  bool steer(const ValueData& predicate, Origin origin, const Context& context);

  // Records a `where` with a scalar mask as a branch too.
  void note_choice(const Node& node, const ops::Call& call, const ValueData& first_input, const Context& context);

  // Writes the event of `node`, and of each node merged into it.
  void record_op(const Node& node, trace::Op event, const Value& result, std::span<const Value> inputs,
                 const Context& context);

  Journal& journal() { return journal_; }
  Placer& placer() { return placer_; }
  Prober& prober() { return prober_; }
  Randomness& randomness() { return randomness_; }
  State& state() { return state_; }
  Dataflow& dataflow() { return dataflow_; }

 private:
  Value perform(const Node& node, std::span<const Value> inputs, const Context& context);
  Value compute(const Node& node, const action::Compute& compute, std::span<const Value> inputs,
                const Context& context);
  void observe(const Node& node, const action::Compute& compute, std::span<const Value> inputs, const Value& output,
               ops::Device& device, const Context& context);
  Value read(const Node& node, const Variable& variable);

  Journal& journal_;
  Placer placer_;
  Prober prober_;
  Randomness randomness_;
  State state_;
  Dataflow dataflow_;
};

std::vector<ops::Tensor> tensors_of(std::span<const Value> values);

}  // namespace samebits::engine
