// Records the data flow of a few steps of a scenario for `diff`, and saves or splices values.
//
// audit/changes/flow_graph.h says what that is for. In the requested steps every node runs through `follow`, which
// writes a Flow event with a summary of each input. Each op also runs on the CPU in float64, on the float64 results of
// the ops before it. These "precise" values never affect the run, and their distance from the real ones is the rounding
// error.
//
// Consecutive recorded steps form a stretch. A value from outside the stretch enters it as a source node, without
// precise values. A variable's precise values are reset at each write, so that errors are measured within one update.
//
// The runner names inputs in two plans. Version A saves the values of the inputs in `saves` to files, and in version B
// the inputs in `splices` are replaced with those values. An input's summary is always taken before the splice. A
// node's identity comes from its site, its step and its ordinal, so it is the same in every run of one version.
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
  std::set<std::int64_t> steps;  // if empty, no data flow is recorded
  std::filesystem::path values;  // the folder of saved values
  // each plan is a file of triples: a node's identity, the index of its input, and a value's name
  std::filesystem::path saves;
  std::filesystem::path splices;
};

class Dataflow {
 public:
  using Execute = std::function<Value(std::span<const Value>)>;

  Dataflow(Journal& journal, Placer& placer, State& state, DataflowOptions options);

  // Whether this run records data flow. Such a run fuses nothing, since a fused kernel's inner results never exist.
  bool wanted() const { return !options_.steps.empty(); }
  void begin_step();
  Value follow(const Node& node, std::span<const Value> inputs, const Execute& execute);

 private:
  using Plan = std::map<std::pair<Identity, std::uint64_t>, std::uint64_t>;

  trace::Flow start(SiteId site, trace::FlowRole role);
  void finish(trace::Flow flow, ValueData* result);
  void make_known(ValueData& value, const trace::Flow& reader);
  // Adds an input to `flow`. Returns the value to use, which is the other run's if the input is spliced.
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
  // the first step of the current stretch; empty between stretches
  std::optional<std::int64_t> since_ = trace::kSetupStep;
  std::map<SiteId, std::uint64_t> ordinals_;
  std::map<const Variable*, std::uint64_t> numbers_;
};

}  // namespace samebits::engine
