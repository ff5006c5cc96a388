// The results of a run: its variables and its metrics.
#pragma once

#include <map>
#include <vector>

#include "src/engine/graph.h"
#include "src/engine/journal.h"

namespace samebits::engine {

struct MetricValue {
  std::int64_t step = 0;
  std::string name;
  ops::Tensor tensor;
};

class State {
 public:
  explicit State(Journal& journal) : journal_(journal) {}

  Variable& create_variable(const std::string& name, const Pin* scope, SiteId site);
  const std::map<std::string, Variable>& variables() const { return variables_; }

  // Origins have their full identity.
  Value read(const Variable& variable, SiteId site);
  void assign(const action::Assign& assign, Value value, Origin origin);
  void add_metric(const std::string& name, ValueData& value, Origin origin);
  const std::vector<MetricValue>& metrics() const { return metrics_; }

  // Gives a variable its stored value: now if it has a value, else in place of its first one.
  void restore(const std::string& name, ops::Tensor tensor, SiteId site);
  const std::map<std::string, ops::Tensor>& awaiting_restore() const { return awaiting_restore_; }

  // Covers the metrics in order, then the variables by name.
  std::string digest() const;

 private:
  Journal& journal_;
  std::map<std::string, Variable> variables_;
  std::map<std::string, ops::Tensor> awaiting_restore_;
  std::vector<MetricValue> metrics_;
};

}  // namespace samebits::engine
