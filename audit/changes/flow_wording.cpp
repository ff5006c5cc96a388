#include "audit/changes/flow_wording.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "audit/changes/first_cause.h"
#include "audit/findings/wording.h"

namespace samebits::changes {
namespace {

constexpr std::size_t kMostRelatedLines = 4;

class Describer {
 public:
  Describer(const Alignment& alignment, const Region& region) : alignment_(alignment), region_(region) {}

  Cause run() {
    for (const std::size_t side : {kA, kB}) {
      own_[side] = computing(side, region_.own[side]);
      all_[side] = computing(side, region_.nodes[side]);
    }
    if (region_.is_pair) {
      describe_twins(node(kA, region_.nodes[kA][0]), node(kB, region_.nodes[kB][0]));
    } else if (region_.same_code()) {
      describe_same_code();
    } else if (differs_in_shapes()) {
      describe_shapes(*own_[kA].front(), *own_[kB].front());
    } else if (own_[kA].size() == 1 && own_[kB].size() == 1 &&
               plain_op_name(*own_[kA][0]->place) == plain_op_name(*own_[kB][0]->place)) {
      describe_twins(*own_[kA][0], *own_[kB][0]);
    } else {
      describe_other_ops();
    }
    place_at_layers();
    for (const std::size_t side : {kA, kB}) {
      cause_.loading |= last(side).phase == FlowPhase::loading || consumer(side).role == FlowRole::batch ||
                        consumer(side).phase == FlowPhase::loading;
      for (const int index : region_.nodes[side]) {
        if (node(side, index).role != FlowRole::draw) continue;
        for (const trace::Value& output : node(side, index).outputs) cause_.draws.push_back(output.digest);
      }
    }
    const bool prepares_data =
        !last(kA).from_model && !last(kB).from_model && (last(kA).from_data || last(kB).from_data);
    const bool is_weight = consumer(kB).role == FlowRole::parameter;
    if (cause_.kind == Kind::computation && (prepares_data || cause_.loading) && !is_weight) cause_.kind = Kind::data;
    return std::move(cause_);
  }

 private:
  using Nodes = std::vector<const Node*>;

  const Node& node(std::size_t side, int index) const { return alignment_.graphs[side]->nodes[index]; }
  const Node& consumer(std::size_t side) const { return node(side, region_.end[side].node); }
  const Node& last(std::size_t side) const { return node(side, alignment_.graphs[side]->producer(region_.end[side])); }
  const trace::FlowInput& value(std::size_t side) const { return alignment_.graphs[side]->input(region_.end[side]); }

  // Selects the nodes to name in the message. A constant or a mask may be made far from the changed op, so such nodes
  // are used only if the region has no such op.
  Nodes computing(std::size_t side, const std::vector<int>& indices) const {
    const Node& result = last(side);
    const auto is_op = [&](const Node* one) {
      return !one->inputs.empty() && !one->is_landmark() && one->by_autograd() == result.by_autograd();
    };
    const auto is_in_model = [&](const Node* one) {
      return (is_op(one) && one->from_model) ||
             (one->role == FlowRole::draw && one->moment.first == result.moment.first && result.from_model);
    };
    Nodes found;
    for (const int index : indices) found.push_back(&node(side, index));
    if (std::ranges::any_of(found, is_in_model)) {
      std::erase_if(found, std::not_fn(is_in_model));
    } else if (std::ranges::any_of(found, is_op)) {
      std::erase_if(found, std::not_fn(is_op));
    }
    return found;
  }

  static std::string names(const Nodes& nodes) {
    std::vector<std::string> found;
    for (const Node* one : nodes) {
      std::string name = one->role == FlowRole::data ? "data from the host" : plain_op_name(*one->place);
      if (one->inputs.empty() && one->role != FlowRole::data && one->outputs.size() == 1)
        name += " " + audit::shape_text(one->outputs[0].shape);
      if (std::ranges::count(found, name) == 0) found.push_back(std::move(name));
    }
    return audit::listed(found);
  }

  void place_at(const Node& a, const Node& b) {
    cause_ = cause_at(b);
    cause_.locations[kA] = a.place->location;
  }

  void describe_twins(const Node& a, const Node& b) {
    place_at(a, b);
    const bool update = b.role == FlowRole::update;
    const std::string name = update ? "the optimizer" : plain_op_name(*b.place);
    if (update) cause_.op = "update";
    if (const std::optional<ArgumentChange> change = compare_arguments(a.arguments, b.arguments)) {
      cause_.message = fmt::format("{} has {}", name, change->text);
      cause_.by_setting = true;
      for (const std::size_t side : {kA, kB}) {
        if (change->sites[side] != 0) cause_.locations[side] = alignment_.graphs[side]->location(change->sites[side]);
      }
      if (cause_.locations[kB] != b.place->location)
        cause_.related.push_back({b.place->location, "it takes effect here"});
    } else if (b.inputs.empty()) {
      describe_sources(a, b);
    } else if (value(kA).value.dtype != value(kB).value.dtype) {
      cause_.message = fmt::format("this runs in {}, where A runs in {}", value(kB).value.dtype, value(kA).value.dtype);
      cause_.by_setting = true;
    } else if (value(kA).view != value(kB).view) {
      cause_.message = "the tensors have another layout in memory";
    } else {
      cause_.same_code = true;
      cause_.kind = b.role == FlowRole::draw ? Kind::draws : Kind::computation;
      cause_.message = fmt::format("{} gives another result from the same inputs and arguments", name);
    }
  }

  // The first op of each side that the other lacks. If one side has none, an op of the same layer is used instead.
  Both<const Node*> first_ops() const {
    Both<const Node*> ops{};
    for (const std::size_t side : {kA, kB}) ops[side] = own_[side].empty() ? nullptr : own_[side].front();
    for (const int entry : region_.entries) {
      const Both<const Node*> twins{&node(kA, alignment_.twin_in_a[entry]), &node(kB, entry)};
      for (const std::size_t side : {kA, kB}) {
        const Node* other = ops[1 - side];
        if (ops[side] == nullptr && other != nullptr && other->layer.made_at != 0 &&
            twins[1 - side]->layer.made_at == other->layer.made_at) {
          ops[side] = twins[side];
        }
      }
    }
    return ops;
  }

  // For one of the framework's own layers, the user's edit is where the layer is made or its mode is set. Move the
  // cause there.
  void place_at_layers() {
    const Both<const Node*> ops = first_ops();
    Both<trace::Layer> layers;
    for (const std::size_t side : {kA, kB}) layers[side] = ops[side] != nullptr ? ops[side]->layer : trace::Layer();
    const bool both = layers[kA].made_at != 0 && layers[kB].made_at != 0;
    if (both && layers[kA].settings == layers[kB].settings) {
      if (layers[kA].training != layers[kB].training) name_modes(layers);
      return;
    }
    for (const std::size_t side : {kA, kB}) {
      if (layers[side].made_at == 0) continue;
      const Location made = alignment_.graphs[side]->location(layers[side].made_at);
      const bool moves = both || layers[side].nested;
      if (side == kB && made != cause_.locations[kB]) {
        cause_.related.push_back(moves ? audit::Related{cause_.locations[kB], "it takes effect here"}
                                       : audit::Related{made, "the layer is made here"});
      }
      if (moves) cause_.locations[side] = made;
    }
  }

  void name_modes(const Both<trace::Layer>& layers) {
    cause_.message += layers[kB].training ? "; the layer is in training mode only in B"
                                          : "; the layer is in evaluation mode only in B";
    if (layers[kB].mode_set_at != 0)
      cause_.related.push_back({alignment_.graphs[kB]->location(layers[kB].mode_set_at), "its mode is last set here"});
    if (layers[kA].mode_set_at != 0) cause_.locations[kA] = alignment_.graphs[kA]->location(layers[kA].mode_set_at);
  }

  bool differs_in_shapes() const {
    if (own_[kA].empty() || own_[kB].empty() || own_[kA][0]->place->op != own_[kB][0]->place->op ||
        own_[kA][0]->form == own_[kB][0]->form)
      return false;
    return !own_[kB][0]->inputs.empty() && !compare_arguments(own_[kA][0]->arguments, own_[kB][0]->arguments);
  }

  void describe_shapes(const Node& a, const Node& b) {
    place_at(a, b);
    cause_.other_shapes = true;
    cause_.loading = b.phase == FlowPhase::loading;
    const auto shapes = [](const auto& one, const auto& other) { return one.value.shape == other.value.shape; };
    const auto [in_a, in_b] = std::ranges::mismatch(a.inputs, b.inputs, shapes);
    if (in_a == a.inputs.end() || in_b == b.inputs.end()) {
      cause_.message =
          fmt::format("{} gives {}, where A's gives {}", plain_op_name(*b.place), result_shape(b), result_shape(a));
      return;
    }
    if (!node(kB, b.producers[in_b - b.inputs.begin()]).from_model) cause_.kind = Kind::data;
    place_at_views({&*in_a, &*in_b});
    cause_.message = fmt::format("{} takes {}, where A's takes {}", plain_op_name(*b.place),
                                 audit::shape_text(in_b->value.shape), audit::shape_text(in_a->value.shape));
  }

  static std::string result_shape(const Node& one) {
    return audit::shape_text(one.outputs.empty() ? trace::Shape() : one.outputs[0].shape);
  }

  // Moves the cause to the first view in which two inputs differ, and returns the calls that took those views.
  Both<std::string> place_at_views(const Both<const trace::FlowInput*>& inputs) {
    const auto same_view = [](const trace::Argument& a, const trace::Argument& b) {
      return a.name == b.name && a.text == b.text;
    };
    const auto [in_a, in_b] = std::ranges::mismatch(inputs[kA]->views, inputs[kB]->views, same_view);
    Both<std::string> views{"a different part", "another part of it"};
    for (const auto& [side, view] : {std::pair(kA, in_a), std::pair(kB, in_b)}) {
      if (view == inputs[side]->views.end()) continue;
      views[side] = fmt::format("{}({})", view->name, view->text);
      cause_.locations[side] = alignment_.graphs[side]->location(view->site);
    }
    return views;
  }

  void describe_sources(const Node& a, const Node& b) {
    place_at(a, b);
    const Both<trace::Value> values{a.outputs.empty() ? trace::Value() : a.outputs[0],
                                    b.outputs.empty() ? trace::Value() : b.outputs[0]};
    const bool same_type = values[kA].dtype == values[kB].dtype && values[kA].shape == values[kB].shape;
    const std::string types =
        same_type ? audit::type_text(values[kB])
                  : fmt::format("{}, where A has {}", audit::type_text(values[kB]), audit::type_text(values[kA]));
    cause_.same_code = b.role != FlowRole::op;
    cause_.other_shapes = values[kA].shape != values[kB].shape;
    if (b.role == FlowRole::draw) {
      cause_.kind = Kind::draws;
      cause_.message = fmt::format("{} draws other values ({})", plain_op_name(*b.place), types);
    } else if (!a.label.empty() && !b.label.empty()) {
      cause_.message = fmt::format("a constant is {}, where A's is {}", b.label, a.label);
      cause_.by_setting = true;
    } else if (b.role == FlowRole::op) {
      cause_.message = fmt::format("{} gives {}", plain_op_name(*b.place), types);
    } else {
      cause_.kind = Kind::data;
      cause_.host_value = values[kB];
      cause_.message = fmt::format("the data has other values than A's ({})", types);
    }
  }

  void describe_same_code() {
    for (const int in_b : region_.nodes[kB]) {
      const Node& b = node(kB, in_b);
      if (!b.inputs.empty() || b.role == FlowRole::op) continue;
      const auto in_a =
          std::ranges::find(region_.nodes[kA], b.signature, [&](int index) { return node(kA, index).signature; });
      return describe_sources(node(kA, *in_a), b);
    }
    if (!region_.nodes[kB].empty()) {
      place_at(*all_[kA].front(), *all_[kB].front());
      cause_.message = fmt::format("B applies {} to other values or in another order", names(all_[kB]));
      return;
    }
    place_at(consumer(kA), consumer(kB));
    const std::string reader = consumer(kB).is_landmark() ? "this line" : plain_op_name(*consumer(kB).place);
    const int twin = alignment_.twin_in_a[alignment_.graphs[kB]->producer(region_.end[kB])];
    if (twin != kNoNode && &node(kA, twin) != &last(kA) &&
        alignment_.numbers[twin] != alignment_.numbers[alignment_.graphs[kA]->producer(region_.end[kA])]) {
      cause_.message =
          fmt::format("{} reads the result of {} at {}, where A reads that of {} at its {}", reader,
                      plain_op_name(*last(kB).place), audit::line_of(last(kB).place->location, cause_.locations[kB]),
                      plain_op_name(*last(kA).place), audit::line_of(last(kA).place->location, cause_.locations[kA]));
      return;
    }
    const Both<std::string> views = place_at_views({&value(kA), &value(kB)});
    cause_.other_shapes = value(kA).value.shape != value(kB).value.shape;
    cause_.same_code = !last(kB).from_model;  // an index may come from a shuffle on the host
    cause_.message =
        fmt::format("{} reads another view of a tensor: {}, where A takes {}", reader, views[kB], views[kA]);
  }

  // If only one side has ops, finds a line for the other side: that of the twin of a neighbour on the same line as
  // those ops.
  Location counterpart(std::size_t side_with_ops) const {
    const std::size_t other = 1 - side_with_ops;
    const Location& line = own_[side_with_ops].front()->place->location;
    const auto shares_line = [&](int entry) {
      const Node& neighbour = node(side_with_ops, side_with_ops == kB ? entry : alignment_.twin_in_a[entry]);
      return neighbour.place->location == line && !neighbour.is_landmark();
    };
    const auto entry = std::ranges::find_if(region_.entries, shares_line);
    if (line != consumer(side_with_ops).place->location && entry != region_.entries.end()) {
      return node(other, other == kB ? *entry : alignment_.twin_in_a[*entry]).place->location;
    }
    return consumer(other).place->location;
  }

  void describe_other_ops() {
    if (own_[kB].empty()) {
      cause_ = cause_at(consumer(kB));
      cause_.op = own_[kA].front()->place->op;
      cause_.module = own_[kA].front()->module;
      cause_.locations = {own_[kA].front()->place->location, counterpart(kA)};
      cause_.only_in_a = true;
      cause_.message = "B leaves out " + names(own_[kA]);
      return;
    }
    cause_ = cause_at(*own_[kB].front());
    cause_.locations[kA] = own_[kA].empty() ? counterpart(kB) : own_[kA].front()->place->location;
    cause_.message = own_[kA].empty() ? "B adds " + names(own_[kB])
                     : names(own_[kA]) == names(own_[kB])
                         ? fmt::format("B computes {} with other shapes or arguments", names(own_[kB]))
                         : fmt::format("B computes {}, where A computes {}", names(own_[kB]), names(own_[kA]));
    for (const Node* one : own_[kB]) {
      const Location& line = one->place->location;
      const bool listed =
          line == cause_.locations[kB] || std::ranges::count(cause_.related, line, &audit::Related::location) > 0;
      if (!listed && cause_.related.size() < kMostRelatedLines)
        cause_.related.push_back({line, "the change goes on here"});
    }
  }

  const Alignment& alignment_;
  const Region& region_;
  Both<Nodes> own_;
  Both<Nodes> all_;
  Cause cause_;
};

}  // namespace

Cause cause_at(const Node& in_b) {
  Cause cause{.op = in_b.place->op,
              .moment = in_b.moment,
              .locations = {Location(), in_b.place->location},
              .module = in_b.module,
              .library = in_b.library};
  if (!in_b.library.empty())
    cause.related.push_back({audit::Location::of(in_b.library_line), in_b.library + " runs it here"});
  return cause;
}

Cause describe(const Alignment& alignment, const Region& region) { return Describer(alignment, region).run(); }

Cause describe_stopped_gradient(const Alignment& alignment, Edge in_b) {
  const Both<Edge> edges = alignment.edges(in_b);
  const std::size_t stopped = alignment.graphs[kB]->input(in_b).differentiable ? kA : kB;
  Cause cause = cause_at(alignment.graphs[kB]->nodes[in_b.node]);
  cause.locations[kA] = alignment.graphs[kA]->nodes[edges[kA].node].place->location;
  const Stretch& graph = *alignment.graphs[stopped];
  const Node& producer = graph.nodes[graph.producer(edges[stopped])];
  if (const trace::SiteId site = graph.input(edges[stopped]).detached_at; site != 0 && !producer.is_landmark()) {
    cause.locations[stopped] = graph.location(site);
  } else if (!producer.is_landmark() && !producer.inputs.empty()) {
    cause.locations[stopped] = producer.place->location;
  }
  cause.by_setting = true;
  cause.message =
      stopped == kB ? "the gradient stops here, and passes in A" : "the gradient passes here, and stops in A";
  return cause;
}

}  // namespace samebits::changes
