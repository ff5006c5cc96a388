#include "src/engine/runtime.h"

#include <fmt/format.h>

#include <algorithm>

#include "src/engine/error.h"
#include "src/engine/sensitivity.h"

namespace samebits::engine {
namespace {

Value derive_key(action::DeriveKey derive, std::span<const Value> inputs) {
  const rng::Stream key = key_stream(inputs[0]->tensor);
  const std::int64_t data = inputs[1]->tensor.integer_at(0);
  return make_value(key_tensor(derive.split ? rng::split(key, data) : rng::fold(key, data)));
}

}  // namespace

std::vector<ops::Tensor> tensors_of(std::span<const Value> values) {
  std::vector<ops::Tensor> tensors;
  tensors.reserve(values.size());
  for (const Value& value : values) tensors.push_back(value->tensor);
  return tensors;
}

Runtime::Runtime(Journal& journal, RuntimeOptions options)
    : journal_(journal),
      placer_(journal, std::move(options.placement)),
      prober_(journal, std::move(options.probes)),
      randomness_(journal, options.seeding, options.seed, options.interventions),
      state_(journal),
      dataflow_(journal, placer_, state_, std::move(options.dataflow)) {}

Value Runtime::execute(const Node& node, std::span<const Value> inputs, const Context& context) {
  if (!dataflow_.wanted()) return perform(node, inputs, context);
  return dataflow_.follow(node, inputs, [&](std::span<const Value> taken) { return perform(node, taken, context); });
}

Value Runtime::perform(const Node& node, std::span<const Value> inputs, const Context& context) {
  const SiteId site = node.origin.site;
  const auto full_origin = [&] { return Origin{site, context.identify(node.origin.identity)}; };
  const auto visitor = Overloaded{
      [&](const action::Constant& constant) { return constant.value; },
      [&](const action::Compute& op) { return compute(node, op, inputs, context); },
      [&](const action::Sample& sample) {
        if (sample.initialises != nullptr && sample.initialises->value) return Value();
        return randomness_.draw(node, inputs, placer_.place_draw(node.types[0].dtype, node.pin, site), context);
      },
      [&](const action::HostDraw& host) {
        trace::Draw event = host.event;
        event.identity = full_origin().identity;
        event.caller = context.caller;
        event.evaluation |= context.evaluation;
        journal_.write(std::move(event));
        return Value();
      },
      [&](const action::Reseed& reseed) {
        randomness_.set_seed(reseed.seed, site);
        return Value();
      },
      [&](const action::DeriveKey& derive) { return derive_key(derive, inputs); },
      [&](const action::Read& access) { return read(node, *access.variable); },
      [&](const action::Assign& assign) {
        state_.assign(assign, inputs[0], full_origin());
        return Value();
      },
      [&](const action::Metric& metric) {
        state_.add_metric(metric.name, *inputs[0], full_origin());
        return Value();
      },
      [&](const action::Test& test) {
        // A conditional has two tests, and is recorded once.
        const bool taken = test.when ? steer(*inputs[0], node.origin, context) : inputs[0]->tensor.double_at(0) != 0;
        return taken == test.when ? inputs[0] : Value();
      },
      [&](const action::Alias&) { return inputs[0]; },
      [&](const action::Merge&) { return inputs[0] ? inputs[0] : inputs[1]; },
      [&](const action::Accumulate& accumulate) {
        if (inputs[0] && inputs[1]) return compute(node, accumulate.add, inputs, context);
        return inputs[0] ? inputs[0] : inputs[1];
      },
      [&](const action::While&) -> Value { throw std::logic_error("a loop is run by whoever runs its graph"); },
  };
  try {
    return std::visit(visitor, node.action);
  } catch (const ops::Error& error) {
    throw Error(site, error.what());
  }
}

Value Runtime::read(const Node& node, const Variable& variable) {
  Value value = state_.read(variable, node.origin.site);
  if (value->type() == node.types[0]) return value;
  throw Error(node.origin.site,
              fmt::format("variable '{}' now holds {}, but this graph was traced for {}", variable.name,
                          ops::to_string(value->type()), ops::to_string(node.types[0])));
}

Value Runtime::compute(const Node& node, const action::Compute& compute, std::span<const Value> inputs,
                       const Context& context) {
  ops::Device& device = placer_.place(compute, node.pin, node.origin.site);
  Value output = make_value(device.run(compute.call, tensors_of(inputs), node.types[0]));
  if (journal_.recording()) observe(node, compute, inputs, output, device, context);
  return output;
}

void Runtime::observe(const Node& node, const action::Compute& compute, std::span<const Value> inputs,
                      const Value& output, ops::Device& device, const Context& context) {
  const ops::Call& call = compute.call;
  const SiteId site = node.origin.site;
  note_choice(node, call, *inputs[0], context);
  output->derivation = derive(call, site, journal_.step(), inputs, output->tensor);

  trace::Op event{
      .device = device.info().id, .accumulates = call.op->accumulates, .host_inputs = digest_of(call.attributes)};
  record_op(node, std::move(event), output, inputs, context);

  const std::vector<ops::Tensor> tensors = tensors_of(inputs);
  prober_.probe_node(device, node, compute, tensors, output->tensor, prober_.due(site, tensors), context);
}

void Runtime::note_choice(const Node& node, const ops::Call& call, const ValueData& first_input,
                          const Context& context) {
  if (call.op->name != "where" || first_input.tensor.size() != 1 || journal_.site(node.origin.site).backward) return;
  steer(first_input, node.origin, context);
  for (const Origin& merged : node.merged) steer(first_input, merged, context);
}

void Runtime::record_op(const Node& node, trace::Op event, const Value& result, std::span<const Value> inputs,
                        const Context& context) {
  trace::Event stored = std::move(event);
  const auto write = [&](Origin origin) {
    auto& op = std::get<trace::Op>(stored);
    op.site = origin.site;
    op.identity = context.identify(origin.identity);
    journal_.write_about(stored, result, inputs);
  };
  write(node.origin);
  std::for_each(node.merged.begin(), node.merged.end(), write);
}

bool Runtime::steer(const ValueData& predicate, Origin origin, const Context& context) {
  if (journal_.recording()) {
    trace::Branch branch = assess(predicate, placer_.cpu());
    branch.site = origin.site;
    branch.identity = context.identify(origin.identity);
    journal_.write(std::move(branch));
  }
  return predicate.tensor.double_at(0) != 0;
}

}  // namespace samebits::engine
