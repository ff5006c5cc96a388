#include "src/engine/session.h"

#include <algorithm>
#include <bit>

#include "src/engine/batch_axes.h"
#include "src/engine/error.h"

namespace samebits::engine {
namespace {

// Scalars are cached so that a device receives each only once. The limit keeps a schedule's ever-changing values from
// piling up.
constexpr std::size_t kMostKeptScalars = 1024;

bool passes_gradients(const Node& node) {
  if (const auto* alias = node.as<action::Alias>()) return alias->differentiable;
  if (const auto* compute = node.as<action::Compute>()) return static_cast<bool>(compute->call.op->gradient);
  return node.revives() || node.as<action::While>() != nullptr;
}

bool returns_an_existing_value(const Node& node) {
  return node.revives() || node.as<action::Alias>() != nullptr || node.as<action::Read>() != nullptr;
}

}  // namespace

Origin Session::next_origin(SiteId site) {
  return {site, trace::combine(journal().fingerprint(site), counts_.back()[site]++)};
}

void Session::begin_step(std::int64_t step) {
  journal().begin_step(step);
  runtime_.randomness().begin_step();
  runtime_.dataflow().begin_step();
  counts_.back().clear();
}

const Pin* Session::make_pin(const std::string& device, SiteId site) {
  return &pins_.try_emplace({device, site}, Pin{device, site, ""}).first->second;
}

Value Session::scalar(double value, ops::DType dtype) {
  if (scalars_.size() > kMostKeptScalars) scalars_.clear();
  ops::Tensor& tensor = scalars_[{dtype, std::bit_cast<std::uint64_t>(value)}];
  if (!tensor) tensor = ops::Tensor::full({dtype, {}}, value);
  return make_value(tensor);
}

Value Session::apply(const ops::Call& call, std::span<const Value> inputs, SiteId site) {
  const Pin* pin = device_scope_;
  for (const Value& input : inputs) {
    if (pin == nullptr) pin = input->pin;
  }
  return apply(call, inputs, next_origin(site), pin);
}

Value Session::apply(const ops::Call& call, std::span<const Value> inputs, Origin origin, const Pin* pin) {
  std::vector<ops::Type> types;
  types.reserve(inputs.size());
  for (const Value& input : inputs) types.push_back(input->type());
  Node node{.origin = origin, .pin = pin};
  try {
    node.types.push_back(call.op->infer(call.attributes, types));
  } catch (const ops::Error& error) {
    throw Error(origin.site, error.what());
  }
  node.action = action::Compute{call, ops::data_dtype(*call.op, types)};
  return emit(std::move(node), inputs);
}

Value Session::alias(const Value& value, bool differentiable, SiteId site) {
  return emit({action::Alias{differentiable}, next_origin(site), nullptr, {value->type()}}, {&value, 1});
}

Value Session::read(Variable& variable, SiteId site) {
  return emit({action::Read{&variable}, next_origin(site), nullptr, {variable.type()}}, {});
}

void Session::assign(Variable& variable, const Value& value, bool initialise, SiteId site) {
  if (!variable.declared) variable.declared = value->type();
  emit({action::Assign{&variable, initialise}, next_origin(site)}, {&value, 1});
}

void Session::metric(const std::string& name, const Value& value, SiteId site) {
  emit({action::Metric{name}, next_origin(site)}, {&value, 1});
}

Value Session::emit(Node node, std::span<const Value> inputs) {
  Value output;
  if (!tracing()) {
    output = execute(node, inputs);
  } else if (Values outputs = add_to_graph(node, inputs); !outputs.empty()) {
    output = std::move(outputs[0]);
  }
  if (!output || node.as<action::Test>() != nullptr) return output;
  const auto* read = node.as<action::Read>();
  output->pin = read != nullptr && read->variable->pin ? &*read->variable->pin : nullptr;
  if (journal().recording()) output->provenance = provenance_of(node, inputs, journal().step());
  show_to_tapes(node, inputs, output);
  return output;
}

Values Session::emit_loop(Node node, std::span<const Value> inputs) {
  std::vector<Identity>& scopes = node.as<action::While>()->scopes;
  scopes.insert(scopes.begin(), context_.scopes.begin() + static_cast<std::ptrdiff_t>(builder_->depth()),
                context_.scopes.end());
  Values outputs = add_to_graph(node, inputs);
  for (const Value& output : outputs) show_to_tapes(node, inputs, output);
  return outputs;
}

Value Session::execute(const Node& node, std::span<const Value> inputs) {
  for (const Value& input : inputs) {
    if (input && input->symbolic()) reject_leaked_value(node.origin.site);
  }
  Value output = runtime_.execute(node, inputs, context_);
  // Tapes tell values apart by address, so each node's result needs its own.
  return output && returns_an_existing_value(node) ? std::make_shared<ValueData>(*output) : output;
}

Values Session::add_to_graph(Node node, std::span<const Value> inputs) {
  if (builder_->size() >= most_ops_) {
    throw GraphTooLarge(node.origin.site, "the graph has more than " + std::to_string(most_ops_) + " ops");
  }
  node.origin.identity = context_.identify(node.origin.identity, builder_->depth());
  return builder_->add(std::move(node), inputs);
}

void Session::show_to_tapes(const Node& node, std::span<const Value> inputs, const Value& output) {
  if (tapes_.empty() || !ops::is_float(output->type().dtype)) return;
  const auto* read = node.as<action::Read>();
  const auto* loop = node.as<action::While>();
  for (Tape* tape : tapes_) {
    if (tape->builder != builder_) continue;
    const bool watched = read != nullptr ? tape->variables.contains(read->variable)
                                         : passes_gradients(node) && tape->watches_any(inputs);
    if (!watched && !(loop != nullptr && reads_any(*loop->body, tape->variables))) continue;
    if (tape->entries.size() >= most_ops_) {
      throw GraphTooLarge(node.origin.site,
                          "the gradient passes through more than " + std::to_string(most_ops_) + " ops");
    }
    tape->watched.insert(output.get());
    tape->entries.push_back({node, {inputs.begin(), inputs.end()}, output});
    tape->entries.back().node.origin.identity = context_.identify(node.origin.identity, tape->depth);
  }
}

Graph Session::trace(const Body& body, std::span<const Value> examples, SiteId site) {
  Builder builder(unique_id(), builder_, context_.scopes.size());
  const Override<Builder*> tracing(builder_, &builder);
  Values arguments;
  for (const Value& example : examples) arguments.push_back(builder.add_argument(*example));
  return builder.finish(body(arguments), site);
}

}  // namespace samebits::engine
