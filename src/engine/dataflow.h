// Records the data flow of a few steps for `diff`, computes each op in float64 too, and saves or splices values.
// audit/changes/flow_graph.h says what that is for.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <span>

#include "src/engine/placer.h"
#include "src/engine/state.h"

namespace samebits::engine {

struct DataflowOptions {
  std::set<std::int64_t> steps;  // none: no data flow is recorded
  std::filesystem::path values;  // the folder that takes or holds them
  std::filesystem::path saves;   // plans: triples of a node's identity, the number of its input, and a value's name
  std::filesystem::path splices;
};

class Dataflow {
 public:
  using Execute = std::function<Value(std::span<const Value>)>;

  Dataflow(Journal& journal, Placer& placer, State& state, DataflowOptions options);

  // A fused kernel's inner results never exist, so nothing is fused in such a run.
  bool wanted() const { return !options_.steps.empty(); }
  void begin_step();
  Value follow(const Node& node, std::span<const Value> inputs, const Execute& execute);

 private:
  using Plan = std::map<std::pair<Identity, std::uint64_t>, std::uint64_t>;

  trace::Flow start(SiteId site, trace::FlowRole role);
  void finish(trace::Flow flow, ValueData* result);
  void make_known(ValueData& value, const trace::Flow& reader);
  // Adds an input to `flow`. Gives the value to use, which is the other run's if it is spliced.
  Value read(trace::Flow& flow, const Value& value);
  Value mark(SiteId site, trace::FlowRole role, const Value& value, const Variable* variable);
  Value compute(const Node& node, const ops::Call& call, std::span<const Value> inputs, const Execute& execute);
  std::filesystem::path file_of(std::uint64_t name) const;

  Journal& journal_;
  Placer& placer_;
  State& state_;
  DataflowOptions options_;
  Plan saves_;
  Plan splices_;
  std::optional<std::int64_t> since_ = trace::kSetupStep;  // nothing between two stretches
  std::map<SiteId, std::uint64_t> ordinals_;
  std::map<const Variable*, std::uint64_t> numbers_;
};

}  // namespace samebits::engine
