#include "src/engine/batch_axes.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "audit/trace/digest.h"

namespace samebits::engine {
namespace {

struct Batch {
  std::int64_t axis = -1;
  std::int64_t length = 0;  // kept when the axis is reduced away
  bool present() const { return axis >= 0; }
  bool reduced() const { return axis < 0 && length > 0; }
};

std::int64_t rank(const Value& value) { return static_cast<std::int64_t>(value->type().shape.size()); }
std::int64_t leading_length(const Value& value) { return rank(value) == 0 ? 1 : value->type().shape[0]; }

bool has_axis(const std::vector<std::int64_t>& axes, std::int64_t axis, std::int64_t rank) {
  return std::any_of(axes.begin(), axes.end(),
                     [&](std::int64_t given) { return given == axis || given + rank == axis; });
}

// Detects shapes like (N,) against (N, 1): both operands grow, and N appears twice in the result.
std::shared_ptr<const trace::Broadcast> find_crossing(const Node& node, std::span<const Value> inputs) {
  if (inputs.size() != 2 || rank(inputs[0]) == rank(inputs[1])) return nullptr;
  if (leading_length(inputs[0]) != leading_length(inputs[1]) || leading_length(inputs[0]) == 1) return nullptr;
  trace::Broadcast event{.site = node.origin.site, .result = node.types[0].shape};
  for (const Value& input : inputs) {
    if (ops::element_count(input->type().shape) == ops::element_count(event.result)) return nullptr;
    event.operands.push_back({.shape = input->type().shape, .batch_axis = 0, .per_step = input->provenance.per_step});
  }
  return std::make_shared<const trace::Broadcast>(std::move(event));
}

bool is_kind(const Tape::Entry& entry, ops::Kind kind) {
  const auto* compute = entry.node.as<action::Compute>();
  return compute != nullptr && compute->call.op->kind == kind;
}

// A row against a column: every operand is smaller than the result.
bool is_outer(const trace::Broadcast& event) {
  return std::none_of(event.operands.begin(), event.operands.end(), [&](const trace::BroadcastOperand& operand) {
    return ops::element_count(operand.shape) == ops::element_count(event.result);
  });
}

class Tracker {
 public:
  explicit Tracker(const Tape& tape) : tape_(tape) {
    for (const Tape::Entry& entry : tape.entries) {
      batches_[entry.output.get()] = follow(entry);
      if (pairs_examples(entry)) pairwise_.insert(entry.output.get());
    }
  }

  // Whether the value is a product of two batches, such as a similarity matrix, or is computed elementwise from one.
  bool pairwise(const Value& value) const { return pairwise_.contains(value.get()); }

  bool watched(const Value& value) const { return tape_.watched.contains(value.get()); }

  // The batch of an operand of an elementwise op.
  Batch operand_batch(const Tape::Entry& entry, const Value& operand) const {
    if (watched(operand)) return known(operand);
    const std::int64_t length = leading_length(operand);
    if (length <= 1) return {};
    bool spreads_parameters = rank(operand) == rank(entry.output);
    for (const Value& other : entry.inputs) {
      if (!watched(other)) continue;
      if (const Batch batch = known(other); batch.length > 0)
        return batch.length == length ? Batch{0, length} : Batch{};
      spreads_parameters &= rank(other) < rank(operand) || leading_length(other) == 1;
    }
    return spreads_parameters ? Batch{0, length} : Batch{};
  }

  Batch known(const Value& value) const {
    const auto found = batches_.find(value.get());
    return found == batches_.end() ? Batch{} : found->second;
  }

 private:
  bool pairs_examples(const Tape::Entry& entry) const {
    if (is_kind(entry, ops::Kind::elementwise)) {
      return std::any_of(entry.inputs.begin(), entry.inputs.end(), [&](const Value& input) { return pairwise(input); });
    }
    const auto is_batch = [&](const Value& input) {
      return watched(input) ? known(input).present() : input->provenance.per_step;
    };
    if (!is_kind(entry, ops::Kind::product) || rank(entry.output) != 2) return false;
    const ops::Shape& shape = entry.output->type().shape;
    return shape[0] == shape[1] && is_batch(entry.inputs[0]) && is_batch(entry.inputs[1]);
  }

  Batch follow(const Tape::Entry& entry) const {
    const auto* compute = entry.node.as<action::Compute>();
    if (compute == nullptr) return first_known(entry);
    const ops::Call& call = compute->call;
    switch (call.op->kind) {
      case ops::Kind::elementwise:
        return through_elementwise(entry);
      case ops::Kind::reduction:
        return through_reduction(call.attributes, entry.inputs[0]);
      case ops::Kind::product:
        return through_product(call.attributes, entry);
      case ops::Kind::indexing:
        if (call.op->name != "gather" || known(entry.inputs[0]).axis > 0 || rank(entry.inputs[1]) == 0) return {};
        return {0, leading_length(entry.output)};
      case ops::Kind::layout:
        return through_layout(call, entry);
    }
    return {};
  }

  Batch first_known(const Tape::Entry& entry) const {
    for (const Value& input : entry.inputs) {
      if (input && known(input).length > 0) return known(input);
    }
    return {};
  }

  Batch through_elementwise(const Tape::Entry& entry) const {
    Batch result;
    for (const bool trainable : {true, false}) {
      for (const Value& input : entry.inputs) {
        if (watched(input) != trainable) continue;
        const Batch batch = operand_batch(entry, input);
        if (batch.present()) return {batch.axis + rank(entry.output) - rank(input), batch.length};
        if (batch.reduced()) result = batch;
      }
    }
    return result;
  }

  Batch through_reduction(const ops::Attributes& attributes, const Value& input) const {
    Batch batch = known(input);
    if (!batch.present()) return batch;
    if (has_axis(attributes.axes, batch.axis, rank(input))) return {-1, batch.length};
    const std::int64_t before = batch.axis;
    for (std::int64_t axis = 0; axis < before && !attributes.keepdims; ++axis) {
      if (has_axis(attributes.axes, axis, rank(input))) --batch.axis;
    }
    return batch;
  }

  Batch through_product(const ops::Attributes& attributes, const Tape::Entry& entry) const {
    const std::int64_t result_rank = rank(entry.output);
    for (const std::size_t side : {0U, 1U}) {
      const Value& input = entry.inputs[side];
      Batch batch = known(input);
      if (side == 0 && !watched(input) && known(entry.inputs[1]).length == 0) batch = {0, leading_length(input)};
      if (!batch.present()) continue;
      if (batch.axis < rank(input) - 2) return batch;
      const bool transposed = side == 0 ? attributes.transpose_a : attributes.transpose_b;
      const bool on_rows = (batch.axis == rank(input) - 2) != transposed;
      if (on_rows != (side == 0)) return {};  // contracted, as in a covariance
      return {result_rank - (on_rows ? 2 : 1), batch.length};
    }
    return {};
  }

  Batch through_layout(const ops::Call& call, const Tape::Entry& entry) const {
    const Batch batch = first_known(entry);
    if (!batch.present()) return batch;
    const ops::Shape& from = entry.inputs[0]->type().shape;
    const ops::Shape& to = entry.output->type().shape;
    std::int64_t axis = batch.axis;
    if (call.op->name == "reshape") {
      axis = axis_after_reshape(from, to, axis);
    } else if (call.op->name == "broadcast_to") {
      axis += rank(entry.output) - rank(entry.inputs[0]);
    } else if (call.op->name == "transpose") {
      const auto& order = call.attributes.axes;
      const auto is_batch = [&](std::int64_t given) { return has_axis({given}, batch.axis, rank(entry.output)); };
      axis = std::find_if(order.begin(), order.end(), is_batch) - order.begin();
    }
    return axis < rank(entry.output) && to[axis] > 1 ? Batch{axis, to[axis]} : Batch{};
  }

  // Where an axis ends up after a reshape: the first axis longer than 1 with as many elements before it. Past the end
  // if the batch was merged into other axes.
  static std::int64_t axis_after_reshape(const ops::Shape& from, const ops::Shape& to, std::int64_t axis) {
    const std::int64_t outer = ops::element_count({from.begin(), from.begin() + axis});
    std::int64_t before = 1;
    std::size_t at = 0;
    for (; at < to.size() && (before != outer || to[at] == 1); ++at) before *= to[at];
    return static_cast<std::int64_t>(at);
  }

  const Tape& tape_;
  std::unordered_map<const ValueData*, Batch> batches_;
  std::unordered_set<const ValueData*> pairwise_;
};

// Scalars and biases broadcast all the time. Only a batch axis that meets another, or a reduced one, is recorded.
std::optional<trace::Broadcast> describe_broadcast(const Tracker& tracker, const Tape::Entry& entry) {
  trace::Broadcast event{.site = entry.node.origin.site, .result = entry.output->type().shape};
  int with_batch = 0;
  bool grows = false;
  for (const Value& input : entry.inputs) {
    const Batch batch = tracker.operand_batch(entry, input);
    with_batch += batch.length > 0 ? 1 : 0;
    grows |= input->type().shape != event.result;
    event.operands.push_back(
        {input->type().shape, batch.axis, tracker.watched(input), batch.reduced(), input->provenance.per_step});
  }
  if (with_batch < 2 || !grows) return std::nullopt;
  return event;
}

}  // namespace

Provenance provenance_of(const Node& node, std::span<const Value> inputs, std::int64_t step) {
  if (node.as<action::Sample>() != nullptr) return {.per_step = step >= 0};
  Provenance provenance;
  for (const Value& input : inputs) {
    if (!input) continue;
    provenance.per_step |= input->provenance.per_step;
    if (!provenance.crossing) provenance.crossing = input->provenance.crossing;
  }
  const auto* compute = node.as<action::Compute>();
  if (compute == nullptr) return provenance;
  const ops::Op& op = *compute->call.op;
  if (op.kind == ops::Kind::reduction && has_axis(compute->call.attributes.axes, 0, rank(inputs[0]))) {
    provenance.per_step = false;  // a statistic of the batch, whose first axis is something else
  } else if (op.kind == ops::Kind::elementwise && !provenance.crossing) {
    provenance.crossing = find_crossing(node, inputs);
  } else if (op.name == "gather" || op.name == "slice") {
    provenance.per_step |= step >= 0;  // these ops cut a batch from a data set
  }
  return provenance;
}

void record_broadcasts(const Tape& tape, const ValueData& loss, SiteId loss_site, Journal& journal) {
  const Tracker tracker(tape);
  const auto record = [&](trace::Broadcast event) {
    event.loss = loss_site;
    const auto shape = trace::digest_bytes(std::as_bytes(std::span(event.result)));
    if (journal.first_time(trace::combine(event.site, shape))) journal.write(std::move(event));
  };
  // The values that reach the loss, and whether they meet a trainable batch on the way.
  std::unordered_map<const ValueData*, bool> rejoins{{&loss, false}};
  std::unordered_set<const ValueData*> beside_pairs;
  std::vector<trace::Broadcast> found;
  for (auto entry = tape.entries.rbegin(); entry != tape.entries.rend(); ++entry) {
    const auto reached = rejoins.find(entry->output.get());
    if (reached == rejoins.end()) continue;
    const bool output_rejoins = reached->second;
    // A table of all pairs is intended if it is combined with another, as the norms and the products in a distance
    // matrix are.
    const bool meets_pairs = tracker.pairwise(entry->output) || beside_pairs.contains(entry->output.get());
    const auto meant = [&](const trace::Broadcast& event) {
      return meets_pairs && is_outer(event) && event.result == entry->output->type().shape;
    };
    const bool elementwise = is_kind(*entry, ops::Kind::elementwise);
    if (elementwise) {
      if (auto event = describe_broadcast(tracker, *entry); event && !meant(*event)) {
        event->rejoins_batch = output_rejoins;
        found.push_back(std::move(*event));
      }
    }
    for (const Value& input : entry->inputs) {
      if (!input) continue;
      const auto& crossing = input->provenance.crossing;
      if (!tracker.watched(input) && crossing && !meant(*crossing)) found.push_back(*crossing);
      if (elementwise && meets_pairs && input->type().shape == entry->output->type().shape) {
        beside_pairs.insert(input.get());
      }
      const auto is_other_batch = [&](const Value& other) { return other != input && tracker.known(other).present(); };
      rejoins[input.get()] |= output_rejoins || std::any_of(entry->inputs.begin(), entry->inputs.end(), is_other_batch);
    }
  }
  std::for_each(found.rbegin(), found.rend(), record);
}

}  // namespace samebits::engine
