#include "src/engine/dataflow.h"

#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <fstream>
#include <limits>

#include "audit/trace/digest.h"
#include "base/files.h"

namespace samebits::engine {
namespace {

using trace::FlowRole;

constexpr std::size_t kSketchSums = 16;
constexpr double kLinearUpTo = 64;
constexpr double kCompressedNan = 8192;

double compressed(double value) {
  if (std::isnan(value)) return kCompressedNan;
  const double magnitude = std::min<double>(std::abs(value), std::numeric_limits<float>::max());
  return magnitude <= kLinearUpTo ? value : std::copysign(kLinearUpTo * (1 + std::log(magnitude / kLinearUpTo)), value);
}

trace::FlowInput summary_of(ValueData& value) {
  trace::FlowInput input{
      .value = describe(value), .producer = value.flow.producer, .sketch = std::vector<double>(kSketchSums)};
  for (std::int64_t at = 0; at < value.tensor.size(); ++at) {
    const double own = compressed(value.tensor.double_at(at));
    const double best = value.flow.precise ? compressed(value.flow.precise.double_at(at)) : own;
    input.sketch[at % kSketchSums] += (trace::combine(0, at) & 1U) != 0 ? best : -best;
    input.size += best * best;
    input.total += best;
    input.error += (own - best) * (own - best);
  }
  input.size = std::sqrt(input.size);
  input.error = std::sqrt(input.error);
  return input;
}

ops::Type wide_type(const ops::Type& type) {
  return {ops::is_float(type.dtype) ? ops::DType::float64 : type.dtype, type.shape};
}

ops::Tensor as_type(const ops::Tensor& tensor, const ops::Type& type) {
  return tensor.type() == type ? tensor : ops::Tensor::from_doubles(type, leading_values(tensor, tensor.size()));
}

ops::Tensor precise_of(const ValueData& value) {
  return value.flow.precise ? value.flow.precise : as_type(value.tensor, wide_type(value.type()));
}

std::vector<trace::Argument> arguments_of(const ops::Call& call) {
  const ops::Attributes& given = call.attributes;
  const auto list = [](const std::vector<std::int64_t>& items) { return ops::to_string(items); };
  const auto truth = [](bool value) { return value ? "true" : "false"; };
  return {{"axes", list(given.axes)},
          {"keepdims", truth(given.keepdims)},
          {"shape", list(given.shape)},
          {"begin", list(given.begin)},
          {"step", list(given.step)},
          {"dtype", std::string(ops::name(given.dtype))},
          {"transpose_a", truth(given.transpose_a)},
          {"transpose_b", truth(given.transpose_b)}};
}

std::map<std::pair<Identity, std::uint64_t>, std::uint64_t> read_plan(const std::filesystem::path& file) {
  std::map<std::pair<Identity, std::uint64_t>, std::uint64_t> plan;
  const std::string bytes = file.empty() ? "" : base::read_file(file);
  std::array<std::uint64_t, 3> entry{};
  for (std::size_t at = 0; at + sizeof entry <= bytes.size(); at += sizeof entry) {
    std::memcpy(entry.data(), &bytes[at], sizeof entry);
    plan[{entry[0], entry[1]}] = entry[2];
  }
  return plan;
}

// The file holds the dtype, the actual values, and the precise ones.
void save_value(const std::filesystem::path& file, const ValueData& value, bool with_precise) {
  std::ofstream out(file, std::ios::binary);
  out.put(static_cast<char>(value.type().dtype));
  for (const ops::Tensor& part :
       {value.tensor, with_precise ? precise_of(value) : as_type(value.tensor, wide_type(value.type()))}) {
    out.write(reinterpret_cast<const char*>(part.bytes().data()), static_cast<std::streamsize>(part.bytes().size()));
  }
}

Value load_value(const std::filesystem::path& file, const ops::Type& like) {
  const std::string stored = base::read_file(file);
  const ops::Type type{static_cast<ops::DType>(stored.at(0)), like.shape};
  const std::span bytes = std::as_bytes(std::span(stored)).subspan(1);
  const std::size_t own = ops::element_count(type.shape) * ops::size_of(type.dtype);
  Value value = make_value(as_type(ops::Tensor::from_bytes(type, bytes.first(own)), like));
  value->flow.precise = as_type(ops::Tensor::from_bytes(wide_type(type), bytes.subspan(own)), wide_type(like));
  return value;
}

}  // namespace

Dataflow::Dataflow(Journal& journal, Placer& placer, State& state, DataflowOptions options)
    : journal_(journal),
      placer_(placer),
      state_(state),
      options_(std::move(options)),
      saves_(read_plan(options_.saves)),
      splices_(read_plan(options_.splices)) {}

std::filesystem::path Dataflow::file_of(std::uint64_t name) const {
  return options_.values / fmt::format("{:016x}", name);
}

void Dataflow::begin_step() {
  ordinals_.clear();
  if (!options_.steps.contains(journal_.step())) return since_.reset();
  if (since_) return;
  since_ = journal_.step();
  for (const auto& [name, variable] : state_.variables()) {
    if (variable.value) *variable.value = *mark(0, FlowRole::parameter, variable.value, &variable);
  }
}

trace::Flow Dataflow::start(SiteId site, FlowRole role) {
  const Identity identity =
      trace::combine(trace::combine(journal_.fingerprint(site), journal_.step()), ++ordinals_[site]);
  const bool backward = journal_.site(site).backward && role != FlowRole::gradient;
  return {site, identity, since_.value_or(0), role, backward ? trace::FlowPhase::autograd : trace::FlowPhase::forward};
}

void Dataflow::finish(trace::Flow flow, ValueData* result) {
  if (result != nullptr) {
    result->flow.producer = flow.identity;
    result->flow.since = flow.since;
    result->flow.of_gradient = flow.phase == trace::FlowPhase::autograd && !flow.inputs.empty();
    if (flow.role <= FlowRole::draw) flow.outputs.push_back(describe(*result));
    if (flow.role == FlowRole::op) flow.outputs.back().digest = 0;
  }
  journal_.write(std::move(flow));
}

void Dataflow::make_known(ValueData& value, const trace::Flow& reader) {
  if (value.flow.producer == 0 || value.flow.since != since_) {
    trace::Flow source = start(value.flow.made_at != 0 ? value.flow.made_at : reader.site,
                               value.flow.computed ? FlowRole::carried : FlowRole::data);
    if (value.tensor.size() == 1) source.label = fmt::format("{:.7g}", value.tensor.double_at(0));
    value.flow.precise = {};
    finish(std::move(source), &value);
  }
  // A value from the backward pass is read outside it, so mark it as a gradient.
  if (value.flow.of_gradient && reader.phase != trace::FlowPhase::autograd && reader.role != FlowRole::gradient) {
    value = *mark(reader.site, FlowRole::gradient, std::make_shared<ValueData>(value), nullptr);
  }
}

Value Dataflow::read(trace::Flow& flow, const Value& value) {
  make_known(*value, flow);
  const std::pair key(flow.identity, flow.inputs.size());
  flow.inputs.push_back(summary_of(*value));
  if (const auto save = saves_.find(key); save != saves_.end())
    save_value(file_of(save->second), *value, flow.role != FlowRole::parameter);
  const auto splice = splices_.find(key);
  if (splice == splices_.end() || !std::filesystem::exists(file_of(splice->second))) return value;
  flow.inputs.back().spliced = true;
  return load_value(file_of(splice->second), value->type());
}

Value Dataflow::mark(SiteId site, FlowRole role, const Value& value, const Variable* variable) {
  trace::Flow flow = start(site, role);
  if (variable != nullptr) {
    flow.parameter = numbers_.try_emplace(variable, numbers_.size() + 1).first->second;
    flow.label = variable->name;
  }
  const Value taken = read(flow, value);
  Value marked = std::make_shared<ValueData>(*value);
  marked->tensor = taken->tensor;
  marked->digest = taken->digest;
  marked->flow.precise = role == FlowRole::parameter ? ops::Tensor() : taken->flow.precise;
  finish(std::move(flow), marked.get());
  return marked;
}

Value Dataflow::compute(const Node& node, const ops::Call& call, std::span<const Value> inputs,
                        const Execute& execute) {
  trace::Flow flow = start(node.origin.site, FlowRole::op);
  flow.arguments = arguments_of(call);
  std::vector<Value> taken;
  std::vector<ops::Tensor> precise;
  for (const Value& input : inputs) precise.push_back(precise_of(*taken.emplace_back(read(flow, input))));
  Value result = execute(taken);
  ops::Call wide = call;
  if (call.op->name == "cast") wide.attributes.dtype = wide_type(result->type()).dtype;
  try {
    result->flow.precise = placer_.cpu().run(wide, precise, wide_type(result->type()));
  } catch (const ops::Error&) {  // an index computed in float64 may fall just outside its range
    flow.imprecise = true;
  }
  finish(std::move(flow), result.get());
  return result;
}

Value Dataflow::follow(const Node& node, std::span<const Value> inputs, const Execute& execute) {
  const auto* op = node.as<action::Compute>();
  if (const auto* sum = node.as<action::Accumulate>(); sum != nullptr && inputs[0] && inputs[1]) op = &sum->add;
  const auto* assign = node.as<action::Assign>();
  Value result;
  if (since_ && op != nullptr) {
    result = compute(node, op->call, inputs, execute);
  } else if (since_ && assign != nullptr && !(assign->initialise && assign->variable->value)) {
    result = execute(std::array{mark(node.origin.site, FlowRole::parameter, inputs[0], assign->variable)});
  } else if (since_ && (node.as<action::Metric>() != nullptr || node.as<action::Test>() != nullptr)) {
    result = execute(std::array{mark(node.origin.site, FlowRole::read, inputs[0], nullptr)});
  } else {
    result = execute(inputs);
  }
  const bool draws = node.as<action::Sample>() != nullptr;
  if (result && (op != nullptr || draws)) result->flow.computed = true;
  if (result && since_ && draws) finish(start(node.origin.site, FlowRole::draw), result.get());
  return result;
}

}  // namespace samebits::engine
