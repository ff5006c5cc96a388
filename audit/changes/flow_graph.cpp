#include "audit/changes/flow_graph.h"

#include <algorithm>
#include <numeric>

#include "audit/changes/first_cause.h"
#include "audit/trace/digest.h"

namespace samebits::changes {
namespace {

std::uint64_t with_shape(std::uint64_t key, const trace::Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), audit::mix(key, shape.size()), audit::mix);
}

void name_node(Node& node) {
  const std::string_view op = node.place->op;
  const bool named = node.role == FlowRole::op || node.role == FlowRole::draw || node.role == FlowRole::collective;
  // An in-place op such as add_ gets the same form as add.
  node.form = audit::hash_of(node.role, node.by_autograd(),
                             named ? trace::digest_text(op.substr(0, op.find_last_not_of('_') + 1)) : 0);
  for (const trace::FlowInput& input : node.inputs) node.form = with_shape(node.form, input.value.shape);
  for (const trace::Value& output : node.outputs) node.form = with_shape(node.form, output.shape);
  node.signature = node.form;
  for (const trace::Argument& argument : node.arguments)
    node.signature = audit::mix(node.signature, trace::digest_text(argument.text));
}

void inherit_lineage(Node& node, const std::vector<Node>& nodes) {
  const auto is_half = [](const trace::Value& value) { return value.dtype == "float16" || value.dtype == "bfloat16"; };
  node.from_model = node.role == FlowRole::parameter;
  node.from_data = node.role == FlowRole::batch || (node.role == FlowRole::data && node.label.empty());
  node.half_precision = std::ranges::any_of(node.outputs, is_half);
  node.rough = node.imprecise;
  for (std::size_t input = 0; input < node.inputs.size() && node.role != FlowRole::parameter; ++input) {
    const Node& producer = nodes[node.producers[input]];
    node.from_model |= producer.from_model || node.inputs[input].differentiable;
    node.from_data |= producer.from_data;
    node.half_precision |= producer.half_precision;
    node.rough |= producer.rough;
  }
}

void find_live_nodes(std::vector<Node>& nodes) {
  for (int index = static_cast<int>(nodes.size()) - 1; index >= 0; --index) {
    Node& node = nodes[index];
    // Initial weights are not live by themselves. If nothing reads them they have been replaced, as by a checkpoint.
    const bool initial = node.role == FlowRole::parameter && node.moment.first < 0;
    node.live |= node.role > FlowRole::batch && !initial;
    std::ranges::reverse(node.consumers);
    for (std::size_t input = node.inputs.size(); node.live && input-- > 0;) {
      nodes[node.producers[input]].live = true;
      nodes[node.producers[input]].consumers.push_back({index, input});
    }
  }
}

}  // namespace

Location Stretch::location(trace::SiteId site) const {
  const auto found = locations.find(site);
  return found == locations.end() ? Location() : found->second;
}

std::int64_t element_count(const trace::Value& value) {
  return std::accumulate(value.shape.begin(), value.shape.end(), std::int64_t{1}, std::multiplies());
}

std::unordered_set<trace::Digest> unused_draws(const Stretch& stretch) {
  std::unordered_set<trace::Digest> unused;
  std::vector<bool> used(stretch.nodes.size());
  for (std::size_t index = used.size(); index-- > 0;) {
    const Node& node = stretch.nodes[index];
    used[index] = (node.role > FlowRole::batch && node.role != FlowRole::parameter) ||
                  std::ranges::any_of(node.consumers, [&](Edge reader) { return used[reader.node]; });
    if (node.role == FlowRole::draw && !used[index] && !node.outputs.empty()) unused.insert(node.outputs[0].digest);
  }
  return unused;
}

ProcessFlow read_flow(const std::filesystem::path& trace, audit::Catalog& catalog) {
  ProcessFlow flow;
  audit::Cursor cursor(trace, catalog);
  std::unordered_map<trace::Identity, int> indices;
  std::string module;
  std::uint64_t position = 0;
  while (const trace::Event* event = cursor.next()) {
    position += is_counted(*event) ? 1 : 0;
    if (const auto* scope = std::get_if<trace::Scope>(event)) module = scope->module;
    if (const auto* environment = std::get_if<trace::Environment>(event)) flow.environment = *environment;
    if (const auto* gap = std::get_if<trace::Gap>(event)) flow.gaps.push_back({gap->what, gap->why});
    const auto* record = std::get_if<trace::Flow>(event);
    if (record == nullptr) continue;
    const auto [entry, fresh] = flow.stretches.try_emplace(record->since);
    if (fresh) indices.clear();
    Stretch& stretch = entry->second;
    Node node{*record, &cursor.place(record->site), {cursor.step(), position}, module};
    const auto note = [&](trace::SiteId site) { stretch.locations.try_emplace(site, cursor.place(site).location); };
    for (const trace::SiteId site : {node.layer.made_at, node.layer.mode_set_at}) note(site);
    for (const trace::Argument& argument : node.arguments) note(argument.site);
    for (const trace::FlowInput& input : node.inputs) {
      note(input.detached_at);
      for (const trace::Argument& view : input.views) note(view.site);
      const auto [producer, unseen] = indices.try_emplace(input.producer, static_cast<int>(stretch.nodes.size()));
      if (unseen) {  // the recorder missed the producer, or the value came from a parent process
        stretch.nodes.push_back({{.identity = input.producer, .role = FlowRole::carried, .outputs = {input.value}},
                                 node.place,
                                 node.moment});
        name_node(stretch.nodes.back());
      }
      node.producers.push_back(producer->second);
    }
    name_node(node);
    inherit_lineage(node, stretch.nodes);
    indices[node.identity] = static_cast<int>(stretch.nodes.size());
    stretch.nodes.push_back(std::move(node));
  }
  for (auto& [since, stretch] : flow.stretches) find_live_nodes(stretch.nodes);
  return flow;
}

}  // namespace samebits::changes
