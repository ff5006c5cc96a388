#include "src/engine/state.h"

#include <fmt/format.h>

#include "audit/trace/digest.h"
#include "src/engine/error.h"

namespace samebits::engine {
namespace {

void add_result(trace::RunningDigest& digest, const std::string& name, const ops::Tensor& tensor) {
  digest.add(name);
  digest.add(ops::name(tensor.dtype()));
  digest.add(static_cast<std::int64_t>(tensor.shape().size()));
  for (const std::int64_t length : tensor.shape()) digest.add(length);
  digest.add(ops::with_canonical_nans(tensor).bytes());
}

void check_stored_type(const Variable& variable, const ops::Tensor& stored, SiteId site) {
  if (stored.type() == *variable.declared) return;
  throw Error(site, fmt::format("the checkpoint holds '{}' as {}, but the variable is {}", variable.name,
                                ops::to_string(stored.type()), ops::to_string(*variable.declared)));
}

}  // namespace

Variable& State::create_variable(const std::string& name, const Pin* scope, SiteId site) {
  const auto [entry, is_new] = variables_.try_emplace(name);
  if (!is_new) {
    throw Error(site,
                fmt::format("variable: '{}' exists already; create it once, or give this one another name", name));
  }
  Variable& variable = entry->second;
  variable.name = name;
  if (scope != nullptr) variable.pin = Pin{scope->device, site, name};
  return variable;
}

Value State::read(const Variable& variable, SiteId site) {
  if (variable.value) return variable.value;
  journal_.write(trace::Access{.site = site, .variable = variable.name});
  throw Error(site, fmt::format("variable '{}' is read before it has a value: it was created in a branch that has not "
                                "run; create it before the branch",
                                variable.name));
}

void State::assign(const action::Assign& assign, Value value, Origin origin) {
  Variable& variable = *assign.variable;
  const bool first = !variable.value;
  if (assign.initialise && !first) return;
  if (const auto stored = awaiting_restore_.find(variable.name); stored != awaiting_restore_.end()) {
    check_stored_type(variable, stored->second, origin.site);
    if (assign.initialise) value = make_value(stored->second);
    awaiting_restore_.erase(stored);
  }
  if (journal_.recording()) {
    if (first && !assign.initialise) {
      const trace::Value declared{0, std::string(ops::name(variable.declared->dtype)), variable.declared->shape};
      journal_.write(trace::Write{origin.site, trace::combine(origin.identity, 0), variable.name, declared, true});
    }
    trace::Event event = trace::Write{origin.site, origin.identity, variable.name, {}, assign.initialise};
    journal_.write_about(event, value);
  }
  variable.value = std::move(value);
}

void State::add_metric(const std::string& name, ValueData& value, Origin origin) {
  // A host copy, so that a long run does not hold a device buffer for each step.
  metrics_.push_back({journal_.step(), name, ops::Tensor::from_bytes(value.type(), value.tensor.bytes())});
  if (!journal_.recording()) return;
  journal_.write(trace::Metric{origin.site, name, describe(value), leading_values(value.tensor, value.tensor.size()),
                               leading_integers(value.tensor, value.tensor.size())});
}

void State::restore(const std::string& name, ops::Tensor tensor, SiteId site) {
  const auto entry = variables_.find(name);
  if (entry == variables_.end() || !entry->second.value) {
    awaiting_restore_[name] = std::move(tensor);
    return;
  }
  check_stored_type(entry->second, tensor, site);
  assign({&entry->second}, make_value(std::move(tensor)), {site, trace::digest_text(name)});
}

std::string State::digest() const {
  trace::RunningDigest digest;
  digest.add(static_cast<std::int64_t>(metrics_.size()));
  for (const MetricValue& metric : metrics_) add_result(digest, metric.name, metric.tensor);
  for (const auto& [name, variable] : variables_) {
    if (variable.value) add_result(digest, name, variable.value->tensor);
  }
  return digest.hex();
}

}  // namespace samebits::engine
