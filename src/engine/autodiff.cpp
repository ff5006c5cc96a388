#include "src/engine/autodiff.h"

#include <fmt/format.h>

#include "src/engine/batch_axes.h"
#include "src/engine/error.h"

namespace samebits::engine {
namespace {

// Emits the ops of one input's gradient, each with an identity derived from the forward op's.
class GradientEmitter final : public ops::Emitter {
 public:
  GradientEmitter(Session& session, const Node& forward, std::size_t input)
      : session_(session), forward_(forward), identity_(trace::combine(forward.origin.identity, input)) {}

  Ref add(Value value) {
    values_.push_back(std::move(value));
    return static_cast<Ref>(values_.size() - 1);
  }
  const Value& value(Ref ref) const { return values_[ref]; }

  Ref apply(const ops::Call& call, std::span<const Ref> inputs) override {
    Values operands;
    for (const Ref input : inputs) operands.push_back(values_[input]);
    return add(session_.apply(call, operands, origin(call.op->name, ++emitted_), forward_.pin));
  }
  Ref scalar(double value, ops::DType dtype) override { return add(session_.scalar(value, dtype)); }
  ops::Type type(Ref value) const override { return values_[value]->type(); }

  // Adds `gradient` to `total`. In a graph either may be dead, if it comes from an arm that is not taken.
  void accumulate(Value& total, Value gradient) {
    static const ops::Op& add_op = ops::op("add");
    if (total) {
      const ops::Type type = gradient->type();
      const Values terms{total, gradient};
      gradient =
          session_.emit({action::Accumulate{{{&add_op}, type.dtype}}, origin("add", 0), forward_.pin, {type}}, terms);
    }
    total = std::move(gradient);
  }

 private:
  Origin origin(std::string_view op, std::uint64_t ordinal) {
    return {session_.journal().backward_site(forward_.origin.site, op), trace::combine(identity_, ordinal)};
  }

  Session& session_;
  const Node& forward_;
  Identity identity_;
  std::uint64_t emitted_ = 0;
  Values values_;
};

class BackwardPass {
 public:
  BackwardPass(Session& session, const Tape& tape) : session_(session), tape_(tape) {}

  void run(const Value& loss) {
    totals_[loss.get()] = make_value(ops::Tensor::full(loss->type(), 1));
    for (auto entry = tape_.entries.rbegin(); entry != tape_.entries.rend(); ++entry) {
      const auto found = totals_.find(entry->output.get());
      if (found == totals_.end()) continue;
      const Value gradient = std::move(found->second);
      totals_.erase(found);
      propagate(*entry, gradient);
    }
  }

  Value total(const void* target) { return totals_[target]; }

 private:
  void propagate(const Tape::Entry& entry, const Value& gradient) {
    if (const auto* read = entry.node.as<action::Read>()) {
      GradientEmitter(session_, entry.node, 0).accumulate(totals_[read->variable], gradient);
      return;
    }
    if (entry.node.as<action::While>() != nullptr) {
      throw Error(entry.node.origin.site,
                  "while_loop: a gradient cannot be traced through a loop of unknown length; use sb.loop with the "
                  "largest count, and sb.cond inside it");
    }
    for (std::size_t i = 0; i < entry.inputs.size(); ++i) {
      if (!tape_.watched.contains(entry.inputs[i].get())) continue;
      GradientEmitter emitter(session_, entry.node, i);
      if (Value part = input_gradient(entry, i, gradient, emitter)) {
        emitter.accumulate(totals_[entry.inputs[i].get()], std::move(part));
      }
    }
  }

  Value input_gradient(const Tape::Entry& entry, std::size_t input, const Value& gradient, GradientEmitter& emitter) {
    const Node& node = entry.node;
    if (node.as<action::Alias>() != nullptr) return input == 0 ? gradient : nullptr;
    if (node.revives()) {
      if (input > 1) return nullptr;
      if (!session_.tracing()) return gradient;
      // The gradient belongs to this input only in runs where the input is alive.
      const Values gated{gradient, entry.inputs[input]};
      return session_.emit({action::Alias{}, node.origin, nullptr, {gradient->type()}}, gated);
    }
    const ops::Call& call = node.as<action::Compute>()->call;
    std::vector<ops::Emitter::Ref> inputs;
    for (const Value& value : entry.inputs) inputs.push_back(emitter.add(value));
    const ops::Backward backward{emitter, call.attributes, inputs, emitter.add(entry.output), emitter.add(gradient),
                                 input};
    const auto result = call.op->gradient(backward);
    return result ? emitter.value(*result) : nullptr;
  }

  Session& session_;
  const Tape& tape_;
  std::unordered_map<const void*, Value> totals_;  // by value or by variable
};

const ops::Type& type_of(const Target& target) {
  const auto* variable = std::get_if<Variable*>(&target);
  return variable != nullptr ? (*variable)->type() : std::get<Value>(target)->type();
}

const void* address_of(const Target& target) {
  if (const auto* variable = std::get_if<Variable*>(&target)) return *variable;
  return std::get<Value>(target).get();
}

void watch(Tape& tape, const Target& target, SiteId site) {
  const auto* variable = std::get_if<Variable*>(&target);
  if (const ops::DType dtype = type_of(target).dtype; !ops::is_float(dtype)) {
    const std::string what = variable != nullptr ? fmt::format("variable '{}'", (*variable)->name) : "a target";
    throw Error(site, fmt::format("grad: {} is {}, and only floats have gradients", what, ops::name(dtype)));
  }
  if (variable != nullptr) {
    tape.variables.insert(*variable);
  } else {
    tape.watched.insert(std::get<Value>(target).get());
  }
}

}  // namespace

Values gradients(Session& session, std::span<const Target> targets, const std::function<Value()>& loss, SiteId site) {
  const Session::Scope scope(session, session.next_origin(site).identity);
  Tape tape{.builder = session.builder(), .depth = session.context().scopes.size()};
  for (const Target& target : targets) watch(tape, target, site);

  const Value result = [&] {
    const Pushed<Tape*> open(session.tapes(), &tape);
    return loss();
  }();
  if (const ops::Type& type = result->type(); !ops::is_float(type.dtype) || ops::element_count(type.shape) != 1) {
    throw Error(site, fmt::format("grad: the loss must be one float, not {}; reduce it with sb.mean or sb.sum",
                                  ops::to_string(type)));
  }
  if (session.journal().recording()) record_broadcasts(tape, *result, site, session.journal());

  BackwardPass backward(session, tape);
  backward.run(result);

  Values results;
  for (const Target& target : targets) {
    Value total = backward.total(address_of(target));
    if (!total || session.tracing()) {
      const Value zeros = make_value(ops::Tensor::full(type_of(target), 0));
      total =
          total ? session.emit({action::Merge{}, {site, 0}, nullptr, {zeros->type()}}, Values{total, zeros}) : zeros;
    }
    results.push_back(std::move(total));
  }
  return results;
}

}  // namespace samebits::engine
